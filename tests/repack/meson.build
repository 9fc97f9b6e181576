programs += {'repack': files('matmul.c', '../matmul/trial.c')}
on_model += ['repack']
