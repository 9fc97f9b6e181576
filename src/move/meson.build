sources += files('cpu.c', 'layout.c', 'mapping.c', 'move.c', 'padding.c', 'transfer.c')
