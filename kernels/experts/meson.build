portable_sources += files('combine.cu', 'quantise.cu', 'route.cu')
