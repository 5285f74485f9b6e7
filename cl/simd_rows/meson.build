kernel_files += files('transpose.cl')
