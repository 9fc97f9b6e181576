test(
  'beside_streams',
  executable('test_beside_streams', 'beside_streams.c', dependencies: [support, dependency('threads')]),
)

test(
  'old_driver',
  executable('test_old_driver', 'old_driver.c', dependencies: support),
  depends: shared_library(
    'cuda',
    'stand_in_driver.c',
    dependencies: cuda_runtime.partial_dependency(compile_args: true),
    soversion: 1,
  ),
  env: {'LD_LIBRARY_PATH': meson.current_build_dir()},
)
