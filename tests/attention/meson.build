programs += {
  'attention_f32': files('f32.c', 'job.c', 'oracle.c'),
  'attention_hazards': files('hazards.c', 'job.c', 'oracle.c'),
  'attention_merge': files('merge.c', 'job.c', 'oracle.c'),
  'attention_patterns': files('patterns.c'),
  'attention_random': files('random.c', 'job.c', 'oracle.c', 'served.c', '../topology/twin.c'),
  'attention_refusals': files('refusals.c', 'job.c'),
  'attention_results': files('results.c', 'job.c', 'oracle.c'),
  'attention_scores': files('scores.c', 'job.c', 'oracle.c'),
  'attention_serving': files('serving.c', 'job.c', 'oracle.c', 'served.c', '../topology/twin.c'),
  'attention_tables': files('tables.c', 'job.c'),
}
on_model += [
  'attention_f32',
  'attention_hazards',
  'attention_merge',
  'attention_random',
  'attention_refusals',
  'attention_results',
  'attention_scores',
  'attention_serving',
]
