project('clmlp', 'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_XOPEN_SOURCE=700', '-D_FILE_OFFSET_BITS=64', '-D__USE_MINGW_ANSI_STDIO=1', language: 'c',
)
add_project_arguments(
  cc.get_supported_arguments(
    '-Werror=switch', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers', '-Wno-format-truncation',
  ),
  language: 'c',
)

math = cc.find_library('m', required: false)
public_headers = include_directories('include')

# Only a wheel may use subprojects/, whose libraries are static and whose OpenCL cannot be linked.
is_wheel = get_option('wheel')
clblast = dependency('clblast', required: get_option('clblast'), allow_fallback: is_wheel)

subdir('src/kernels')
subdir('cl')
subdir('src')
if is_wheel
  subdir('tools/cli')
  executable('clmlp', dependencies: [command_dep, static_clmlp_dep], install: true)
  subdir('bindings/python')
  subdir_done()
endif

subdir('packaging')
subdir('bindings/fortran')
if meson.is_subproject()
  subdir_done()
endif

subdir('tools/cli')
if csv.found()
  executable('clmlp', dependencies: [command_dep, clmlp_dep], install: true)
  install_man('docs/clmlp.1')
endif

subdir('bindings/python')
subdir('tools/kernels')
subdir('examples')
subdir('tests')
subdir('tests/fortran')
