portable_sources += files('generic.cu', 'sm80.cu')
sm90_sources += files('sm90.cu')
