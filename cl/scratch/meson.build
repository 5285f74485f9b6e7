kernel_files += files('columns_in_lanes.cl', 'elements.cl', 'rows_in_lanes.cl', 'scratch.cl')
