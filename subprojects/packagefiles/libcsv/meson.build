project('libcsv', 'c', version: '3.0.3', default_options: ['c_std=gnu11', 'warning_level=0'])

csv = static_library('csv', 'libcsv.c')
meson.override_dependency('libcsv', declare_dependency(link_with: csv, include_directories: '.'))
install_data('COPYING.LESSER', install_dir: get_option('datadir') / 'licenses/clmlp/libcsv')
