sources += files('cpu.c', 'elementwise.c', 'tiling.c')
