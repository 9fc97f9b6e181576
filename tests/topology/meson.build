attention_job = files('../attention/job.c', '../attention/oracle.c')
programs += {
  'topology_attention': files('attention.c', 'twin.c') + attention_job,
  'topology_matmul': files('matmul.c', 'twin.c', '../matmul/trial.c'),
  'topology_refusals': files('refusals.c'),
  'topology_replay': files('replay.c') + attention_job,
  'topology_sources': files('sources.c'),
  'topology_summaries': files('summaries.c', 'twin.c'),
}
on_model += ['topology_attention', 'topology_matmul', 'topology_sources', 'topology_summaries']
