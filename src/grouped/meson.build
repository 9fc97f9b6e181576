sources += files('cpu.c', 'plan.c', 'problem.c', 'run.c', 'tensor_maps.c', 'variants.c')
