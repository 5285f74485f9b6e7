# The tests use these to create models and to compare results.
random_model_sources = files('batch.c', 'random_model.c')
# The fuzzers use these.
table_reader_sources = files(
  'data/columns.c', 'data/decimal.c', 'data/line_source.c', 'data/npy_header.c', 'data/npy_reader.c',
  'data/number.c', 'data/reader.c', 'data/record_parser.c', 'data/string_cells.c', 'data/table_layout.c',
  'data/text_reader.c', 'data/utf8.c', 'terminal.c',
)
cli_headers = include_directories('.')

command_sources = random_model_sources + table_reader_sources + files(
  'batch_stream.c', 'bench.c', 'collapse.c', 'devices.c', 'emit.c', 'info.c', 'multi_input_table.c', 'main.c', 'options.c',
  'output_files.c', 'plot.c', 'run.c', 'selftest.c', 'session.c', 'trace.c', 'train.c', 'tune.c',
  'data/csv_writer.c', 'data/npy_writer.c', 'data/writer.c',
  'plot/diagram.c', 'plot/transformed_grids.c', 'plot/output_maps.c', 'plot/projection.c', 'plot/plot_data.c',
  'plot/svg.c',
  'train/architecture.c', 'train/architecture_options.c', 'train/dataset.c', 'train/loss_curve.c', 'train/progress.c',
  'train/save.c', 'train/scaling.c', 'train/targets.c',
)

command_feature = get_option('command').require(not on_windows)
# libcsv has no pkg-config file, so Meson would not look for the system's copy.
csv = cc.find_library('csv', has_headers: 'csv.h', required: is_wheel ? false : command_feature)
if is_wheel and (not csv.found() or get_option('wrap_mode') == 'forcefallback')
  csv = dependency('libcsv')
endif

if csv.found()
  command_dependencies = [csv, dependency('iconv'), threads, math]
  command_library = static_library('command', base_sources, command_sources,
    include_directories: [public_headers, private_headers, cli_headers],
    dependencies: command_dependencies,
  )
  command_dep = declare_dependency(link_whole: command_library, dependencies: command_dependencies)
endif
