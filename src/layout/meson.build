sources += files(
  'algebra.c',
  'builder.c',
  'coordinates.c',
  'diagonal.c',
  'draw.c',
  'dynamic.c',
  'import.c',
  'index.c',
  'layout.c',
  'patterns.c',
  'random.c',
)
