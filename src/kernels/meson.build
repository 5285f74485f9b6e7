# The registry, in order of precedence. A family is src/kernels/NAME and cl/NAME, and defines
# clmlp_NAME_family.
kernel_families = clblast.found() ? ['clblast'] : []
kernel_families += [
  'simd_columns',
  'simd_rows',
  'gemv',
  'local_tile',
  'fma_gemm',
  'mma',
  'gemm',
  'step_table',
]

# These directories hold what several families share.
kernel_directories = ['common', 'scratch', 'table', 'matrix'] + kernel_families

kernel_sources = files('registry.c')
registry_definition = '-DKERNEL_FAMILIES='
foreach family : kernel_families
  registry_definition += 'FAMILY(@0@)'.format(family)
endforeach
foreach directory : kernel_directories
  subdir(directory)
endforeach
