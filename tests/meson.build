# Tests link the library's objects, so that those of tables and dispatch can reach inside.
libbsk_inside = static_library(
  'bsk_inside',
  objects: libbsk.extract_all_objects(recursive: true),
  link_language: 'c',
)

support = declare_dependency(
  link_with: [
    static_library(
      'support',
      'support/bricks.c',
      'support/harness.c',
      'support/numbers.c',
      'support/tensor.c',
      include_directories: public_includes,
      dependencies: cmocka,
    ),
    libbsk_inside,
  ],
  include_directories: [include_directories('.'), private_includes],
  dependencies: [cmocka, libm, cuda_runtime],
)

# Each program, and its sources.
programs = {
  'attention_hazards': ['attention/hazards.c', 'attention/job.c', 'attention/oracle.c'],
  'attention_patterns': ['attention/patterns.c'],
  'attention_random': ['attention/random.c', 'attention/job.c', 'attention/oracle.c'],
  'attention_refusals': ['attention/refusals.c', 'attention/job.c'],
  'attention_results': ['attention/results.c', 'attention/job.c', 'attention/oracle.c'],
  'attention_tables': ['attention/tables.c', 'attention/job.c'],
  'build_warnings': ['build_warnings.c'],
  'context': ['context.c'],
  'elements': ['elements.c'],
  'layout': ['layout.c'],
  'layout_algebra': ['layout_algebra.c'],
  'matmul': ['matmul/products.c', 'matmul/trial.c'],
  'matmul_hazards': ['matmul/hazards.c', 'matmul/trial.c'],
  'matmul_large': ['matmul/large.c'],
  'matmul_planning': ['matmul/planning.c', 'matmul/trial.c'],
  'matmul_tables': ['matmul/tables.c'],
  'matrix_market': ['matrix_market.c', '../bench/matrix_market.c'],
  'memory_chain': ['memory/chain.c'],
  'memory_elementwise': ['memory/elementwise.c', 'memory/variety.c'],
  'memory_gather': ['memory/gather.c', 'memory/variety.c'],
  'memory_move': ['memory/move.c', 'memory/variety.c'],
  'memory_reduce': ['memory/reduce.c', 'memory/variety.c'],
  'memory_softmax': ['memory/softmax.c', 'memory/variety.c'],
  'memory_survey': ['memory/survey.c', 'memory/variety.c'],
  'operand': ['operand.c'],
  'releases': ['releases/releases.c'],
  'two_four': ['two_four/formats.c'],
  'two_four_planning': ['two_four/planning.c'],
  'two_four_products': ['two_four/products.c', 'matmul/trial.c'],
}

foreach name, program_sources : programs
  test(
    name,
    executable('test_' + name, program_sources, dependencies: support),
    suite: name.endswith('_large') ? 'large' : [],
    timeout: 900,
    workdir: meson.current_source_dir(),
  )
endforeach

subdir('hardening')
if with_cuda
  subdir('device')
endif
if 'fuzzer-no-link' in get_option('b_sanitize').split(',')
  subdir('fuzz')
endif
