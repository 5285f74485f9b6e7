/* With default options, the graph passes at most double the error of the original graph in float32.
 */
#include "conditioning.h"

#include "passes/passes.h"

#include <float.h>

enum { ROW_COUNT = 128, MAX_WIDTH = 64 };

static double draw_log_uniform(uint64_t *seed, double min, double max)
{
    return min * pow(max / min, (clmlp_draw_signed_uniform(seed) + 1) / 2);
}

typedef struct column_range {
    double mean;
    double max_deviation;
} column_range;

static column_range get_column_range(input_distribution distribution, uint64_t seed, size_t column)
{
    uint64_t column_seed = clmlp_derive_seed(seed, column + 1);
    seed = clmlp_derive_seed(seed, 0);
    if (distribution == INPUTS_LARGE_OFFSETS)
        return (column_range){draw_log_uniform(&column_seed, 10, 1e6), 1};
    if (distribution == INPUTS_NEARLY_EQUAL_COLUMNS || distribution == INPUTS_NEARLY_EQUAL_INTEGERS)
        return (column_range){draw_log_uniform(&seed, 10, 1e6),
                              distribution == INPUTS_NEARLY_EQUAL_COLUMNS ? 1 : 8};
    if (distribution == INPUTS_WIDE_RANGE)
        return (column_range){0, draw_log_uniform(&column_seed, 1e-10, 1e10)};
    if (distribution == INPUTS_NEAR_OVERFLOW) {
        double mean = draw_log_uniform(&seed, 1e30, 1e35);
        return (column_range){mean, mean / 1000};
    }
    return (column_range){0, column ? 1 : 1e6};
}

void fill_badly_conditioned_rows(batch *b, input_distribution distribution, uint64_t seed)
{
    uint64_t row_seed = seed;
    for (size_t input_index = 0; input_index < b->info.inputs; input_index++) {
        size_t width = clmlp_model_input(b->model, input_index)->width;
        for (size_t i = 0; i < b->row_count * width; i++) {
            column_range range = get_column_range(distribution, seed, i % width);
            double x = range.mean + range.max_deviation * clmlp_draw_signed_uniform(&row_seed);
            if (distribution == INPUTS_CANCELLING_OUTLIERS && i % width == 1)
                x = -clmlp_element_get(b->type, b->inputs[input_index], i - 1);
            clmlp_element_set(b->type, b->inputs[input_index], i,
                              distribution == INPUTS_NEARLY_EQUAL_INTEGERS ? rint(x) : x);
        }
    }
}

/* ---- Evaluation in float32 ---- */

/* Flags for the evaluation of a dense layer. */
enum { SUM_FORWARD_UNFUSED = 0, SUM_FUSED = 1, SUM_REVERSED = 2, SUM_MODE_COUNT = 4 };

static float evaluate_dense_column(const clmlp_model *model, const clmlp_op *op, const float *x,
                                   size_t column, unsigned summation_mode)
{
    const clmlp_tensor *weights = model->parameters[op->operands[1].index].tensor;
    size_t input_width = clmlp_op_get_input_width(model, op);
    float bias = op->operand_count > 2
                     ? (float)clmlp_get_constant_element(model, op->operands[2], column)
                     : 0;
    float sum = 0;
    for (size_t term_number = 0; term_number < input_width; term_number++) {
        size_t i = summation_mode & SUM_REVERSED ? input_width - 1 - term_number : term_number;
        double product =
            x[i] * clmlp_tensor_get(weights, op->input_major ? i * op->width + column
                                                             : column * input_width + i);
        sum = (float)(sum + (summation_mode & SUM_FUSED ? product : (float)product));
    }
    return sum + bias;
}

static float evaluate_map_column(const clmlp_model *model, const clmlp_op *op, float *const *values,
                                 size_t column)
{
    double x[CLMLP_MAX_ARITY] = {0};
    for (size_t k = 0; k < op->operand_count; k++) {
        clmlp_operand operand = op->operands[k];
        x[k] = clmlp_is_op_result(operand)
                   ? values[operand.index][column % model->ops[operand.index].width]
                   : (float)clmlp_get_constant_element(model, operand, column);
    }
    return (float)(op->function == FN_AFFINE ? (float)(x[0] * x[1]) + x[2]
                                             : clmlp_evaluate_function(op->function, x));
}

