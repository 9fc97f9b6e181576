bench_sources = files(
  'attention.c',
  'data.c',
  'main.c',
  'matmul.c',
  'matrix_market.c',
  'memory.c',
  'options.c',
  'product.c',
  'report.c',
  'resources.c',
  'timing.c',
  'two_four.c',
  with_cuda ? 'vendor.c' : 'no_vendor.c',
)

vendor_libraries = []
if with_cuda
  vendor_libraries = [
    cuda_runtime,
    cc.find_library('cublas', dirs: cuda_library_dirs),
    cc.find_library('cusparse', dirs: cuda_library_dirs),
  ]
endif

bsk_bench = executable(
  'bsk-bench',
  bench_sources,
  dependencies: [bsk_dep, libm, vendor_libraries],
  install: true,
  install_rpath: '$ORIGIN' / import('fs').relative_to(
    get_option('prefix') / get_option('libdir'),
    get_option('prefix') / get_option('bindir'),
  ),
)
