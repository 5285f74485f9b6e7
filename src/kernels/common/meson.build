kernel_sources += files('layer.c', 'source.c')