static float evaluate_reduction_group(const clmlp_op *op, const float *x, size_t count)
{
    /* Like the kernels, the norms scale their terms, so that no square overflows or underflows. */
    bool is_norm =
        op->kind == OP_REDUCE && (op->reduction == REDUCE_L2_NORM || op->reduction == REDUCE_RMS);
    float scale = FLT_MIN;
    size_t max_index = 0;
    for (size_t i = 0; i < count; i++) {
        scale = fmaxf(scale, ldexpf(1, ilogbf(x[i])));
        max_index = x[i] > x[max_index] ? i : max_index;
    }
    if (op->kind == OP_ARGMAX || op->reduction == REDUCE_MAX)
        return op->kind == OP_ARGMAX ? (float)max_index : x[max_index];
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += is_norm ? (float)pow(x[i] / scale, 2) : x[i];
    sum /= op->reduction == REDUCE_MEAN || op->reduction == REDUCE_RMS ? (float)count : 1;
    return is_norm ? sqrtf(sum) * scale : sum;
}

static float evaluate_column(const clmlp_model *model, const clmlp_op *op, float *const *values,
                             size_t column, unsigned summation_mode)
{
    if (op->kind == OP_MAP)
        return evaluate_map_column(model, op, values, column);
    const clmlp_operand *operand = op->operands;
    if (op->kind == OP_DENSE)
        return evaluate_dense_column(model, op, values[operand->index], column, summation_mode);
    if (op->kind == OP_GATHER) {
        for (column = op->columns[column]; column >= model->ops[operand->index].width; operand++)
            column -= model->ops[operand->index].width;
        return values[operand->index][column];
    }
    size_t group_size = clmlp_op_get_input_width(model, op) / op->width;
    return evaluate_reduction_group(op, values[operand->index] + column * group_size, group_size);
}

/* Evaluates `model` on the float32 inputs of `b`, and writes `outputs`. */
static void evaluate_in_float32(const clmlp_model *model, const batch *b, void *const *outputs,
                                unsigned summation_mode)
{
    clmlp_memory_pool pool = {0};
    float **values = clmlp_memory_pool_allocate(&pool, model->op_count, sizeof *values);
    for (size_t i = 0; i < model->op_count; i++)
        values[i] = clmlp_memory_pool_allocate(&pool, model->ops[i].width, sizeof(float));
    for (size_t row = 0; row < b->row_count; row++) {
        for (size_t i = 0; i < model->input_count; i++)
            values[model->inputs[i].op_index] =
                (float *)b->inputs[i] + row * model->inputs[i].port.width;
        for (size_t i = 0; i < model->op_count; i++)
            for (size_t column = 0; model->ops[i].kind != OP_INPUT && column < model->ops[i].width;
                 column++)
                values[i][column] =
                    evaluate_column(model, &model->ops[i], values, column, summation_mode);
        for (size_t i = 0; i < model->output_count; i++) {
            size_t width = model->outputs[i].port.width;
            if (!model->outputs[i].port.constant)
                memcpy((float *)outputs[i] + row * width, values[model->outputs[i].op_index],
                       width * sizeof(float));
        }
    }
    clmlp_memory_pool_free(&pool);
}

static double measure_column_error_ratio(const batch *b, const batch *baseline,
                                         const batch *reference, size_t output_index, size_t column)
{
    double error = 0;
    double baseline_error = DBL_MIN;
    for (size_t row = 0; row < b->row_count; row++) {
        double actual = batch_get_output(b, output_index, row, column);
        double baseline_value = batch_get_output(baseline, output_index, row, column);
        double expected = batch_get_output(reference, output_index, row, column);
        if (!isfinite(baseline_value) || !isfinite((float)expected))
            continue;
        if (!isfinite(actual))
            return INFINITY;
        error += pow(actual - expected, 2);
        baseline_error += pow(
            fmax(fabs(baseline_value - expected), fmax(fabs(expected) * FLT_EPSILON / 4, FLT_MIN)),
            2);
    }
    return sqrt(error / baseline_error);
}

