portable_sources += files('block_norms.cu', 'summary.cu')
