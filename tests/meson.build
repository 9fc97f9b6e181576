# Tests link the library's objects, so that those of tables and dispatch can reach inside.
libbsk_inside = static_library(
  'bsk_inside',
  objects: libbsk.extract_all_objects(recursive: true),
  link_language: 'c',
)

helpers = static_library(
  'support',
  'support/bricks.c',
  'support/harness.c',
  'support/numbers.c',
  'support/tensor.c',
  include_directories: public_includes,
  dependencies: cmocka,
)
real_devices = static_library(
  'real_devices',
  'support/real_devices.c',
  include_directories: public_includes,
  dependencies: cmocka,
)

support = declare_dependency(
  link_with: [helpers, real_devices, libbsk_inside],
  include_directories: [include_directories('.'), private_includes],
  dependencies: [cmocka, libm, cuda_runtime],
)

# Each program, and its sources.
programs = {
  'build_warnings': ['build_warnings.c'],
  'context': ['context.c'],
  'elements': ['elements.c'],
  'layout': ['layout.c'],
  'layout_algebra': ['layout_algebra.c'],
  'matrix_market': ['matrix_market.c', '../bench/matrix_market.c'],
  'operand': ['operand.c'],
  'releases': ['releases/releases.c'],
}
on_model = [] # those that also run on the model of the GPU
subdir('attention')
subdir('experts')
subdir('matmul')
subdir('memory')
subdir('repack')
subdir('topology')
subdir('two_four')

executables = {}
foreach name, program_sources : programs
  executables += {name: executable('test_' + name, program_sources, dependencies: support)}
  test(
    name,
    executables[name],
    suite: name.endswith('_large') ? 'large' : [],
    timeout: 900,
    workdir: meson.current_source_dir(),
  )
endforeach

subdir('model')
if is_variable('bsk_bench')
  subdir('costs')
endif
subdir('hardening')
if with_cuda
  subdir('device')
endif
if 'fuzzer-no-link' in get_option('b_sanitize').split(',')
  subdir('fuzz')
endif
