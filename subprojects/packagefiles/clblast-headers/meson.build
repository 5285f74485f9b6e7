project('clblast-headers', version: '1.5.3')

meson.override_dependency('clblast', declare_dependency(include_directories: 'include'))
