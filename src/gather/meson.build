sources += files('cpu.c', 'from_indices.c', 'gather.c', 'indexing.c', 'scatter.c')
