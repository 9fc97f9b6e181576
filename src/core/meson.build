sources += files('element.c', 'log.c', 'memory.c', 'params.c', 'status.c')
