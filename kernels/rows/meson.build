portable_sources += files('reduce.cu', 'softmax.cu')
