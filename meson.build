project(
  'bsk',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 1.9.1',
  default_options: [
    'c_std=c11',
    'buildtype=debugoptimized',
    'warning_level=3',
    'default_library=both',
  ],
)

cc = meson.get_compiler('c')
with_cuda = add_languages('cuda', required: get_option('cuda'), native: false)
with_sm90 = with_cuda and '90' in get_option('architectures')

add_project_arguments(
  '-D_POSIX_C_SOURCE=200809L',
  '-DBSK_WITH_CUDA=@0@'.format(with_cuda.to_int()),
  '-DBSK_WITH_SM90=@0@'.format(with_sm90.to_int()),
  '-DBSK_ARCHITECTURES=' + ','.join(get_option('architectures') + ['0']),
  '-Wshadow',
  '-Wmissing-prototypes',
  language: 'c',
)

public_includes = include_directories('include')
private_includes = include_directories('include', 'src', 'kernels')
libm = cc.find_library('m')

subdir('kernels')
subdir('src')

install_subdir('include/bsk', install_dir: get_option('includedir'))

# A parent project wants the library alone, unless it asks for more.
if get_option('bench').disable_auto_if(meson.is_subproject()).allowed()
  subdir('bench')
endif
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())
cmocka = dependency('cmocka', method: 'pkg-config', required: tests_option)
if cmocka.found()
  subdir('tests')
  subdir('docs/examples')
endif

summary({'CUDA kernels': with_cuda, 'Hopper kernels': with_sm90, 'Tests': cmocka.found()}, bool_yn: true)
