kernel_files += files('fma_gemm.cl', 'integer_dot.cl')
