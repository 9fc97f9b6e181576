hardening = static_library(
  'hardening',
  'builders.c',
  'catalogue.c',
  'stage.c',
  '../topology/twin.c',
  dependencies: support,
)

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
      link_args: counted ? '-Wl,--wrap=calloc,--wrap=realloc,--wrap=free' : [],
    ),
    suite: name == 'large' ? 'large' : [],
    is_parallel: name != 'large',
    timeout: 900,
  )
endforeach
