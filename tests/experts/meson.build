programs += {
  'experts_products': files('job.c', 'products.c', '../matmul/trial.c', '../topology/twin.c'),
  'experts_quantise': files('quantise.c'),
  'experts_refusals': files('refusals.c'),
  'experts_routing': files('routing.c'),
}
on_model += ['experts_products', 'experts_quantise', 'experts_routing']
