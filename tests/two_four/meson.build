programs += {
  'two_four': files('formats.c'),
  'two_four_planning': files('planning.c'),
  'two_four_products': files('products.c', '../matmul/trial.c'),
}
on_model += ['two_four', 'two_four_products']
