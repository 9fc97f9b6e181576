portable_sources += files('compress.cu', 'generic.cu')
