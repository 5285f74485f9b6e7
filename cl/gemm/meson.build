kernel_files += files('dense.cl')
