on_windows = host_machine.system() == 'windows'

# The command is built with these too.
base_sources = files(
  'base/element.c', 'base/error.c', 'base/file.c', 'base/memory.c', 'base/slots.c', 'base/text.c',
  on_windows ? 'base/os_windows.c' : 'base/os_posix.c',
)

sources = files(
  'base/thread_pool.c', 'base/version.c',
  on_windows ? 'base/shared_library_windows.c' : 'base/shared_library_posix.c',
  on_windows ? 'base/thread_windows.c' : 'base/thread_posix.c',
  'model/arrays.c', 'model/builder.c', 'model/sequential.c', 'model/compose.c', 'model/function.c',
  'model/encodings.c', 'model/grid.c',
  'model/graph.c', 'model/layers.c', 'model/op_kinds.c', 'model/parameters.c', 'model/port_names.c',
  'model/reference.c', 'model/tensor.c',
  'passes/adjoint.c', 'passes/affine.c', 'passes/collapse.c', 'passes/derivatives.c',
  'passes/differentiate.c', 'passes/expression.c',
  'passes/fold_categories.c', 'passes/output_scaling.c', 'passes/merge_pointwise.c', 'passes/lower_for_execution.c', 'passes/rewrite.c',
  'passes/rounding_error.c', 'passes/scatter.c', 'passes/simplify.c', 'passes/trace.c',
  'formats/load.c', 'formats/safetensors.c', 'formats/save.c',
  'formats/onnx/export.c', 'formats/onnx/import.c', 'formats/onnx/importer.c',
  'formats/onnx/symbol_table.c', 'formats/onnx/lower_cast.c', 'formats/onnx/lower_indexing.c',
  'formats/onnx/lower_matmul.c', 'formats/onnx/lower_ml.c', 'formats/onnx/lower_norm.c',
  'formats/onnx/lower_pointwise.c', 'formats/onnx/lower_reduction.c', 'formats/onnx/lower_shape.c',
  'formats/onnx/metadata.c', 'formats/onnx/node.c', 'formats/onnx/operators.c',
  'formats/onnx/ports.c', 'formats/onnx/proto.c', 'formats/onnx/selection.c',
  'formats/onnx/shape.c', 'formats/onnx/symbolic_layout.c', 'formats/onnx/symbolic_map.c',
  'formats/onnx/symbolic_reduce.c', 'formats/onnx/symbolic_tensor.c', 'formats/onnx/update.c',
  'formats/onnx/writer.c', 'formats/onnx/quantization.c', 'formats/onnx/vocabulary.c',
  'formats/onnx/lower_axis.c', 'formats/onnx/lower_einsum.c', 'formats/onnx/lower_encoder.c',
  'formats/onnx/lower_lookup.c', 'formats/onnx/lower_quantized.c', 'formats/onnx/lower_random.c',
  'formats/onnx/grid_export.c', 'formats/onnx/lower_grid.c',
  'formats/onnx/lower_recurrent.c', 'formats/onnx/lower_scatter.c',
  'plan/constants.c', 'plan/cost.c', 'plan/gpu_rates.c', 'plan/partition.c', 'plan/plan.c',
  'plan/profile.c', 'plan/stage.c', 'plan/tuning_parameters.c',
  'backend/cache.c', 'backend/device.c',
  'backend/host/cost.c', 'backend/host/executor.c', 'backend/host/instruction_sets.c',
  'backend/host/integer_weights.c', 'backend/host/program.c',
  'backend/opencl/loader.c', 'backend/opencl/buffer.c', 'backend/opencl/device.c', 'backend/opencl/discover.c',
  'backend/opencl/extensions.c', 'backend/opencl/interop.c', 'backend/opencl/train_interop.c',
  'backend/opencl/views.c', 'backend/opencl/kernel.c',
  'backend/opencl/matrix_units.c', 'backend/opencl/programs.c', 'backend/opencl/properties.c',
  'backend/opencl/queue.c', 'backend/opencl/quirks.c', 'backend/opencl/status.c',
  'emit/body.c', 'emit/gather.c', 'emit/dense.c', 'emit/emit.c', 'emit/integer_dense.c', 'emit/language.c',
  'emit/library.c', 'emit/pointwise.c', 'emit/reduction.c', 'emit/source.c', 'emit/tables.c', 'emit/writer.c',
  'runtime/autotune.c', 'runtime/backend_timing.c', 'runtime/describe.c', 'runtime/dispatch.c',
  'runtime/host.c', 'runtime/index_check.c', 'runtime/typed_inputs.c',
  'runtime/net.c', 'runtime/parallel_copy.c', 'runtime/pipeline_list.c',
  'runtime/pinned_arrays.c', 'runtime/pipeline.c', 'runtime/prepare.c', 'runtime/probe.c',
  'runtime/run.c', 'runtime/transfer_staged.c', 'runtime/transfer_zero_copy.c',
  'runtime/tuning_cache.c', 'runtime/weights.c', 'runtime/workspace.c',
  'train/checkpoint.c', 'train/freezing.c', 'train/fused_schedule.c', 'train/fused_step.c',
  'train/fused_update.c', 'train/gather_plan.c', 'train/table_gradient.c',
  'train/evaluate.c', 'train/execute.c', 'train/fit.c', 'train/graphs.c', 'train/kernels.c',
  'train/loss.c', 'train/optimiser.c', 'train/step.c', 'train/tape.c', 'train/trainer.c',
  'train/weight_gradient.c', 'train/graph_setup.c', 'train/repacking.c', 'train/matrix_gradient.c',
  'train/matrix_probe.c', 'train/matrix_step.c', 'train/matrix_step_plan.c', 'train/matrix_step_source.c',
)

