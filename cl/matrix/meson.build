kernel_files += files('amd_mfma.cl', 'amd_wmma.cl', 'block.cl', 'emulation.cl', 'float16.cl', 'grid.cl',
  'intel_dpas.cl', 'memory.cl', 'nvidia_mma.cl', 'operands.cl', 'reduction.cl', 'tanh.cl')
