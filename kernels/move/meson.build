portable_sources += files('transfer.cu')
