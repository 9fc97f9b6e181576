fuzzers = {'layouts': [], 'matrix_market': ['../../bench/matrix_market.c'], 'tuning': []}
foreach name, more_sources : fuzzers
  executable(
    'fuzz_' + name,
    name + '.c',
    more_sources,
    include_directories: private_includes,
    dependencies: [libm, cuda_runtime],
    link_with: libbsk_inside,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