static double measure_error_ratio_to_summation_modes(const batch *b, unsigned mode_count)
{
    batch baselines[SUM_MODE_COUNT];
    batch reference;
    ASSERT_OK(batch_create(b->model, CLMLP_FLOAT64, b->row_count, &reference, &err));
    ASSERT_OK(batch_evaluate_reference(b, &reference, &err));
    for (unsigned summation_mode = 0; summation_mode < mode_count; summation_mode++) {
        ASSERT_OK(
            batch_create(b->model, CLMLP_FLOAT32, b->row_count, &baselines[summation_mode], &err));
        evaluate_in_float32(b->model, b, baselines[summation_mode].outputs, summation_mode);
    }
    double max_ratio = 0;
    for (size_t i = 0; i < b->info.outputs; i++) {
        for (size_t column = 0; column < clmlp_model_output(b->model, i)->width; column++) {
            double ratio = INFINITY;
            for (unsigned summation_mode = 0; summation_mode < mode_count; summation_mode++)
                ratio = fmin(ratio, measure_column_error_ratio(b, &baselines[summation_mode],
                                                               &reference, i, column));
            max_ratio = fmax(max_ratio, ratio);
        }
    }
    for (unsigned summation_mode = 0; summation_mode < mode_count; summation_mode++)
        batch_destroy(&baselines[summation_mode]);
    batch_destroy(&reference);
    return max_ratio;
}

double measure_error_ratio_to_float32_baseline(const batch *b)
{
    return measure_error_ratio_to_summation_modes(b, 1);
}

double measure_error_ratio_to_worst_summation_order(const batch *b)
{
    return measure_error_ratio_to_summation_modes(b, SUM_MODE_COUNT);
}

/* ---- Badly conditioned models ---- */

typedef struct model_generator {
    clmlp_builder b;
    clmlp_operand x;
    size_t width;            /* of x */
    double means[MAX_WIDTH]; /* of the columns of x */
    uint64_t seed;
} model_generator;

static clmlp_operand add_parameter_from_values(model_generator *g, const double *values,
                                               size_t count)
{
    clmlp_tensor *tensor = clmlp_tensor_create(CLMLP_FLOAT32, count);
    for (size_t i = 0; tensor && i < count; i++)
        clmlp_tensor_set(tensor, i, values[i]);
    return clmlp_build_parameter(&g->b, "values", tensor);
}

static clmlp_operand add_dense_from_weights(model_generator *g, clmlp_operand x,
                                            const double *weights, size_t width, clmlp_operand bias)
{
    size_t weight_count = width * clmlp_get_operand_width(g->b.model, x);
    return clmlp_build_dense(&g->b, "layer", x, width,
                             add_parameter_from_values(g, weights, weight_count), false, bias);
}

static clmlp_operand add_weighted_sum(model_generator *g, const double weights[MAX_WIDTH])
{
    return add_dense_from_weights(g, g->x, weights, 1, CLMLP_NO_OPERAND);
}

/* Adds one of the affine operations that can follow a layer. */
static clmlp_operand add_affine_op(model_generator *g, clmlp_operand x)
{
    static const float scales[] = {0.7F, 3, 1000, 0.75F, -1, 1024};
    clmlp_operand scale =
        clmlp_make_scalar(scales[clmlp_draw_integer_below(&g->seed, CLMLP_ARRAY_LENGTH(scales))]);
    clmlp_operand shift =
        add_random_parameter(&g->b, clmlp_get_operand_width(g->b.model, x), 0, 1, &g->seed);
    static const clmlp_function functions[] = {FN_MUL, FN_DIV, FN_AFFINE};
    size_t op_choice_index = clmlp_draw_integer_below(&g->seed, CLMLP_ARRAY_LENGTH(functions) + 2);
    if (op_choice_index < CLMLP_ARRAY_LENGTH(functions))
        return BUILD_MAP(&g->b, functions[op_choice_index], x, scale, shift);
    return op_choice_index % 2 ? BUILD_MAP(&g->b, FN_ADD, x, shift)
                               : add_random_dense(&g->b, x, 1, &g->seed);
}

