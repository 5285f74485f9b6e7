kernel_sources += files('family.c', 'layer.c')
