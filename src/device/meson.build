sources += files('context.c')
