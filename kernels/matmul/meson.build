portable_sources += files(
  'generic.cu',
  'sm80.cu',
  'sm80_compressed.cu',
  'sm80_f32.cu',
  'sm80_sampled.cu',
  'sm80_thin.cu',
  'table_build.cu',
)
sm90_sources += files(
  'sm90_compressed.cu',
  'sm90_direct.cu',
  'sm90_panel.cu',
  'sm90_stream.cu',
  'sm90_tile.cu',
  'sm90_wide.cu',
)
