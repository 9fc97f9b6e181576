hardening = static_library(
  'hardening',
  'builders.c',
  'catalogue.c',
  'experts.c',
  'serving.c',
  'stage.c',
  '../topology/twin.c',
  dependencies: support,
)

counting = '-Wl,--wrap=calloc,--wrap=realloc,--wrap=free'
foreach name : ['allocations', 'growth', 'host_refusals', 'large', 'refusals', 'runs', 'threads']
  counted = name in ['allocations', 'growth']
  test(
    'hardening_' + name,
    executable(
      'test_hardening_' + name,
      name + '.c',
      counted ? 'ledger.c' : [],
      dependencies: [support, dependency('threads')],
      link_with: hardening,
      link_args: counted ? counting : [],
    ),
    suite: name == 'large' ? 'large' : [],
    is_parallel: name != 'large',
    timeout: 900,
  )
endforeach

# Only a context with a GPU repacks operands and folds batches.
test(
  'hardening_allocations_on_model',
  executable(
    'model_hardening_allocations',
    'allocations.c',
    'ledger.c',
    objects: [hardening.extract_all_objects(recursive: false), helpers.extract_all_objects(recursive: false)],
    include_directories: [include_directories('..'), private_includes],
    link_with: model,
    link_args: counting,
    dependencies: [cmocka, libm],
  ),
  args: 'plans/*',
  suite: 'model',
  timeout: 900,
)