protobuf = dependency('libprotobuf-c', allow_fallback: is_wheel)
protoc = find_program('protoc-c', required: not is_wheel)
if protoc.found() and protobuf.type_name() != 'internal'
  schema_command = [
    protoc, '--c_out=@OUTDIR@', '--proto_path=' + meson.current_source_dir() / 'formats/onnx', '@PLAINNAME@',
  ]
else
  schema_command = [
    import('python').find_installation(), files('../tools/generate_protobuf.py'), '@INPUT@', '@OUTPUT1@', '@OUTPUT0@',
  ]
endif
onnx_schema = custom_target('onnx-schema',
  input: 'formats/onnx/schema.proto',
  output: ['schema.pb-c.c', 'schema.pb-c.h'],
  command: schema_command,
)

opencl = dependency('OpenCL', allow_fallback: is_wheel)
threads = on_windows ? [] : dependency('threads')
dynamic_loader = on_windows ? [] : cc.find_library('dl', required: false)
library_dependencies = [protobuf, dependency('jansson', allow_fallback: is_wheel), threads, dynamic_loader, math]
# These two are loaded at run time, so the library needs only their headers.
foreach library : [opencl, clblast]
  library_dependencies += library.partial_dependency(compile_args: true, includes: true)
endforeach
private_headers = include_directories('.', '..')
subdir('backend/host')

libclmlp = both_libraries('clmlp', base_sources, sources, kernel_sources, embedded_kernels, onnx_schema,
  c_args: [
    '-DCLMLP_BUILDING', '-DCLMLP_VERSION="@0@"'.format(meson.project_version()),
    registry_definition, instruction_set_definition,
  ],
  link_whole: host_kernel_libraries,
  include_directories: [public_headers, private_headers],
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: not is_wheel,
)

is_static = get_option('default_library') == 'static'
clmlp_dep = declare_dependency(
  link_with: is_static ? libclmlp.get_static_lib() : libclmlp.get_shared_lib(),
  include_directories: public_headers,
)
meson.override_dependency('clmlp', clmlp_dep)
# The Python package links statically, so that its files need no run-time search path.
static_clmlp_dep = declare_dependency(link_with: libclmlp.get_static_lib(), include_directories: public_headers)

# For the tests and tools that reach inside the library.
internals_dep = declare_dependency(
  sources: onnx_schema[1],
  link_with: libclmlp.get_static_lib(),
  include_directories: [public_headers, private_headers],
  dependencies: [library_dependencies, opencl, clblast],
)
