sources += files('cpu.c', 'partition.c', 'reduce.c', 'softmax.c')
