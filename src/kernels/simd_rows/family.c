/* Many rows on a CPU, with one row in each vector lane, so that any width runs without padding. */
#include "kernels/scratch/match.h"
#include "kernels/scratch/source.h"

DECLARE_EMBEDDED_SOURCE(simd_rows_transpose);

/* Outputs in one slice of a large layer. */
enum { SLICE_WIDTH = 192 };

enum {
    SCRATCH_BYTES,
    MAX_LAYERS,
    LARGE_LAYER_BYTES,
    ROW_VECTOR_COUNT,
    TILE_WIDTH,
    SLICED_STAGE_ROW_VECTOR_COUNT,
    BLOCK_K,
    UNROLL_COUNT
};

/* The accumulators fill all but a few of the vector registers. */
static const clmlp_tuning_parameter parameters[] = {
    [SCRATCH_BYTES] = {"scratch_bytes", {{NULL, 256 * CLMLP_KIB}}},
    [MAX_LAYERS] = {"max_layers", {{NULL, 16}}},
    [LARGE_LAYER_BYTES] = {"large_layer_bytes",
                           {{NULL, 2 * CLMLP_MIB}},
                           {256 * CLMLP_KIB, CLMLP_MIB, 8 * CLMLP_MIB}},
    [ROW_VECTOR_COUNT] = {"row_vectors", {{NULL, 2}}, {1, 2, 4}},
    [TILE_WIDTH] = {"tile_width", {{"cpu-avx512", 13}, {NULL, 6}}, {4, 6, 8, 12, 16}},
    [SLICED_STAGE_ROW_VECTOR_COUNT] = {"sliced_row_vectors", {{NULL, 2}}, {1, 2, 4}},
    [BLOCK_K] = {"block_k", {{NULL, 256}}, {16, 32, 128, 256, 512}},
    [UNROLL_COUNT] = {"unroll_count", {{NULL, 2}}, {1, 2, 4}},
};

static bool supports_profile(const clmlp_profile *profile)
{
    return !profile->is_gpu;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    clmlp_scratch_options options = {.work_group_size = 1,
                                     .scratch_bytes = tuning[SCRATCH_BYTES],
                                     .max_tile_width = tuning[TILE_WIDTH],
                                     .unroll_count = tuning[UNROLL_COUNT],
                                     .block_k = tuning[BLOCK_K],
                                     .max_layer_count = tuning[MAX_LAYERS],
                                     .max_fused_layer_bytes = tuning[LARGE_LAYER_BYTES]};
    clmlp_configure_rows_in_lanes(request, (clmlp_tile_shape){1, tuning[ROW_VECTOR_COUNT]},
                                  &options);
    if (!request->first_output_column && !clmlp_match_fused_stage(request, &options, false, stage))
        return false;
    options.shape.row_vector_count = tuning[SLICED_STAGE_ROW_VECTOR_COUNT];
    return stage->end_op || request->model->ops[request->first_op].kind != OP_DENSE ||
           clmlp_match_sliced_stage(request, &options, 0, SLICE_WIDTH / tuning[TILE_WIDTH], stage);
}

static void generate_source(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source)
{
    clmlp_write_scratch_kernel(
        (clmlp_scratch_writer){source, model, stage, clmlp_cl_simd_rows_transpose});
}

const clmlp_kernel_family clmlp_simd_rows_family = {
    .name = "simd_rows",
    .route = CLMLP_ROUTE_FUSED,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = generate_source,
};
