kernel_files += files('gemm_cpu.cl')
