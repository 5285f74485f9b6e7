kernel_files += files('family_functions.cl', 'steps.cl')
