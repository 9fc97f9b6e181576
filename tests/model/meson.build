# The library once more, as a build with every kernel would have it, on the model of the GPU.
model = static_library(
  'model',
  sources,
  'attention.c',
  'bias_gradients.c',
  'decode.c',
  'experts.c',
  'gather.c',
  'gpu.c',
  'grouped.c',
  'matmul.c',
  'matmul_csr.c',
  'matmul_tile.c',
  'rows.c',
  'squares.c',
  'tma.c',
  'topology.c',
  c_args: [version_argument, '-UBSK_WITH_CUDA', '-DBSK_WITH_CUDA=1', '-UBSK_WITH_SM90', '-DBSK_WITH_SM90=1'],
  include_directories: [include_directories('..'), private_includes],
  dependencies: cmocka,
  override_options: ['optimization=3'],
)

foreach name : on_model
  test(
    name + '_on_model',
    executable(
      'model_' + name,
      objects: [executables[name].extract_all_objects(recursive: false), helpers.extract_all_objects(recursive: false)],
      link_with: model,
      dependencies: [cmocka, libm],
    ),
    env: {'MALLOC_PERTURB_': '0'}, # or malloc fills gigabytes that the tests only step over
    suite: 'model',
    timeout: 900,
  )
endforeach
