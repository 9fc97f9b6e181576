sources += files('cpu.c', 'from_values.c', 'summary.c')
