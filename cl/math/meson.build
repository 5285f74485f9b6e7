math_files = files('elementary.cl', 'functions.cl', 'grid.cl', 'reduce.cl')
kernel_files += math_files
