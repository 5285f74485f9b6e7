project('consumer', 'c', 'fortran')
clmlp = dependency('clmlp', default_options: ['clblast=disabled', 'default_library=static'])
executable('consumer', 'main.c', dependencies: clmlp)
executable('fortran-consumer', 'fortran/main.f90', dependencies: dependency('clmlp-fortran'))
