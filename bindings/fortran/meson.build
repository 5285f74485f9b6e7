# If a cross file names no Fortran compiler, Meson would use the build machine's.
fortran_option = get_option('fortran').disable_auto_if(meson.is_cross_build())
has_fortran = add_languages('fortran', required: fortran_option, native: false)
if get_option('fortran').disabled()
  subdir_done()
endif

# A .mod file suits only one compiler, so the source is installed too, even without a compiler. It
# is one file, in which each module follows those that it uses.
fortran_source = configure_file(
  input: [
    'c_api.f90', 'strings.f90', 'errors.f90', 'arrays.f90', 'ports.f90', 'devices.f90',
    'instances.f90', 'construction.f90', 'execution.f90', 'net.f90',
  ],
  output: 'clmlp.f90',
  command: [find_program('awk'), 'FNR == 1 && NR > 1 { print "" } 1', '@INPUT@'],
  capture: true,
  install_dir: fortran_source_directory,
)
if not has_fortran
  subdir_done()
endif

fc = meson.get_compiler('fortran')
fortran_arguments = fc.get_id() == 'gcc' ? ['-std=f2008'] : []
fortran_openmp = dependency('openmp', language: 'fortran', required: false)
if not fortran_openmp.found()
  warning('The Fortran compiler has no OpenMP, so only one thread at a time may create or destroy a clmlp_net.')
endif

# It is static, because it is small and its ABI depends on the compiler.
libclmlp_fortran = static_library('clmlp_fortran', fortran_source,
  fortran_args: fortran_arguments + fc.get_supported_arguments('-fno-semantic-interposition'),
  dependencies: fortran_openmp,
  pic: true,
  install: true,
)
clmlp_fortran_dep = declare_dependency(link_with: libclmlp_fortran, dependencies: [clmlp_dep, fortran_openmp])
meson.override_dependency('clmlp-fortran', clmlp_fortran_dep)

fortran_module_directory = 'clmlp/fortran' / fc.get_id()
meson.add_install_script('install_modules.sh',
  libclmlp_fortran.full_path() + '.p', get_option('libdir') / fortran_module_directory,
)

import('pkgconfig').generate(
  name: 'clmlp-fortran',
  description: 'The Fortran module of clmlp, built by @0@ @1@'.format(fc.get_id(), fc.version()),
  libraries: ['-L${libdir}', '-lclmlp_fortran', fortran_openmp],
  requires: 'clmlp',
  extra_cflags: '-I${libdir}' / fortran_module_directory,
)
