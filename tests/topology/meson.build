programs += {'topology_sources': files('sources.c')}
on_model += ['topology_sources']
