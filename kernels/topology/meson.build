portable_sources += files('build.cu')
