executable(
  'cost_samples',
  'samples.c',
  objects: bsk_bench.extract_objects(
    'data.c',
    'layers.c',
    'product.c',
    'resources.c',
    'timing.c',
    'topology.c',
    with_vendor ? 'occupant.c' : 'no_occupant.c',
    with_vendor ? 'vendor.c' : 'no_vendor.c',
  ),
  include_directories: [include_directories('..'), private_includes],
  link_with: libbsk_inside,
  dependencies: [libm, cuda_runtime, with_vendor ? vendor_libraries : []],
)
