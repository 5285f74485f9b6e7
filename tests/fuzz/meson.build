# These targets require Clang, so only tools/fuzz.sh builds them. Each is [sources, c_args].
fuzz_targets = {
  'onnx': [files('onnx.c', 'model.c'), []],
  'safetensors': [files('safetensors.c', 'model.c'), []],
  'cache': [files('cache.c', 'model.c'), []],
  'npy': [files('table.c') + table_reader_sources, ['-DNPY=1']],
  'csv': [files('table.c') + table_reader_sources, ['-DNPY=0']],
}
foreach name, target : fuzz_targets
  executable('fuzz-' + name, target[0], 'support.c', random_model_sources,
    c_args: target[1],
    link_args: '-fsanitize=fuzzer',
    include_directories: cli_headers,
    dependencies: [internals_dep, csv],
    build_by_default: false,
  )
endforeach
