/* Few rows on a GPU. A work-group takes one row, with columns in lanes, and divides each sum among
 * its work-items. It also computes whatever is too wide for a tile of rows. */
#include "kernels/common/layer.h"
#include "kernels/scratch/match.h"
#include "kernels/scratch/source.h"

DECLARE_EMBEDDED_SOURCE(gemv_gemv);

enum { MAX_VECTORS_PER_PANEL = 32, BLOCK_K = 2048 };

enum {
    COST_SCALE_PERCENT,
    WORK_GROUP_SIZE,
    SCRATCH_BYTES,
    MAX_LAYERS,
    SLICED_LAYER_BYTES,
    SLICED_PANEL_VECTORS,
    UNROLL_COUNT
};

static const clmlp_tuning_parameter parameters[] = {
    [COST_SCALE_PERCENT] = COST_SCALE_PERCENT_PARAMETER,
    [WORK_GROUP_SIZE] = {"work_group_size",
                         {{"generic", 64}, {NULL, 256}},
                         {64, 128, 256},
                         PARAMETER_WORK_GROUP_SIZE},
    [SCRATCH_BYTES] = {"scratch_bytes", SCRATCH_BYTES_DEFAULTS, {0}, PARAMETER_LOCAL_BYTES},
    [MAX_LAYERS] = {"max_layers", {{NULL, 16}}},
    [SLICED_LAYER_BYTES] = {"sliced_layer_bytes",
                            {{NULL, 256 * CLMLP_KIB}},
                            {64 * CLMLP_KIB, 256 * CLMLP_KIB, CLMLP_MIB, 4 * CLMLP_MIB}},
    [SLICED_PANEL_VECTORS] = {"sliced_panel_vectors", {{NULL, 8}}, {4, 8, 12}},
    [UNROLL_COUNT] = {"unroll_count", {{"nvidia", 2}, {NULL, 1}}, {1, 2, 4}},
};

static bool supports_profile(const clmlp_profile *profile)
{
    return profile->is_gpu;
}

static void configure_dense(const clmlp_stage_request *request, const clmlp_stage *stage,
                            clmlp_kernel_step *step)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    step->tile_width = clmlp_choose_tile_width(request->model->ops[step->first_op].width,
                                               c->lane_count, c->options.max_tile_width, 1);
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    bool route_allows_gemv =
        request->route == CLMLP_ROUTE_MATVEC || request->route == CLMLP_ROUTE_AUTO;
    size_t lane_count =
        request->profile->vector_bytes / clmlp_get_type_size(request->model->precision);
    size_t work_group_size = tuning[WORK_GROUP_SIZE];
    size_t max_panel_vectors = clmlp_divide_up(work_group_size, MIN_INTERLEAVED_SPLIT_K);
    clmlp_scratch_options options = {
        .max_tile_rows = 1,
        .work_group_size = work_group_size,
        .scratch_bytes = tuning[SCRATCH_BYTES],
        .max_tile_width = lane_count * clmlp_min(MAX_VECTORS_PER_PANEL, max_panel_vectors),
        .unroll_count = tuning[UNROLL_COUNT],
        .block_k = BLOCK_K,
        .max_layer_count = route_allows_gemv ? tuning[MAX_LAYERS] : 0,
        .max_fused_layer_bytes = tuning[SLICED_LAYER_BYTES],
        .weight_type = request->model->precision,
        .configure_dense = configure_dense};
    clmlp_scratch_options sliced_options = options;
    sliced_options.max_tile_width =
        lane_count * clmlp_min(tuning[SLICED_PANEL_VECTORS], max_panel_vectors);
    sliced_options.weight_type = clmlp_get_stored_weight_type(request);
    stage->priority = route_allows_gemv ? PRIORITY_DEFAULT : PRIORITY_FALLBACK;
    return clmlp_match_columns_in_lanes_stage(request, &options, &sliced_options, 0, stage);
}

static size_t write_dense(const clmlp_scratch_writer *w, const clmlp_kernel_step *step)
{
    clmlp_write_dense_step(w, step, ", scratch");
    return 1;
}

static void generate_source(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source)
{
    clmlp_write_scratch_kernel(
        (clmlp_scratch_writer){source, model, stage, clmlp_cl_gemv_gemv, write_dense});
}

const clmlp_kernel_family clmlp_gemv_family = {
    .name = "gemv",
    .route = CLMLP_ROUTE_MATVEC,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = generate_source,
};
