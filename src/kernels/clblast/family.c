/* A dense layer as a GEMM by CLBlast, followed by a kernel for the bias and any other operations
 * up to the next layer. */
#include "kernels/clblast/gemm.h"
#include "kernels/clblast/library.h"
#include "kernels/scratch/match.h"
#include "kernels/scratch/source.h"
#include "plan/cost.h"

#include <math.h>

enum { CPU_TILE_ROWS = 96, MIN_TILES_PER_CORE = 4 };

/* CLBlast's GEMM for the cost model, fitted to timings on an H100. It pads and transposes its
 * operands in launches of their own. */
enum { GEMM_TILE_SIZE = 64, GEMM_LAUNCH_COUNT = 3, GEMM_MEMORY_PASS_COUNT = 3 };
#define GEMM_EFFICIENCY 0.5
#define STALL_CYCLES_PER_INPUT 90

enum { COST_SCALE_PERCENT, ROW_THRESHOLD, LARGE_LAYER_BYTES, WORK_GROUP_SIZE, SCRATCH_BYTES };

/* On the automatic route, CLBlast is a candidate for large layers when there are more rows than
 * the threshold.
 */
static const clmlp_tuning_parameter parameters[] = {
    [COST_SCALE_PERCENT] = COST_SCALE_PERCENT_PARAMETER,
    [ROW_THRESHOLD] = {"row_threshold",
                       {{"gpu", 256}, {NULL, SIZE_MAX}},
                       {0},
                       PARAMETER_ROW_THRESHOLD},
    [LARGE_LAYER_BYTES] = {"large_layer_bytes",
                           {{"gpu", CLMLP_MIB}, {NULL, 2 * CLMLP_MIB}},
                           {256 * CLMLP_KIB, CLMLP_MIB, 8 * CLMLP_MIB}},
    [WORK_GROUP_SIZE] = {"work_group_size",
                         {{"cpu", 1}, {"generic", 64}, {NULL, 256}},
                         {0},
                         PARAMETER_WORK_GROUP_SIZE},
    [SCRATCH_BYTES] = {"scratch_bytes", SCRATCH_BYTES_DEFAULTS, {0}, PARAMETER_LOCAL_BYTES},
};

static bool supports_profile(const clmlp_profile *profile)
{
    (void)profile;
    return true;
}

/* One panel holds all columns, which is a row-major matrix at the start of the buffer. At any
 * other offset, CLBlast would copy it for each large GEMM. */
static void configure_dense(const clmlp_stage_request *request, const clmlp_stage *stage,
                            clmlp_kernel_step *step)
{
    (void)stage;
    step->kind = STEP_GEMM_EPILOGUE;
    step->tile_width =
        clmlp_round_up(request->model->ops[step->first_op].width, CLMLP_CONSTANT_ALIGNMENT);
}

static size_t count_gemm_tiles(const clmlp_op *op, size_t row_count)
{
    return clmlp_divide_up(row_count, GEMM_TILE_SIZE) * clmlp_divide_up(op->width, GEMM_TILE_SIZE);
}

/* With enough tiles to fill a GPU, CLBlast's tuning for that device counts for more than the cost
 * model. Only matrix units are then faster. */
static bool is_clblast_preferred(const clmlp_stage_request *request)
{
    const clmlp_profile *profile = request->profile;
    bool has_matrix_units =
        profile->matrix_unit != MATRIX_UNIT_NONE && request->model->precision == CLMLP_FLOAT32;
    return request->route == CLMLP_ROUTE_CLBLAST || !profile->is_gpu ||
           (!has_matrix_units &&
            count_gemm_tiles(&request->model->ops[request->first_op], request->min_row_count) >=
                MIN_TILES_PER_CORE * profile->rates.core_count);
}

static double estimate_gemm_cycles(const clmlp_stage_request *request, const clmlp_stage *stage,
                                   size_t row_count)
{
    const clmlp_op *op = &request->model->ops[stage->first_op];
    const clmlp_gpu_rates *rates = &request->profile->rates;
    double core_count = (double)rates->core_count;
    double input_width = (double)clmlp_op_get_input_width(request->model, op);
    double tile_count = (double)count_gemm_tiles(op, row_count);
    double cycles_per_input = ceil(tile_count / core_count) * GEMM_TILE_SIZE * GEMM_TILE_SIZE /
                              (GEMM_EFFICIENCY * clmlp_get_fmas_per_cycle(request));
    double element_count =
        (double)row_count * (input_width + (double)op->width) + input_width * (double)op->width;
    return (double)(GEMM_LAUNCH_COUNT * rates->launch_overhead_cycles) +
           input_width * hypot(cycles_per_input, STALL_CYCLES_PER_INPUT) +
           GEMM_MEMORY_PASS_COUNT * element_count *
               (double)clmlp_get_type_size(request->model->precision) / core_count /
               (double)rates->memory_bytes_per_cycle;
}

static bool plan_longest_stage(const clmlp_stage_request *request, clmlp_stage *stage)
{
    const size_t *tuning = request->tuning;
    const clmlp_model *model = request->model;
    const clmlp_op *op = &model->ops[request->first_op];
    if (op->kind != OP_DENSE)
        return true;
    size_t bytes = clmlp_op_count_weight_bytes(model, op);
    bool is_large = request->row_count > tuning[ROW_THRESHOLD] && bytes > tuning[LARGE_LAYER_BYTES];
    /* Extra build options could relax the arithmetic, or make CLBlast print a build log. */
    bool is_candidate = request->route == CLMLP_ROUTE_AUTO && is_large &&
                        !clmlp_clblast_has_build_options() && clmlp_load_clblast(NULL) == CLMLP_OK;
    if (request->route != CLMLP_ROUTE_CLBLAST && !is_candidate)
        return true;
    clmlp_scratch_options options = {.max_tile_rows = request->profile->is_gpu ? 1 : CPU_TILE_ROWS,
                                     .work_group_size = tuning[WORK_GROUP_SIZE],
                                     .scratch_bytes = tuning[SCRATCH_BYTES],
                                     .max_layer_count = 1,
                                     .max_fused_layer_bytes = SIZE_MAX,
                                     .weight_type = model->precision,
                                     .configure_dense = configure_dense};
    if (is_clblast_preferred(request))
        stage->priority = PRIORITY_PREFERRED;
    return clmlp_match_fused_stage(request, &options, true, stage);
}

static void generate_source(const clmlp_model *model, const clmlp_stage *stage,
                            clmlp_string_builder *source)
{
    clmlp_write_scratch_kernel((clmlp_scratch_writer){source, model, stage, ""});
}

const clmlp_kernel_family clmlp_clblast_family = {
    .name = "clblast",
    .route = CLMLP_ROUTE_CLBLAST,
    .tuning_parameters = parameters,
    .tuning_parameter_count = CLMLP_ARRAY_LENGTH(parameters),
    .supports_profile = supports_profile,
    .plan_longest_stage = plan_longest_stage,
    .generate_source = generate_source,
    .load_library = clmlp_load_clblast,
    .enqueue_prologue = clmlp_enqueue_checked_gemm,
    .estimate_prologue_cycles = estimate_gemm_cycles,
    .prepare_prologue = clmlp_prepare_checked_gemm,
    .destroy_state = clmlp_destroy_gemm_state,
};
