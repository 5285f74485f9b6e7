kernel_files += files(
  'fused_step.cl', 'fused_update.cl', 'gemm_table.cl', 'matrix_gradient.cl', 'matrix_step.cl',
  'optimiser.cl', 'outer_products.cl', 'pack_layers.cl', 'shuffle.cl', 'table_gradient.cl', 'train.cl',
)
