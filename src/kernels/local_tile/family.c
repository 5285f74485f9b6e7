/* Many rows on a GPU's FMA units. A tile's values stay in local memory, and each work-item
 * accumulates a register tile. */
#include "kernels/scratch/match.h"
#include "kernels/scratch/source.h"
#include "plan/cost.h"

DECLARE_EMBEDDED_SOURCE(local_tile_loads);

enum {
    COST_SCALE_PERCENT,
    WORK_GROUP_SIZE,
    SCRATCH_BYTES,
    MAX_LAYERS,
    LARGE_LAYER_BYTES,
    ROW_WORK_ITEM_COUNT,
    ROW_VECTOR_COUNT,
    TILE_WIDTH,
    UNROLL_COUNT
};

/* A value of 0 leaves the choice among the candidates to the cost model. Only NVIDIA has the
 * registers for two vectors of rows. */
static const clmlp_tuning_parameter parameters[] = {
    [COST_SCALE_PERCENT] = COST_SCALE_PERCENT_PARAMETER,
    [WORK_GROUP_SIZE] = {"work_group_size",
                         {{"nvidia", 128}, {"generic", 64}, {NULL, 256}},
                         {64, 128, 256},
                         PARAMETER_WORK_GROUP_SIZE},
    [SCRATCH_BYTES] = {"scratch_bytes", SCRATCH_BYTES_DEFAULTS, {0}, PARAMETER_LOCAL_BYTES},
    [MAX_LAYERS] = {"max_layers", {{NULL, 16}}},
    [LARGE_LAYER_BYTES] = {"large_layer_bytes", {{NULL, CLMLP_MIB}}},
    [ROW_WORK_ITEM_COUNT] = {"row_work_items", {{NULL, 0}}, {128, 64, 32, 16, 8, 4}},
    [ROW_VECTOR_COUNT] = {"row_vectors", {{"nvidia", 0}, {NULL, 1}}, {1, 2}},
    [TILE_WIDTH] = {"tile_width", {{NULL, 8}}, {4, 8, 12, 16}},
    [UNROLL_COUNT] = {"unroll_count", {{"nvidia", 4}, {"generic", 1}, {NULL, 2}}, {1, 2, 4}},
};

static bool supports_profile(const clmlp_profile *profile)
{
    return profile->is_gpu;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    if (request->route == CLMLP_ROUTE_MATVEC)
        return true;
    clmlp_scratch_options options = {.work_group_size = tuning[WORK_GROUP_SIZE],
                                     .scratch_bytes = tuning[SCRATCH_BYTES],
                                     .max_tile_width = tuning[TILE_WIDTH],
                                     .unroll_count = tuning[UNROLL_COUNT],
                                     .max_layer_count = tuning[MAX_LAYERS],
                                     .max_fused_layer_bytes = tuning[LARGE_LAYER_BYTES]};
    FOR_EACH_TUNING_CANDIDATE (row_work_item_count, parameters, tuning, ROW_WORK_ITEM_COUNT) {
        FOR_EACH_TUNING_CANDIDATE (row_vector_count, parameters, tuning, ROW_VECTOR_COUNT) {
            clmlp_stage candidate = clmlp_stage_make_empty_candidate(stage);
            clmlp_configure_rows_in_lanes(
                request, (clmlp_tile_shape){*row_work_item_count, *row_vector_count}, &options);
            if (!clmlp_match_fused_stage(request, &options, false, &candidate)) {
                clmlp_stage_destroy(&candidate);
                return false;
            }
            clmlp_update_best_stage(request, stage, &candidate);
        }
    }
    return true;
}

static void generate_source(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source)
{
    clmlp_write_scratch_kernel(
        (clmlp_scratch_writer){source, model, stage, clmlp_cl_local_tile_loads});
}

const clmlp_kernel_family clmlp_local_tile_family = {
    .name = "local_tile",
    .route = CLMLP_ROUTE_FUSED,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = generate_source,
};
