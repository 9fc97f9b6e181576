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

portable_targets = ['-gencode=arch=compute_80,code=compute_80']
all_tuned = true
foreach architecture : get_option('architectures')
  if architecture not in known_architectures
    error('architectures has "@0@", but this nvcc builds bsk for @1@'.format(architecture, ', '.join(known_architectures)))
  endif
  portable_targets += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
  all_tuned = all_tuned and architecture in ['80', '90']
endforeach

# A user's toolkit may spill where ours does not, so only strict builds fail on it. ptxas takes one
# set of options for all architectures, and those that are not tuned may spill.
strict_args = ['-Werror=all-warnings', '-Xptxas=-warn-spills,-warn-lmem-usage,-Werror']
portable_args = []
if get_option('werror')
  portable_args = all_tuned ? strict_args : ['-Xcudafe=--promote_warnings']
endif
kernel_sets = {'portable': [portable_sources, portable_args + portable_targets]}

sm90_target = '-gencode=arch=compute_90a,code=sm_90a'
if with_sm90 and not get_option('werror')
  kernel_sets += {'sm90': [sm90_sources, sm90_target]}
elif with_sm90
  # Meson's own rule cannot pass the compiler's remarks through a check.
  foreach source : sm90_sources
    name = fs.name(fs.parent(source)) + '_' + fs.stem(source)
    kernel_objects += custom_target(
      input: source,
      output: name + '.o',
      depfile: name + '.d',
      command: [
        find_program('check-wgmma'),
        nvcc,
        nvcc_args + strict_args + get_option('cuda_args'),
        [sm90_target, '-O3', '-Xcompiler=-fPIC,-Wall,-Wextra,-Werror'],
        ['-I', meson.project_source_root() / 'include', '-I', meson.current_source_dir()],
        ['-c', '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
      ],
    )
  endforeach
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
