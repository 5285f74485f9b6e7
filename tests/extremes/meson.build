# The `sizes` suite needs several minutes and 10 GB of memory, so `meson test` does not run it.
extreme_tests = executable('extreme-tests',
  'endurance.c', 'sizes.c', '../c/main.c', '../c/support.c', random_model_sources,
  c_args: ['-D_GNU_SOURCE', '-DSUITES=SUITE(endurance)SUITE(sizes)'],
  include_directories: [cli_headers, include_directories('../c')],
  dependencies: [internals_dep, check],
)
# Sanitizers replace the allocator that mallinfo2 measures. glibc counts tcache blocks as allocated.
if get_option('b_sanitize') == 'none'
  test('endurance', extreme_tests, args: 'endurance', env: 'GLIBC_TUNABLES=glibc.malloc.tcache_count=0', timeout: 900)
endif
