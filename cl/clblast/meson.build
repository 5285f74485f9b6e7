kernel_files += files('check.cl')
