python = import('python').find_installation(pure: false, modules: 'cffi')

binding = custom_target(
  input: ['binding.py', '../../include/bsk/bsk.h'],
  output: '_c.c',
  depfile: '_c.d',
  command: [python, '@INPUT@', '@OUTPUT@', '@DEPFILE@', cc.cmd_array()],
)

python.extension_module(
  '_c',
  binding,
  dependencies: bsk_dep,
  c_args: '-w', # generated code
  link_args: '-Wl,--exclude-libs,ALL', # so that our CUDA runtime and PyTorch's never meet
  link_language: 'c',
  limited_api: '3.11',
  subdir: 'bsk',
  install: true,
  install_tag: 'python-runtime',
)

install_subdir(
  'bsk',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: '__pycache__',
)
