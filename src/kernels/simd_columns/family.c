/* A CPU with adjacent columns in the vector lanes: for few rows, and for many rows of a network
 * that gains from skipping zeros. It also computes whatever is too wide for a tile of rows. */
#include "kernels/common/layer.h"
#include "kernels/scratch/match.h"
#include "kernels/simd_columns/selection.h"
#include "kernels/simd_columns/source.h"

enum { MAX_VECTORS_PER_PANEL = 8 };

enum {
    MAX_SMALL_BATCH_ROWS,
    SPARSE_COST_PERCENT,
    SCRATCH_BYTES,
    MAX_LAYERS,
    LARGE_LAYER_BYTES,
    SLICED_LAYER_BYTES,
    ACCUMULATOR_COUNT,
    BLOCK_K,
    TILE_ROWS,
    SLICED_PANEL_VECTORS,
    SPARSE_PANEL_BYTES,
    MAX_WIDE_PANEL_ROWS
};

/* Layers are sliced above large_layer_bytes for many rows, and above sliced_layer_bytes for few. */
static const clmlp_tuning_parameter parameters[] = {
    [MAX_SMALL_BATCH_ROWS] = {"max_rows", {{NULL, 8}}, {512}, PARAMETER_ROW_THRESHOLD},
    [SPARSE_COST_PERCENT] = {"sparse_cost_percent", {{NULL, 65}}, {1, 1000}},
    [SCRATCH_BYTES] = {"scratch_bytes", SCRATCH_BYTES_DEFAULTS},
    [MAX_LAYERS] = {"max_layers", {{NULL, 16}}},
    [LARGE_LAYER_BYTES] = {"large_layer_bytes",
                           {{NULL, 2 * CLMLP_MIB}},
                           {256 * CLMLP_KIB, CLMLP_MIB, 8 * CLMLP_MIB}},
    [SLICED_LAYER_BYTES] = {"sliced_layer_bytes",
                            {{NULL, CLMLP_MIB}},
                            {64 * CLMLP_KIB, 256 * CLMLP_KIB, CLMLP_MIB, 4 * CLMLP_MIB}},
    [ACCUMULATOR_COUNT] = {"accumulator_count", {{"cpu-avx512", 24}, {NULL, 12}}},
    [BLOCK_K] = {"block_k", {{NULL, 256}}, {16, 32, 128, 256, 512}},
    [TILE_ROWS] = {"tile_rows", {{NULL, 96}}, {24, 48, 96, 192}},
    [SLICED_PANEL_VECTORS] = {"sliced_panel_vectors", {{NULL, 8}}, {4, 8, 12}},
    [SPARSE_PANEL_BYTES] = {"sparse_panel_bytes",
                            {{NULL, 8 * CLMLP_KIB}},
                            {2 * CLMLP_KIB, 8 * CLMLP_KIB, 32 * CLMLP_KIB}},
    [MAX_WIDE_PANEL_ROWS] = {"max_wide_panel_rows", {{NULL, 8}}, {64}, PARAMETER_ROW_THRESHOLD},
};

static bool supports_profile(const clmlp_profile *profile)
{
    return !profile->is_gpu;
}

static void adapt_tuning(const clmlp_model *model, const clmlp_profile *profile, size_t *tuning)
{
    tuning[MAX_SMALL_BATCH_ROWS] = clmlp_choose_simd_columns_row_limit(
        model, profile, tuning[SPARSE_COST_PERCENT], tuning[LARGE_LAYER_BYTES],
        tuning[MAX_SMALL_BATCH_ROWS]);
}

static void *analyze_model(const clmlp_model *model, const clmlp_profile *profile,
                           const size_t *tuning)
{
    return clmlp_analyze_sparsity(model, profile, tuning[SPARSE_COST_PERCENT]);
}

static bool is_small_batch(const clmlp_stage_request *request)
{
    return request->route == CLMLP_ROUTE_MATVEC ||
           (request->route == CLMLP_ROUTE_AUTO &&
            request->row_count <= request->tuning[MAX_SMALL_BATCH_ROWS]);
}

static bool is_sparse_large_batch(const clmlp_stage_request *request)
{
    const clmlp_sparsity_analysis *analysis = request->model_analysis;
    return analysis->prefers_columns_in_lanes && request->route != CLMLP_ROUTE_CLBLAST &&
           !is_small_batch(request);
}

/* Returns whole strips, in panels that divide evenly among the compute units. */
static size_t choose_streamed_sparse_tile_width(const clmlp_stage_request *request,
                                                const clmlp_scratch_options *options,
                                                size_t output_width)
{
    size_t row_bytes = output_width * clmlp_get_type_size(options->weight_type);
    size_t panel_count =
        clmlp_round_up(clmlp_divide_up(row_bytes, request->tuning[SPARSE_PANEL_BYTES]),
                       request->profile->caps.compute_unit_count);
    return clmlp_round_up(clmlp_divide_up(output_width, panel_count), options->max_tile_width);
}

