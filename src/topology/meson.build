sources += files('build.c', 'cpu.c', 'problem.c', 'topology.c')
