portable_sources += files(
  'backward_pre_post.cu',
  'generic.cu',
  'gradient_sums.cu',
  'merge.cu',
  'sm80.cu',
  'sm80_bias_gradients.cu',
  'sm80_decode.cu',
  'sm80_decode_backward.cu',
  'sm80_f32.cu',
  'walk_build.cu',
)
sm90_sources += files(
  'sm90_d_keys.cu',
  'sm90_d_queries.cu',
  'sm90_forward.cu',
  'sm90_select.cu',
  'sm90_wide_backward.cu',
)
