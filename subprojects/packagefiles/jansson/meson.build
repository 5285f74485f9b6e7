project('jansson', 'c', version: '2.14', default_options: ['c_std=gnu11', 'warning_level=0'])

configure_file(
  input: 'src/jansson_config.h.in',
  output: 'jansson_config.h',
  configuration: {
    'var': 'var', # in a comment
    'json_inline': 'inline',
    'json_have_long_long': 1,
    'json_have_localeconv': 1,
    'json_have_atomic_builtins': 1,
    'json_have_sync_builtins': 1,
  },
)

# These make the seeding of hash tables thread-safe and unpredictable.
features = {'USE_URANDOM': 1}
foreach feature : [
  'ATOMIC_BUILTINS', 'CLOSE', 'FCNTL_H', 'OPEN', 'READ', 'SCHED_H', 'SCHED_YIELD', 'STDINT_H', 'UNISTD_H',
]
  features += {'HAVE_' + feature: 1}
endforeach
configure_file(output: 'jansson_private_config.h', configuration: features)

headers = include_directories('.', 'src')
jansson = static_library('jansson',
  'src/dump.c', 'src/error.c', 'src/hashtable.c', 'src/hashtable_seed.c', 'src/load.c', 'src/memory.c',
  'src/pack_unpack.c', 'src/strbuffer.c', 'src/strconv.c', 'src/utf.c', 'src/value.c',
  c_args: '-DHAVE_CONFIG_H',
  include_directories: headers,
  gnu_symbol_visibility: 'hidden',
)
meson.override_dependency('jansson', declare_dependency(link_with: jansson, include_directories: headers))
install_data('LICENSE', install_dir: get_option('datadir') / 'licenses/clmlp/jansson')
