project('opencl-headers', version: '2023.02.06')

meson.override_dependency('OpenCL', declare_dependency(include_directories: '.'))
