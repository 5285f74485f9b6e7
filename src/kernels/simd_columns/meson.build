kernel_sources += files('family.c', 'selection.c', 'source.c')
