/* Wider layers on the matrix units. A work-group's warps divide a layer's outputs, and also its
 * inputs where there are too few outputs. While whole rows fit the registers and local memory, one
 * launch computes several layers. Otherwise each layer is a launch, in slices of its outputs. */
#include "kernels/gemm/layer.h"
#include "kernels/matrix/source.h"
#include "kernels/matrix/weights.h"

DECLARE_EMBEDDED_SOURCE(gemm_dense);

enum {
    COST_SCALE_PERCENT,
    MAX_LAYERS,
    WARP_COUNT,
    ROW_BLOCK_COUNT,
    PREFETCH_DEPTH,
    COLUMN_BLOCK_COUNT,
    COLUMN_WARP_COUNT,
    INPUT_PARTITION_COUNT
};

enum { MIN_PARTITION_WIDTH = 32 };

/* A value of 0 leaves the choice among the candidates to the cost model. The last three are for a
 * slice, and setting one rules out whole rows. */
static const clmlp_tuning_parameter parameters[] = {
    [COST_SCALE_PERCENT] = COST_SCALE_PERCENT_PARAMETER,
    [MAX_LAYERS] = {"max_layers", {{NULL, 16}}},
    [WARP_COUNT] = {"warp_count", {{NULL, 0}}, {4, 8}},
    [ROW_BLOCK_COUNT] = {"row_block_count", {{NULL, 0}}, {1, 2, 3, 4, 6}},
    [PREFETCH_DEPTH] = {"prefetch_depth", {{NULL, 0}}, {1, 2, 4}},
    [COLUMN_BLOCK_COUNT] = {"column_block_count", {{NULL, 0}}, {1, 2}},
    [COLUMN_WARP_COUNT] = {"column_warp_count", {{NULL, 0}}, {1, 2, 4, 8}},
    [INPUT_PARTITION_COUNT] = SPLIT_K_TUNING_PARAMETER,
};

static bool try_partition_counts(const clmlp_stage_request *request, clmlp_matrix_config config,
                                 clmlp_stage *stage)
{
    const clmlp_op *op = &request->model->ops[request->first_op];
    size_t tile_count =
        clmlp_divide_up(request->min_row_count, config.row_block_count * config.unit->block_rows) *
        clmlp_divide_up(op->width, config.slice_layout.column_block_count *
                                       config.slice_layout.column_warp_count * MATRIX_BLOCK_WIDTH);
    size_t max_count =
        clmlp_divide_up(clmlp_op_get_input_width(request->model, op), MIN_PARTITION_WIDTH);
    FOR_EACH_TUNING_CANDIDATE (partition_count, parameters, request->tuning,
                               INPUT_PARTITION_COUNT) {
        config.input_partition_count = clmlp_min(*partition_count, max_count);
        if (!clmlp_try_matrix_config(request, config, 1, clmlp_estimate_gemm_layer_cost, stage))
            return false;
        if (*partition_count >= max_count ||
            clmlp_occupies_all_cores(request, tile_count * *partition_count))
            break;
    }
    return true;
}

/* Tries whole rows, then each shape of slice. */
static bool try_column_layouts(const clmlp_stage_request *request, clmlp_matrix_config config,
                               clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    const clmlp_op *op = &request->model->ops[request->first_op];
    if (!tuning[COLUMN_BLOCK_COUNT] && !tuning[COLUMN_WARP_COUNT] &&
        !tuning[INPUT_PARTITION_COUNT] &&
        !clmlp_try_matrix_config(request, config, tuning[MAX_LAYERS],
                                 clmlp_estimate_gemm_layer_cost, stage))
        return false;
    FOR_EACH_TUNING_CANDIDATE (column_block_count, parameters, tuning, COLUMN_BLOCK_COUNT) {
        FOR_EACH_TUNING_CANDIDATE (column_warp_count, parameters, tuning, COLUMN_WARP_COUNT) {
            config.slice_layout = (clmlp_warp_layout){*column_block_count, *column_warp_count};
            bool slice_fits_layer = op->kind == OP_DENSE &&
                                    *column_warp_count <= config.warp_count &&
                                    *column_block_count * *column_warp_count * MATRIX_BLOCK_WIDTH <
                                        2 * clmlp_max(op->width, MATRIX_BLOCK_WIDTH);
            if (slice_fits_layer && !try_partition_counts(request, config, stage))
                return false;
        }
    }
    return true;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    clmlp_matrix_config config;
    if (!clmlp_init_matrix_config(request, &config, stage))
        return true;
    FOR_EACH_TUNING_CANDIDATE (warp_count, parameters, tuning, WARP_COUNT) {
        FOR_EACH_TUNING_CANDIDATE (row_block_count, parameters, tuning, ROW_BLOCK_COUNT) {
            FOR_EACH_TUNING_CANDIDATE (prefetch_depth, parameters, tuning, PREFETCH_DEPTH) {
                config.warp_count = config.warps_per_tile = *warp_count;
                config.row_block_count = *row_block_count;
                config.prefetch_depth = *prefetch_depth;
                if (!try_column_layouts(request, config, stage))
                    return false;
            }
        }
    }
    return true;
}

static clmlp_layer_tiling get_layer_tiling(const clmlp_matrix_writer *w, size_t dense_op_index)
{
    return clmlp_choose_layer_tiling(w->model, clmlp_get_matrix_config(w->stage),
                                     w->stage->first_op, dense_op_index);
}

static void write_dense_function(const clmlp_matrix_writer *w, size_t dense_op_index)
{
    clmlp_layer_tiling tiling = get_layer_tiling(w, dense_op_index);
    WRITE_DEFINITIONS(w->source, {"COLUMN_BLOCK_COUNT", tiling.output_layout.column_block_count},
                      {"COLUMN_WARP_COUNT", tiling.output_layout.column_warp_count},
                      {"SPLIT_K", tiling.split_k}, {"BLOCKS_PER_CHUNK", tiling.blocks_per_chunk},
                      {"PREFETCH_DEPTH", tiling.prefetch_depth},
                      {"INPUT_COLUMN_BLOCK_COUNT", tiling.input_layout.column_block_count},
                      {"INPUT_COLUMN_WARP_COUNT", tiling.input_layout.column_warp_count});
    WRITE(w, "%s", clmlp_cl_gemm_dense);
}

static void write_dense_arguments(const clmlp_matrix_writer *w, size_t dense_op_index)
{
    const clmlp_op *op = &w->model->ops[dense_op_index];
    size_t input = op->operands[0].index;
    if (input < w->stage->first_op)
        WRITE(w, "view%zu", clmlp_stage_find_binding(w->stage, input));
    else
        WRITE(w, "%s", clmlp_format_value_name(w, input).text);
    WRITE(w, ", weights + %zu, %s, local_operands, lane_exchange_buffer",
          clmlp_stage_find_constant(w->stage, dense_op_index, 1)->offset,
          clmlp_format_warp_first_column(w, op->width).text);
}

static void generate_source(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source)
{
    clmlp_write_matrix_kernel(&(clmlp_matrix_writer){source, model, stage, "", write_dense_function,
                                                     write_dense_arguments,
                                                     .streams_inputs = true});
}

const clmlp_kernel_family clmlp_gemm_family = {
    .name = "gemm",
    .route = CLMLP_ROUTE_FUSED,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = clmlp_supports_matrix_units,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = generate_source,
    .requires_probe = true,
    .analyze_model = clmlp_find_matrix_unit_layers,
};
