# Prints one C code block of a Markdown file. Append block_number=N, from 1, and the file's path.
extract_c_block = [
  find_program('awk'),
  '/^```/ { is_selected = $0 == "```c" && ++block_count == block_number; next } is_selected',
]

readme_source = custom_target('readme-program',
  input: '../README.md',
  output: 'readme.c',
  command: [extract_c_block, 'block_number=1', '@INPUT@'],
  capture: true,
)
executable('readme', readme_source, dependencies: clmlp_dep)

executable('between-kernels', 'between_kernels.c', dependencies: [clmlp_dep, opencl])
executable('inside-kernel', 'inside_kernel.c', dependencies: [clmlp_dep, opencl])
executable('distance-field', 'distance_field.c', dependencies: [clmlp_dep, opencl, math])
executable('burgers', 'burgers.c', dependencies: [clmlp_dep, opencl, math])

mpi = dependency('mpi', language: 'c', required: false)
if mpi.found()
  executable('mpi-rows', 'mpi_rows.c', dependencies: [clmlp_dep, opencl, mpi])
endif

if has_fortran and fortran_openmp.found()
  executable('grid-columns', 'grid_columns.f90', fortran_args: fortran_arguments, dependencies: clmlp_fortran_dep)
endif
