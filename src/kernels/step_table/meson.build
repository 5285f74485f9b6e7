kernel_sources += files('family.c', 'source.c', 'steps.c')
