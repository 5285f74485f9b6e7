kernel_sources += files('family.c', 'gemm.c', 'library.c')