static clmlp_operand build_difference(model_generator *g)
{
    static const double stencils[][MAX_WIDTH] = {
        {1, -1}, {1, -2, 1}, {0, 3, 0, -3}, {1000, -1000}, {0.5, 0.5, -1}};
    return add_affine_op(
        g, add_weighted_sum(
               g, stencils[clmlp_draw_integer_below(&g->seed, CLMLP_ARRAY_LENGTH(stencils))]));
}

static clmlp_operand build_difference_with_bias(model_generator *g)
{
    return add_dense_from_weights(g, g->x, (double[MAX_WIDTH]){1, -1}, 1,
                                  add_random_parameter(&g->b, 1, 0, 1, &g->seed));
}

static clmlp_operand build_difference_with_small_terms(model_generator *g)
{
    return add_affine_op(g, add_weighted_sum(g, (double[MAX_WIDTH]){1, -1, 1.1e-7, -2.3e-7}));
}

/* One hidden unit is a difference, and two others copy its operands. */
static clmlp_operand build_difference_with_copies(model_generator *g)
{
    double weights[3 * MAX_WIDTH] = {0};
    weights[0] = weights[g->width + 1] = weights[2 * g->width] = 1;
    weights[2 * g->width + 1] = -1;
    clmlp_operand hidden = add_dense_from_weights(g, g->x, weights, 3, CLMLP_NO_OPERAND);
    return add_dense_from_weights(
        g, hidden, (double[]){1, -1, clmlp_draw_integer_below(&g->seed, 2) ? 0.7 : 0.5}, 1,
        CLMLP_NO_OPERAND);
}

static clmlp_operand build_standard_scaler(model_generator *g)
{
    clmlp_operand x =
        BUILD_MAP(&g->b, FN_SUB, g->x, add_parameter_from_values(g, g->means, g->width));
    x = BUILD_MAP(&g->b, clmlp_draw_integer_below(&g->seed, 2) ? FN_MUL : FN_DIV, x,
                  add_random_parameter(&g->b, g->width, 1, 0.5, &g->seed));
    return add_random_dense(&g->b, x, 2, &g->seed);
}

static clmlp_operand build_min_max_scaler(model_generator *g)
{
    double shifts[MAX_WIDTH];
    for (size_t i = 0; i < g->width; i++)
        shifts[i] = -0.37 * g->means[i];
    clmlp_operand x = BUILD_MAP(&g->b, FN_MUL, g->x, clmlp_make_scalar(0.37F));
    return add_random_dense(
        &g->b, BUILD_MAP(&g->b, FN_ADD, x, add_parameter_from_values(g, shifts, g->width)), 2,
        &g->seed);
}

static clmlp_operand build_large_output_offset(model_generator *g)
{
    clmlp_operand y = add_random_dense(&g->b, BUILD_MAP(&g->b, FN_SIN, g->x), 2, &g->seed);
    return BUILD_MAP(&g->b, FN_AFFINE, y, clmlp_make_scalar(3.3F),
                     clmlp_make_scalar((float)draw_log_uniform(&g->seed, 100, 1e7)));
}

/* Averaging similar units also averages their rounding errors. */
static clmlp_operand build_ensemble(model_generator *g)
{
    enum { MEMBER_COUNT = 48 };
    double weights[MEMBER_COUNT * MAX_WIDTH] = {0};
    for (size_t k = 0; k < MEMBER_COUNT; k++)
        weights[k * g->width + 1] =
            -(weights[k * g->width] = 1 + clmlp_draw_signed_uniform(&g->seed) / 4);
    clmlp_operand members =
        add_dense_from_weights(g, g->x, weights, MEMBER_COUNT, CLMLP_NO_OPERAND);
    return clmlp_build_dense(
        &g->b, "mean", members, 1,
        add_random_parameter(&g->b, MEMBER_COUNT, 1.0 / MEMBER_COUNT, 0, &g->seed), false,
        CLMLP_NO_OPERAND);
}

static clmlp_operand build_overflowing_scale(model_generator *g)
{
    return BUILD_MAP(&g->b, FN_MUL, add_weighted_sum(g, (double[MAX_WIDTH]){0.7, -0.7}),
                     clmlp_make_scalar(1.1e6F));
}

