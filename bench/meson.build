bench_sources = files(
  'attention.c',
  'attention_check.c',
  'attention_features.c',
  'data.c',
  'dynamic_attention.c',
  'dynamic_memory.c',
  'epilogues.c',
  'experts.c',
  'grouped.c',
  'layers.c',
  'main.c',
  'matmul.c',
  'matrix_market.c',
  'memory.c',
  'odd.c',
  'options.c',
  'product.c',
  'report.c',
  'resources.c',
  'serving.c',
  'sweep.c',
  'timing.c',
  'topology.c',
  'two_four.c',
)

# A toolkit may come without these. The benchmark then runs on the CPU alone.
vendor_libraries = []
with_vendor = with_cuda
foreach name, header : with_cuda ? {'cublas': 'cublas_v2.h', 'cusparse': 'cusparse.h'} : {}
  vendor_libraries += cc.find_library(name, dirs: cuda_library_dirs, required: false)
  with_vendor = (
    with_vendor and vendor_libraries[-1].found() and cc.has_header(header, dependencies: cuda_runtime)
  )
endforeach
bench_sources += with_vendor ? files('occupant.c', 'vendor.c') : files('no_occupant.c', 'no_vendor.c')

bsk_bench = executable(
  'bsk-bench',
  bench_sources,
  dependencies: [bsk_dep, libm, with_vendor ? [cuda_runtime, vendor_libraries] : []],
  install: true,
  install_rpath: '$ORIGIN' / import('fs').relative_to(
    get_option('prefix') / get_option('libdir'),
    get_option('prefix') / get_option('bindir'),
  ),
)
