kernel_sources += files('family.c')