/* The product of the two scales of the first column underflows. */
static clmlp_operand build_underflowing_scale(model_generator *g)
{
    clmlp_operand x = clmlp_build_gather(&g->b, &g->x, 1, (uint32_t[]){0, 1}, 2);
    clmlp_operand scales = add_parameter_from_values(g, (double[]){1.1e-23, 0.7}, 2);
    return BUILD_MAP(&g->b, FN_MUL, BUILD_MAP(&g->b, FN_MUL, x, scales), scales);
}

static clmlp_operand build_floor_of_quotient(model_generator *g)
{
    double divisor = (double)(3 + clmlp_draw_integer_below(&g->seed, 60));
    clmlp_operand x = BUILD_MAP(
        &g->b, FN_MUL,
        BUILD_MAP(&g->b, FN_ROUND,
                  BUILD_MAP(&g->b, FN_MUL, BUILD_MAP(&g->b, FN_SIN, g->x), clmlp_make_scalar(100))),
        clmlp_make_scalar(divisor));
    x = BUILD_MAP(&g->b, FN_DIV, BUILD_MAP(&g->b, FN_ABS, x), clmlp_make_scalar(divisor));
    return BUILD_MAP(&g->b, FN_FLOOR, BUILD_MAP(&g->b, FN_MUL, x, clmlp_make_scalar(3)));
}

static clmlp_operand build_mean_subtraction(model_generator *g)
{
    return BUILD_MAP(&g->b, FN_SUB, g->x, clmlp_build_reduce(&g->b, REDUCE_MEAN, g->x, 1));
}

static clmlp_operand build_layer_norm(model_generator *g)
{
    return clmlp_build_normalization(&g->b, g->x, 1, true, 1e-5F);
}

/* Has the form sqrt(sum of squares + epsilon), where epsilon is negative and cancels the sum. */
static clmlp_operand build_sqrt_of_difference(model_generator *g)
{
    clmlp_operand x =
        BUILD_MAP(&g->b, FN_SIGN, clmlp_build_gather(&g->b, &g->x, 1, (uint32_t[]){0, 1}, 2));
    x = BUILD_MAP(&g->b, FN_MUL, x, clmlp_make_scalar(0.5));
    clmlp_operand sum = clmlp_build_reduce(&g->b, REDUCE_SUM, BUILD_MAP(&g->b, FN_MUL, x, x), 1);
    return BUILD_MAP(&g->b, FN_SQRT, BUILD_MAP(&g->b, FN_ADD, sum, clmlp_make_scalar(-0.5)));
}

/* It differs from SiLU only for large inputs. */
static clmlp_operand build_leaky_silu(model_generator *g)
{
    clmlp_operand gate =
        BUILD_MAP(&g->b, FN_ADD, BUILD_MAP(&g->b, FN_SIGMOID, g->x), clmlp_make_scalar(1e-10F));
    return BUILD_MAP(&g->b, FN_MIN, BUILD_MAP(&g->b, FN_MUL, g->x, gate), clmlp_make_scalar(-0.3F));
}

static clmlp_operand build_batch_norm(model_generator *g)
{
    clmlp_operand z = add_random_dense(&g->b, g->x, 2, &g->seed);
    z = BUILD_MAP(&g->b, FN_SUB, z, add_random_parameter(&g->b, 2, 0, 1, &g->seed));
    return add_affine_op(g, z);
}

