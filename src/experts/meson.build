sources += files('combine.c', 'cpu.c', 'quantise.c', 'route.c')
