portable_sources += files('generic.cu', 'rows.cu', 'staged.cu')
