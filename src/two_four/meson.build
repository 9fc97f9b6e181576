sources += files('cpu.c', 'two_four.c')
