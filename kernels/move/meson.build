portable_sources += files('lines.cu', 'topology.cu', 'transfer.cu')
