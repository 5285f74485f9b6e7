executable('dump-kernels', 'dump.c', dependencies: internals_dep)
