portable_sources += files('elementwise.cu')
