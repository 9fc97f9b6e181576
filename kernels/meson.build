kernel_objects = []
cuda_runtime = []
if not with_cuda
  subdir_done()
endif

portable_sources = []
sm90_sources = []
subdir('attention')
subdir('block_norms')
subdir('experts')
subdir('gather')
subdir('grouped')
subdir('matmul')
subdir('move')
subdir('pointwise')
subdir('repack')
subdir('rows')
subdir('topology')
subdir('two_four')

cuda_version = meson.get_compiler('cuda').version()
if cuda_version.version_compare('< 12.8')
  error('bsk needs CUDA 12.8 or later, but nvcc is @0@; -Dcuda=disabled builds the CPU path alone'.format(cuda_version))
endif
nvcc = find_program(meson.get_compiler('cuda').cmd_array()[-1])

known_architectures = []
foreach code : run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  if code.substring(3).version_compare('>= 80')
    known_architectures += code.substring(3)
  endif
endforeach

# dependency('cuda') may find another toolkit than the one that nvcc belongs to.
nvcc_path = run_command('realpath', nvcc.full_path(), check: true).stdout().strip()
fs = import('fs')
cuda_root = fs.parent(fs.parent(nvcc_path))
cuda_target = cuda_root / 'targets' / host_machine.cpu_family() + '-linux'
if not fs.is_dir(cuda_target)
  cuda_target = cuda_root / 'targets' / 'sbsa-linux' # Arm servers
endif
cuda_library_dirs = [cuda_target / 'lib', cuda_root / 'lib64', cuda_root / 'lib']
cuda_runtime = declare_dependency(
  compile_args: ['-isystem' + cuda_target / 'include', '-isystem' + cuda_root / 'include'],
  dependencies: [
    cc.find_library('cudart_static', dirs: cuda_library_dirs, static: true),
    cc.find_library('rt'),
    dependency('dl'),
    dependency('threads'),
  ],
)

# Without exceptions and guarded statics, the objects link without libstdc++.
nvcc_args = [
  '-std=c++17',
  '--compress-mode=size',
  '-Xcompiler=-fno-exceptions,-fno-threadsafe-statics,-fvisibility=hidden,-Wno-missing-field-initializers',
]
if get_option('werror')
  # A user's toolkit may spill where ours does not, so only strict builds fail on it.
  nvcc_args += ['-Werror=all-warnings', '-Xptxas=-warn-spills,-warn-lmem-usage,-Werror']
endif

portable_targets = ['-gencode=arch=compute_80,code=compute_80']
foreach architecture : get_option('architectures')
  if architecture not in known_architectures
    error('architectures has "@0@", but this nvcc builds bsk for @1@'.format(architecture, ', '.join(known_architectures)))
  endif
  portable_targets += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
endforeach

kernel_sets = {'portable': [portable_sources, portable_targets]}
if with_sm90
  kernel_sets += {'sm90': [sm90_sources, ['-gencode=arch=compute_90a,code=sm_90a']]}
endif

foreach name, set : kernel_sets
  kernels = static_library(
    'bsk_kernels_' + name,
    set[0],
    cuda_args: nvcc_args + set[1],
    include_directories: public_includes,
    pic: true,
    build_by_default: false,
    # A debug build would pass -G, which makes kernels many times slower.
    override_options: ['debug=false', 'optimization=3', 'warning_level=2'],
  )
  kernel_objects += kernels.extract_all_objects(recursive: false)
endforeach

if with_sm90 and get_option('werror')
  foreach source : sm90_sources
    name = fs.name(fs.parent(source)) + '_' + fs.stem(source)
    custom_target(
      input: source,
      output: name + '.cubin',
      depfile: name + '.d',
      command: [
        find_program('check-wgmma'),
        nvcc,
        nvcc_args,
        kernel_sets['sm90'][1],
        ['-I', meson.project_source_root() / 'include', '-I', meson.current_source_dir()],
        ['-O3', '-cubin', '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
      ],
      build_by_default: true,
    )
  endforeach
endif
