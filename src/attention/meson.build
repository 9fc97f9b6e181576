sources += files(
  'cpu.c',
  'decode.c',
  'launch.c',
  'merge.c',
  'plan.c',
  'problem.c',
  'run.c',
  'variants.c',
  'walk.c',
)
