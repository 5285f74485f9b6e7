if not has_fortran or not fortran_openmp.found() or get_option('tests').disabled()
  subdir_done()
endif

# tests/python/test_fortran.py runs these programs. Simulation codes often trap floating-point exceptions.
executable('fortran-tests',
  'support.f90', 'real32_cases.f90', 'real64_cases.f90', 'port_cases.f90', 'handle_cases.f90', 'main.f90',
  fortran_args: fortran_arguments + fc.get_supported_arguments('-ffpe-trap=invalid,zero,overflow'),
  dependencies: clmlp_fortran_dep,
)

manual_source = custom_target(
  input: ['extract_program.awk', '../../docs/fortran.md'],
  output: 'manual.f90',
  command: [find_program('awk'), '-f', '@INPUT0@', '@INPUT1@'],
  capture: true,
)
executable('manual', manual_source, fortran_args: fortran_arguments, dependencies: clmlp_fortran_dep)
