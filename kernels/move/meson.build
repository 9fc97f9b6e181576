portable_sources += files('topology.cu', 'transfer.cu')
