kernel_files += files('loads.cl')
