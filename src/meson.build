sources = []
subdir('attention')
subdir('block_norms')
subdir('core')
subdir('device')
subdir('experts')
subdir('gather')
subdir('grouped')
subdir('layout')
subdir('matmul')
subdir('move')
subdir('plan')
subdir('pointwise')
subdir('repack')
subdir('rows')
subdir('topology')
subdir('two_four')

version_argument = '-DBSK_VERSION="@0@"'.format(meson.project_version())
libbsk = library(
  'bsk',
  sources,
  with_cuda ? 'device/gpu.c' : 'device/no_gpu.c',
  objects: kernel_objects,
  c_args: version_argument,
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

if get_option('default_library') != 'static'
  configure_file(
    input: 'bsk-config.cmake.in',
    output: 'bsk-config.cmake',
    configuration: {
      'includedir_from_libdir': import('fs').relative_to(
        get_option('prefix') / get_option('includedir'),
        get_option('prefix') / get_option('libdir'),
      ),
    },
    install_dir: get_option('libdir') / 'cmake/bsk',
  )
  configure_file(
    input: 'bsk-config-version.cmake.in',
    output: 'bsk-config-version.cmake',
    configuration: {'version': meson.project_version()},
    install_dir: get_option('libdir') / 'cmake/bsk',
  )
endif

if get_option('python')
  subdir('python')
endif
