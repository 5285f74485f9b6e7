install_headers('../include/clmlp/clmlp.h', '../include/clmlp/opencl.h', '../include/clmlp/train.h',
  subdir: 'clmlp',
)

fs = import('fs')
pkgconfig = import('pkgconfig')
static_library_name = fs.name(libclmlp.get_static_lib().full_path())
fortran_source_directory = get_option('datadir') / 'clmlp/fortran'

# What a static link needs. OpenCL and CLBlast are absent, because they are loaded at run time.
linked_packages = []
linked_library_names = []
foreach package_name, library_name : {'libprotobuf-c': 'protobuf-c', 'jansson': 'jansson'}
  package = dependency(package_name)
  # The objects of a subproject are part of the static library.
  if package.type_name() != 'internal'
    linked_packages += package
    linked_library_names += library_name
  endif
endforeach
system_libraries = on_windows ? [] : ['-lpthread', '-lm']
if not on_windows and dynamic_loader.found()
  system_libraries += '-ldl'
endif

pkgconfig.generate(
  name: 'clmlp',
  description: 'Feedforward networks on OpenCL',
  libraries: ['-L${libdir}', '-lclmlp'],
  libraries_private: [linked_packages, system_libraries],
  variables: get_option('fortran').disabled() ? [] : [
    'fortran_source=' + '${prefix}' / fortran_source_directory / 'clmlp.f90',
  ],
)

# Given -lclmlp, a linker prefers the shared library, even after pkg-config --static.
pkgconfig.generate(
  name: 'clmlp-static',
  description: 'Feedforward networks on OpenCL, linked statically',
  libraries: ['${libdir}' / static_library_name, linked_packages, system_libraries],
)

# A directory that is relative to the prefix is expressed relative to libdir, if that is too, so that
# the CMake package is relocatable.
cmake_prefix = get_option('prefix')
if not get_option('libdir').startswith('/')
  cmake_prefix = '${clmlp_libdir}'
  foreach path_component : get_option('libdir').split('/')
    cmake_prefix += '/..'
  endforeach
endif

on_macos = host_machine.system() == 'darwin'
major_version = meson.project_version().split('.')[0]
shared_library_directory = on_windows ? cmake_prefix / get_option('bindir') : '${clmlp_libdir}'
cmake_configuration = {
  'VERSION': meson.project_version(),
  'INCLUDEDIR': cmake_prefix / get_option('includedir'),
  'SHARED_LIBRARY': shared_library_directory / fs.name(libclmlp.get_shared_lib().full_path()),
  'SONAME': (on_macos ? 'libclmlp.@0@.dylib' : 'libclmlp.so.@0@').format(major_version),
  'IMPORT_LIBRARY_NAME': cc.get_argument_syntax() == 'msvc' ? 'clmlp.lib' : 'libclmlp.dll.a',
  'STATIC_LIBRARY_NAME': static_library_name,
  'IS_STATIC_BUILD': is_static ? 'ON' : 'OFF',
  'DEPENDENCIES': ' '.join(linked_library_names),
  'SYSTEM_LIBRARIES': ' '.join(system_libraries),
  'FORTRAN_SOURCE': cmake_prefix / fortran_source_directory / 'clmlp.f90',
}

foreach file_name : ['clmlp-config.cmake', 'clmlp-config-version.cmake', 'clmlp-library.cmake', 'clmlp-fortran.cmake']
  configure_file(
    input: file_name + '.in',
    output: file_name,
    configuration: cmake_configuration,
    install_dir: get_option('libdir') / 'cmake/clmlp',
  )
endforeach
