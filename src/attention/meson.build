sources += files(
  'bias_gradients.c',
  'cpu.c',
  'decode.c',
  'launch.c',
  'merge.c',
  'pairs.c',
  'plan.c',
  'problem.c',
  'run.c',
  'variants.c',
  'walk.c',
)
