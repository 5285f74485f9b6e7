# The runtime only. The generator needs C++ and Google's protobuf, so tools/generate_protobuf.py replaces it.
project('protobuf-c', 'c', version: '1.4.1', default_options: ['c_std=gnu11', 'warning_level=0'])

protobuf = static_library('protobuf-c', 'protobuf-c/protobuf-c.c',
  c_args: host_machine.endian() == 'big' ? ['-DWORDS_BIGENDIAN'] : [],
  gnu_symbol_visibility: 'hidden',
)
meson.override_dependency('libprotobuf-c', declare_dependency(link_with: protobuf, include_directories: '.'))
install_data('LICENSE', install_dir: get_option('datadir') / 'licenses/clmlp/protobuf-c')
