sources += files(
  'argument.c',
  'checks.c',
  'dispatch.c',
  'operand.c',
  'plan.c',
  'regions.c',
  'variant.c',
)