/* The statistics are those of the ReLU of a standard normal variable, or far from them. */
static clmlp_operand build_batch_norm_after_relu(model_generator *g)
{
    enum { UNIT_COUNT = 48 };
    double offset = clmlp_draw_integer_below(&g->seed, 2) ? 0 : draw_log_uniform(&g->seed, 1, 1e3);
    clmlp_operand weights =
        add_random_parameter(&g->b, UNIT_COUNT * g->width, 0, sqrt(6 / (double)g->width), &g->seed);
    clmlp_operand bias = add_random_parameter(&g->b, UNIT_COUNT, offset, 0.5, &g->seed);
    clmlp_operand x = clmlp_build_dense(&g->b, "layer", BUILD_MAP(&g->b, FN_SIN, g->x), UNIT_COUNT,
                                        weights, false, bias);
    clmlp_operand means = add_random_parameter(&g->b, UNIT_COUNT, offset + 0.4, 0.2, &g->seed);
    x = BUILD_MAP(&g->b, FN_SUB, BUILD_MAP(&g->b, FN_RELU, x), means);
    x = BUILD_MAP(&g->b, FN_MUL, x, add_random_parameter(&g->b, UNIT_COUNT, 1.7, 0.3, &g->seed));
    return add_random_dense(&g->b, x, 2, &g->seed);
}

static clmlp_operand build_random_layers(model_generator *g)
{
    return add_random_dense(
        &g->b, add_random_dense(&g->b, g->x, 1 + clmlp_draw_integer_below(&g->seed, 16), &g->seed),
        2, &g->seed);
}

typedef struct model_kind {
    const char *name;
    clmlp_operand (*build)(model_generator *g);
    bool has_merged_affine_ops; /* at least in part, so that its weights are rounded again */
} model_kind;

/* The kinds before this one use only arithmetic that every device rounds correctly. */
enum { FIRST_HOST_ONLY_KIND_INDEX = 9 };

static const model_kind model_kinds[] = {
    {"difference", build_difference},
    {"difference_with_bias", build_difference_with_bias},
    {"difference_with_small_terms", build_difference_with_small_terms},
    {"difference_with_copies", build_difference_with_copies},
    {"standard_scaler", build_standard_scaler},
    {"ensemble", build_ensemble},
    {"overflowing_scale", build_overflowing_scale},
    {"underflowing_scale", build_underflowing_scale},
    {"mean_subtraction", build_mean_subtraction},
    {"layer_norm", build_layer_norm},
    {"sqrt_of_difference", build_sqrt_of_difference},
    {"floor_of_quotient", build_floor_of_quotient},
    {"leaky_silu", build_leaky_silu},
    {"large_output_offset", build_large_output_offset, true},
    {"min_max_scaler", build_min_max_scaler, true},
    {"batch_norm", build_batch_norm, true},
    {"batch_norm_after_relu", build_batch_norm_after_relu, true},
    {"random_layers", build_random_layers, true},
};

/* The model has an output for each kind from first_kind_index up to end_kind_index. Its column
 * means are those of the inputs that `distribution` and `seed` give. */
static clmlp_model *create_model(size_t first_kind_index, size_t end_kind_index, size_t width,
                                 input_distribution distribution, uint64_t seed)
{
    model_generator g = {clmlp_builder_create(CLMLP_FLOAT32, &err), .width = width,
                         .seed = clmlp_derive_seed(seed, first_kind_index)};
    g.x = add_input(&g.b, width);
    for (size_t i = 0; i < width; i++)
        g.means[i] = get_column_range(distribution, seed, i).mean;
    for (size_t kind = first_kind_index; kind < end_kind_index; kind++)
        add_output(&g.b, model_kinds[kind].build(&g));
    return finish_model(&g.b);
}

static clmlp_model *simplify_model(const clmlp_model *model)
{
    clmlp_model *simplified;
    ASSERT_OK(clmlp_pass_simplify(model, &simplified, &err));
    return register_model_for_teardown(simplified);
}

