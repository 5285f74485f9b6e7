kernel_files += files('gemv.cl')
