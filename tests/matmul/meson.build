programs += {
  'matmul': files('products.c', 'trial.c'),
  'matmul_choices': files('choices.c'),
  'matmul_hazards': files('hazards.c', 'trial.c'),
  'matmul_ladder': files('ladder.c', 'trial.c'),
  'matmul_large': files('large.c'),
  'matmul_planning': files('planning.c', 'trial.c'),
  'matmul_tables': files('tables.c'),
}
on_model += ['matmul', 'matmul_hazards', 'matmul_ladder']
