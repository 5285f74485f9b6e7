check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

# The slowest start first.
suites = clblast.found() ? ['clblast'] : []
suites += [
  'families', 'routes', 'scale', 'graphs', 'training', 'fields', 'derivatives', 'differential', 'buffers',
  'device_training', 'matrix_training', 'fused_update',
  'emit', 'functions', 'sharing', 'trace', 'api', 'plan', 'cost_model', 'collapse', 'faults',
  'files', 'cache', 'manual', 'operations', 'optimiser', 'conditioning', 'saving',
  'matrix_units', 'staging', 'host', 'dispatch',
  'launch_limits', 'termination', 'fork', 'aliases', 'lookups', 'checkpoints',
]
test_sources = files('c/main.c', 'c/random_graph.c', 'c/spy.c', 'c/support.c')
suite_list = 'SUITE(prepared_runs)'
foreach suite : suites
  test_sources += files('c' / suite + '.c')
  suite_list += 'SUITE(@0@)'.format(suite)
endforeach

foreach page : ['embedding', 'training']
  foreach number : ['1', '2']
    test_sources += custom_target(
      input: '../docs' / page + '.md',
      output: '@0@-@1@.inc'.format(page, number),
      command: [extract_c_block, 'block_number=' + number, '@INPUT@'],
      capture: true,
    )
  endforeach
endforeach

# The host's kernels with AVX-512's vector size and tiles, but not its instructions.
emulated_avx512_libraries = []
foreach bits : [32, 64]
  emulated_avx512_libraries += static_library('emulated_avx512_float@0@'.format(bits), host_kernel_sources,
    c_args: host_kernel_arguments + [
      '-DVARIANT=emulated_avx512_float@0@'.format(bits), '-DFLOAT64=@0@'.format(bits / 64),
      '-DVECTOR_BYTES=64', '-DREGISTER_COUNT=32',
    ],
    include_directories: host_kernel_headers,
    override_options: ['optimization=1', 'debug=false', 'b_sanitize=none'],
  )
endforeach

library_tests = executable('library-tests', test_sources, random_model_sources,
  c_args: [
    '-D_GNU_SOURCE', '-DSUITES=' + suite_list,
    '-DEXPORTED_MODEL_DIRECTORY="@0@"'.format(meson.current_source_dir() / 'models/exported'),
  ],
  # The library finds the functions of spy.c at run time.
  export_dynamic: true,
  link_with: emulated_avx512_libraries,
  include_directories: [cli_headers, include_directories('../tools/kernels')],
  dependencies: [internals_dep, check, cc.find_library('dl', required: false)],
)

# PoCL takes a second to load its compiler, so suites of many kernels keep one process.
single_process_suites = [
  'families', 'matrix_units', 'routes', 'scale', 'graphs', 'training', 'derivatives', 'manual', 'lookups',
  'fields', 'device_training', 'matrix_training', 'fused_update', 'checkpoints',
]
# These spend their time in compiling CLBlast and GPU kernels, and run few rows.
unoptimised_suites = [
  'prepared_runs', 'clblast', 'families', 'routes', 'scale', 'differential', 'matrix_units', 'buffers', 'termination',
]
foreach suite : ['prepared_runs'] + suites
  test_environment = ['CK_EXCLUDE_TAGS=slow'] + (suite in single_process_suites ? ['CK_FORK=no'] : [])
  if suite in unoptimised_suites
    test_environment += 'CLMLP_TEST_UNOPTIMISED_GPU_KERNELS=1'
  endif
  test(suite, library_tests, args: suite, timeout: 900, env: test_environment,
    suite: suite in ['plan', 'cost_model'] ? 'slow_with_sanitizers' : [],
  )
endforeach
test('on the host', library_tests, args: ['differential', 'functions'], timeout: 900,
  env: ['CLMLP_DEVICE=host', 'CLMLP_TEST_CASES=0-499'],
)

subdir('injection')
subdir('extremes')
subdir('fuzz')