/* For a layer in which three rows or more share each weight that is loaded. */
static size_t choose_non_sparse_tile_width(const clmlp_scratch_config *c, size_t output_width,
                                           bool is_large_batch, bool has_narrow_panels)
{
    size_t lane_count = c->lane_count;
    /* A narrow panel fits three rows' accumulators whole, so its lines are read from memory in
     * order. */
    size_t max_width = has_narrow_panels ? clmlp_min(c->options.max_tile_width,
                                                     c->options.accumulator_count / 3 * lane_count)
                                         : c->options.max_tile_width;
    size_t best_width = lane_count;
    size_t best_cost = SIZE_MAX;
    for (size_t width = lane_count; width <= max_width; width += lane_count) {
        /* Panels stay wide for the sake of a single row. Several rows take them in halves. */
        if (3 * width > c->options.accumulator_count * lane_count && width / lane_count % 2)
            continue;
        /* Many rows always have enough accumulators, so padding counts for more. */
        size_t cost = is_large_batch
                          ? clmlp_divide_up(output_width, width) * (4 * width + lane_count)
                          : clmlp_estimate_tile_cost(output_width, width, lane_count, 1);
        if (cost <= best_cost) {
            best_width = width;
            best_cost = cost;
        }
    }
    return best_width;
}

static void configure_dense(const clmlp_stage_request *request, const clmlp_stage *stage,
                            clmlp_kernel_step *step)
{
    const clmlp_sparsity_analysis *analysis = request->model_analysis;
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    const clmlp_op *op = &request->model->ops[step->first_op];
    size_t input_width = clmlp_op_get_input_width(request->model, op);
    bool is_large_batch = is_sparse_large_batch(request);
    bool has_narrow_panels = step->kind == STEP_STREAMED_DENSE && !is_large_batch &&
                             request->row_count > request->tuning[MAX_WIDE_PANEL_ROWS];
    step->is_sparse = analysis->is_sparse[step->first_op];
    if (!step->is_sparse)
        step->tile_width =
            choose_non_sparse_tile_width(c, op->width, is_large_batch, has_narrow_panels);
    else if (step->kind == STEP_STREAMED_DENSE && !is_large_batch)
        step->tile_width = choose_streamed_sparse_tile_width(request, &c->options, op->width);
    else
        step->tile_width =
            clmlp_choose_tile_width(op->width, c->lane_count, c->options.max_tile_width, 1);
    if (step->kind == STEP_STREAMED_DENSE)
        return;

    /* Reading the rows from their buffer overlaps the memory accesses with the product. */
    if (!step->is_sparse && 2 * op->width > c->lane_count &&
        op->operands[0].index < stage->first_op)
        step->kind = STEP_DENSE_FROM_BUFFER;
    while (2 * step->lanes_per_output * op->width <= c->lane_count &&
           input_width % (2 * step->lanes_per_output) == 0)
        step->lanes_per_output *= 2;
    step->may_overwrite_input =
        step->is_sparse && input_width <= NONZERO_MASK_BITS && op->width <= step->tile_width;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    size_t vector_bytes = request->profile->vector_bytes;
    size_t lane_count = vector_bytes / clmlp_get_type_size(request->model->precision);
    bool is_large_batch = is_sparse_large_batch(request);
    bool is_preferred = is_large_batch || is_small_batch(request);
    clmlp_scratch_options options = {
        .max_tile_rows = tuning[TILE_ROWS],
        .work_group_size = 1,
        .scratch_bytes = tuning[SCRATCH_BYTES],
        .max_tile_width = lane_count * MAX_VECTORS_PER_PANEL,
        .unroll_count = 1,
        .block_k = tuning[BLOCK_K],
        .accumulator_count = tuning[ACCUMULATOR_COUNT],
        .max_layer_count = is_preferred ? tuning[MAX_LAYERS] : 0,
        .max_fused_layer_bytes = tuning[is_large_batch ? LARGE_LAYER_BYTES : SLICED_LAYER_BYTES],
        .weight_type = request->model->precision,
        .configure_dense = configure_dense};
    clmlp_scratch_options sliced_options = options;
    sliced_options.max_tile_width = lane_count * tuning[SLICED_PANEL_VECTORS];
    if (!is_large_batch)
        sliced_options.weight_type = clmlp_get_stored_weight_type(request);
    stage->priority = is_preferred ? PRIORITY_PREFERRED : PRIORITY_FALLBACK;
    stage->route = is_large_batch ? CLMLP_ROUTE_FUSED : CLMLP_ROUTE_MATVEC;
    if (!clmlp_match_columns_in_lanes_stage(request, &options, &sliced_options,
                                            2 * sliced_options.max_tile_width, stage))
        return false;

    /* Narrow rows gain more from staying in the L1 cache than the weights do from reuse. */
    if (is_large_batch && !stage->column_count && stage->tile_rows > 2 &&
        clmlp_count_scratch_vectors(stage) / 2 * vector_bytes <= WEIGHT_BLOCK_BYTES) {
        stage->tile_rows /= 2;
        stage->global_scratch_bytes = clmlp_count_scratch_vectors(stage) * vector_bytes;
    }
    return true;
}

const clmlp_kernel_family clmlp_simd_columns_family = {
    .name = "simd_columns",
    .route = CLMLP_ROUTE_MATVEC,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = clmlp_generate_simd_columns_source,
    .adapt_tuning = adapt_tuning,
    .analyze_model = analyze_model,
};
