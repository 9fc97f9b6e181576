sources += files('cpu.c', 'layout.c', 'lines.c', 'mapping.c', 'move.c', 'padding.c', 'topology.c', 'transfer.c')
