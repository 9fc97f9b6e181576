sources = files(
  'core/element.c',
  'core/log.c',
  'core/memory.c',
  'core/params.c',
  'core/status.c',
  'device/context.c',
  with_cuda ? 'device/gpu.c' : 'device/no_gpu.c',
  'layout/algebra.c',
  'layout/builder.c',
  'layout/coordinates.c',
  'layout/draw.c',
  'layout/import.c',
  'layout/index.c',
  'layout/layout.c',
  'layout/random.c',
  'plan/operand.c',
  'plan/plan.c',
  'plan/variant.c',
)

libbsk = library(
  'bsk',
  sources,
  objects: kernel_objects,
  c_args: '-DBSK_VERSION="@0@"'.format(meson.project_version()),
  include_directories: private_includes,
  dependencies: [libm, cuda_runtime],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--exclude-libs,ALL',
  link_language: 'c',
  version: meson.project_version(),
  install: true,
)

bsk_dep = declare_dependency(link_with: libbsk, include_directories: public_includes)
meson.override_dependency('bsk', bsk_dep)
import('pkgconfig').generate(libbsk, description: 'Block-sparse CUDA kernels')
