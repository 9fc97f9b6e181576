portable_sources += files('generic.cu')
