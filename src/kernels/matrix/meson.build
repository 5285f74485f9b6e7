kernel_sources += files('match.c', 'source.c', 'units.c', 'weights.c')
