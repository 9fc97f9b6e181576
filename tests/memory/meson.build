programs += {
  'memory_chain': files('chain.c'),
  'memory_dynamic': files('dynamic.c', 'variety.c', '../topology/twin.c'),
  'memory_elementwise': files('elementwise.c', 'variety.c'),
  'memory_gather': files('gather.c', 'variety.c'),
  'memory_move': files('move.c', 'variety.c'),
  'memory_reduce': files('reduce.c', 'variety.c'),
  'memory_softmax': files('softmax.c', 'variety.c'),
  'memory_survey': files('survey.c', 'variety.c'),
}
on_model += [
  'memory_dynamic',
  'memory_elementwise',
  'memory_gather',
  'memory_move',
  'memory_reduce',
  'memory_softmax',
  'memory_survey',
]
