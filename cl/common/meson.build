kernel_files += files('common.cl', 'compensated_sum.cl', 'panels.cl', 'transpose.cl')