/* Evaluating the rewritten graphs on the host needs no kernel, so it can cover many models. */
START_TEST(rewrites_stay_within_twice_the_error)
{
    const model_kind *kind = &model_kinds[_i];
    uint64_t seed_count = (uint64_t)get_random_graph_count(10) * INPUT_DISTRIBUTION_COUNT;
    size_t ratio_above_two_count = 0;
    for (uint64_t seed = 0; seed < seed_count; seed++) {
        input_distribution distribution = seed % INPUT_DISTRIBUTION_COUNT;
        size_t width = (size_t[]){2, 3, 4, 9, MAX_WIDTH}[seed % 5];
        clmlp_model *model = create_model(_i, _i + 1, width, distribution, seed);
        clmlp_model *simplified = simplify_model(model);
        clmlp_model *collapsed;
        clmlp_model *lowered_model;
        ASSERT_OK(clmlp_model_collapse(simplified, NULL, &collapsed, &err));
        ASSERT_OK(
            clmlp_pass_lower_for_execution(simplified, CLMLP_FLOAT32, true, &lowered_model, &err));
        batch *b = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
        fill_badly_conditioned_rows(b, distribution, seed);
        evaluate_in_float32(register_model_for_teardown(collapsed), b, b->outputs,
                            SUM_FORWARD_UNFUSED);
        double collapsed_ratio = measure_error_ratio_to_float32_baseline(b);
        evaluate_in_float32(register_model_for_teardown(lowered_model), b, b->outputs, SUM_FUSED);
        double lowered_ratio = measure_error_ratio_to_float32_baseline(b);
        /* If one or two terms dominate a sum, their merged weights may all round unfavourably. */
        double max_ratio = kind->has_merged_affine_ops ? 3 : 2;
        ck_assert_msg(collapsed_ratio <= max_ratio && lowered_ratio <= max_ratio,
                      "%s, seed %d: the error ratio is %g when collapsed and %g when prepared",
                      kind->name, (int)seed, collapsed_ratio, lowered_ratio);
        ratio_above_two_count += collapsed_ratio > 2 || lowered_ratio > 2;
    }
    ck_assert_uint_le(ratio_above_two_count, clmlp_divide_up(seed_count, 20));
}
END_TEST

START_TEST(nets_stay_within_twice_the_error)
{
    clmlp_model *model =
        create_model(0, FIRST_HOST_ONLY_KIND_INDEX, 9, INPUTS_NEARLY_EQUAL_COLUMNS, _i);
    clmlp_net *net = create_fused_or_matvec_net(_i, simplify_model(model));
    for (input_distribution distribution = 0; distribution < INPUT_DISTRIBUTION_COUNT;
         distribution++) {
        /* The two columns of INPUTS_CANCELLING_OUTLIERS cancel exactly only in a mean that is
         * summed in order. ONNX specifies no order, and this route sums in lanes. */
        if (distribution == INPUTS_CANCELLING_OUTLIERS && net->route == CLMLP_ROUTE_MATVEC)
            continue;
        batch *b = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
        fill_badly_conditioned_rows(b, distribution, _i);
        ASSERT_OK(batch_run_on_net(b, net, &err));
        double ratio = measure_error_ratio_to_float32_baseline(b);
        ck_assert_msg(ratio <= 2, "distribution %d: the error ratio is %g", distribution, ratio);
    }
}
END_TEST

/* In the first row, the differences from the first element overflow. In the second, the sum does.
 */
START_TEST(mean_subtraction_does_not_overflow)
{
    static const float x[][4] = {{0x1p127F, -0x1p127F, 0, 0},
                                 {0x1.8p127F, 0x1p127F, 0x1p127F, 0x1.8p127F}};
    model_generator g = {clmlp_builder_create(CLMLP_FLOAT32, &err)};
    g.x = add_input(&g.b, 4);
    add_output(&g.b, build_mean_subtraction(&g));
    batch *b = create_random_batch(finish_model(&g.b), CLMLP_FLOAT32, CLMLP_ARRAY_LENGTH(x));
    memcpy(b->inputs[0], x, sizeof x);
    clmlp_model *lowered_model;
    double error;
    ASSERT_OK(clmlp_pass_lower_for_execution(b->model, CLMLP_FLOAT32, true, &lowered_model, &err));
    evaluate_in_float32(register_model_for_teardown(lowered_model), b, b->outputs, SUM_FUSED);
    ASSERT_OK(measure_max_relative_error(b, &error, &err));
    ck_assert(error == 0);
}
END_TEST

Suite *conditioning_suite(void)
{
    Suite *suite = suite_create("conditioning");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, rewrites_stay_within_twice_the_error, 0,
                        CLMLP_ARRAY_LENGTH(model_kinds));
    tcase_add_loop_test(tests, nets_stay_within_twice_the_error, 0, 2);
    tcase_add_test(tests, mean_subtraction_does_not_overflow);
    return suite;
}
