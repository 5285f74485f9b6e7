kernel_files += files('columns.cl', 'dense.cl')
