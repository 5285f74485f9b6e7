kernel_files += files('transfers.cl')
