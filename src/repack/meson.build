sources += files('choice.c', 'matmul.c')
