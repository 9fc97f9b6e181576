sources += files('cpu.c', 'plan.c', 'problem.c', 'run.c', 'variants.c', 'walk.c')
