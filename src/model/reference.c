/* The float64 evaluator, which defines the semantics of a model. */
#include "model/reference.h"

#include "base/random.h"
#include "model/arrays.h"
#include "model/grid.h"
#include "model/lookup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Rows are evaluated in blocks, so that weights are converted to float64 once per block. */
enum { MAX_BLOCK_ROWS = 32, MAX_BLOCK_ELEMENTS = 1 << 22 };

typedef struct evaluation {
    const clmlp_model *model;
    size_t row_count;
    double **op_results; /* each is [rows][width] */
    double *row_buffer;  /* holds the concatenated operands of any operation, for one row */
    clmlp_random_state random_state; /* of the block */
} evaluation;

static double evaluate_reduce_sum(const double *x, size_t count)
{
    double sum = x[0];
    for (size_t i = 1; i < count; i++)
        sum += x[i];
    return sum;
}

static double evaluate_reduce_mean(const double *x, size_t count)
{
    return evaluate_reduce_sum(x, count) / (double)count;
}

static double evaluate_reduce_maximum(const double *x, size_t count)
{
    double maximum = x[0];
    for (size_t i = 1; i < count; i++)
        maximum = clmlp_functions[FN_MAX].reference.binary(maximum, x[i]);
    return maximum;
}

/* Returns sqrt(sum(x * x) / divisor). x is scaled by its maximum magnitude, because the squares can
 * overflow or underflow when the result does not. */
static double compute_root_sum_of_squares(const double *x, size_t count, double divisor)
{
    double scale = 0;
    for (size_t i = 0; i < count; i++)
        scale = clmlp_functions[FN_MAX].reference.binary(scale, fabs(x[i]));
    if (scale == 0 || !isfinite(scale))
        return scale;
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (x[i] / scale) * (x[i] / scale);
    return scale * sqrt(sum / divisor);
}

static double evaluate_reduce_l2_norm(const double *x, size_t count)
{
    return compute_root_sum_of_squares(x, count, 1);
}

static double evaluate_reduce_rms(const double *x, size_t count)
{
    return compute_root_sum_of_squares(x, count, (double)count);
}

typedef double group_evaluator(const double *x, size_t count);
#define REDUCTION_EVALUATOR(reduction, name) [reduction] = evaluate_reduce_##name,
static group_evaluator *const reduction_evaluators[] = {
    CLMLP_FOR_EACH_REDUCTION(REDUCTION_EVALUATOR)};

double clmlp_evaluate_reduction(clmlp_reduction reduction, const double *x, size_t count)
{
    return reduction_evaluators[reduction](x, count);
}

static double compute_argmax(const double *x, size_t count)
{
    size_t max_index = 0;
    for (size_t i = 0; i < count; i++) {
        if (isnan(x[i]))
            return -1;
        if (x[i] > x[max_index])
            max_index = i;
    }
    return (double)max_index;
}

static const double *get_row(const evaluation *e, clmlp_operand value, size_t row)
{
    return e->op_results[value.index] + row * e->model->ops[value.index].width;
}

/* evaluate_block has already copied the caller's rows. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the signature is op_evaluator's. */
static void evaluate_input(const evaluation *e, const clmlp_op *op, double *y)
{
    (void)e, (void)op, (void)y;
}

static void evaluate_dense(const evaluation *e, const clmlp_op *op, double *y)
{
    size_t input_width = clmlp_op_get_input_width(e->model, op);
    for (size_t column = 0; column < op->width; column++) {
        double bias = clmlp_read_dense_row_and_get_bias(e->model, op, column, e->row_buffer);
        for (size_t row = 0; row < e->row_count; row++) {
            const double *x = get_row(e, op->operands[0], row);
            double sum = bias;
            for (size_t i = 0; i < input_width; i++)
                sum += x[i] * e->row_buffer[i];
            y[row * op->width + column] = sum;
        }
    }
}

static void evaluate_map(const evaluation *e, const clmlp_op *op, double *y)
{
    for (size_t row = 0; row < e->row_count; row++, y += op->width) {
        for (size_t column = 0; column < op->width; column++) {
            double arguments[CLMLP_MAX_ARITY] = {0};
            for (size_t i = 0; i < op->operand_count; i++) {
                clmlp_operand operand = op->operands[i];
                size_t source_column = clmlp_get_operand_width(e->model, operand) == 1 ? 0 : column;
                arguments[i] = clmlp_is_op_result(operand)
                                   ? get_row(e, operand, row)[source_column]
                                   : clmlp_get_constant_element(e->model, operand, source_column);
            }
            y[column] = clmlp_evaluate_function(op->function, arguments);
        }
    }
}

static void evaluate_columns(const evaluation *e, const clmlp_op *op, double *y)
{
    for (size_t row = 0; row < e->row_count; row++, y += op->width) {
        double *end = e->row_buffer;
        for (size_t i = 0; i < op->operand_count; i++) {
            size_t width = clmlp_get_operand_width(e->model, op->operands[i]);
            memcpy(end, get_row(e, op->operands[i], row), width * sizeof *end);
            end += width;
        }
        for (size_t column = 0; column < op->width; column++)
            y[column] = e->row_buffer[op->columns[column]];
    }
}

static void evaluate_groups(const evaluation *e, const clmlp_op *op,
                            group_evaluator *evaluate_group, double *y)
{
    size_t group_size = clmlp_op_get_input_width(e->model, op) / op->width;
    const double *x = get_row(e, op->operands[0], 0);
    for (size_t group = 0; group < e->row_count * op->width; group++)
        y[group] = evaluate_group(x + group * group_size, group_size);
}

static void evaluate_reduce(const evaluation *e, const clmlp_op *op, double *y)
{
    evaluate_groups(e, op, reduction_evaluators[op->reduction], y);
}

static void evaluate_argmax(const evaluation *e, const clmlp_op *op, double *y)
{
    evaluate_groups(e, op, compute_argmax, y);
}

static void evaluate_lookup(const evaluation *e, const clmlp_op *op, double *y)
{
    clmlp_lookup_table table = clmlp_get_lookup_table(e->model, op);
    const double *indices = get_row(e, op->operands[0], 0);
    for (size_t bag_index = 0; bag_index < e->row_count * table.bag_count;
         bag_index++, y += table.width) {
        for (size_t k = 0; k < op->bag_size; k++) {
            size_t row = clmlp_resolve_signed_index(*indices++, table.row_count);
            for (size_t j = 0; j < table.width; j++) {
                double element =
                    row == SIZE_MAX ? NAN : clmlp_tensor_get(table.tensor, row * table.width + j);
                y[j] = k ? y[j] + element : element;
            }
        }
    }
}

/* Returns a corner's weight, and sets *row. This shares no code with cl/math/grid.cl. */
static double compute_corner_weight_and_row(const clmlp_grid *grid, const clmlp_grid_level *level,
                                            const double *x, size_t axis_count, size_t corner,
                                            size_t *row)
{
    static const uint32_t primes[GRID_MAX_AXES] = {1, 2654435761U, 805459861U, 3674653429U};
    double weight = 1;
    uint32_t hash = 0;
    size_t index = 0;
    for (size_t axis = axis_count; axis-- > 0;) {
        double cell = fmin(fmax(floor(x[axis] * level->resolution), 0), level->resolution - 1);
        double t = x[axis] * level->resolution - cell;
        const double derivatives[2][4] = {{t, 1, 0, 0},
                                          {t * t * (3 - 2 * t), 6 * t * (1 - t), 6 - 12 * t, -12}};
        uint32_t order = clmlp_get_derivative_order(grid, axis);
        uint32_t vertex = (uint32_t)cell + (corner >> axis & 1);
        double upper_weight = isfinite(t) || !order ? derivatives[grid->uses_smoothstep][order] *
                                                          pow(level->resolution, order)
                                                    : NAN;
        weight *= corner >> axis & 1 ? upper_weight : (order == 0) - upper_weight;
        hash ^= vertex * primes[axis];
        index = index * (level->resolution + 1) + vertex;
    }
    *row = level->first_row + (level->hash_mask ? hash & level->hash_mask : index);
    return weight;
}

static void evaluate_grid(const evaluation *e, const clmlp_op *op, double *y)
{
    const clmlp_grid *grid = &op->grid;
    const clmlp_tensor *table = e->model->parameters[op->operands[1].index].tensor;
    size_t axis_count = clmlp_op_get_input_width(e->model, op);
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    clmlp_compute_grid_levels(grid, axis_count, levels);
    for (size_t i = 0; i < e->row_count * grid->level_count; i++, y += grid->feature_count) {
        for (size_t corner = 0; corner < (size_t)1 << axis_count; corner++) {
            size_t row;
            double weight = compute_corner_weight_and_row(
                grid, &levels[i % grid->level_count],
                get_row(e, op->operands[0], i / grid->level_count), axis_count, corner, &row);
            for (size_t j = 0; j < grid->feature_count; j++)
                y[j] = (corner ? y[j] : 0) +
                       weight * clmlp_tensor_get(table, row * grid->feature_count + j);
        }
    }
}

static void evaluate_random(const evaluation *e, const clmlp_op *op, double *y)
{
    for (size_t row = 0; row < e->row_count; row++) {
        uint64_t row_seed =
            clmlp_derive_seed(e->random_state.seed, e->random_state.row_index + row);
        for (size_t column = 0; column < op->width; column++)
            *y++ = clmlp_compute_random_value(row_seed, op->first_rng_counter + column);
    }
}

/* Computes y[e->row_count][op->width]. */
typedef void op_evaluator(const evaluation *e, const clmlp_op *op, double *y);
#define OP_EVALUATOR(kind, name, ...) [kind] = evaluate_##name,
static op_evaluator *const op_evaluators[] = {CLMLP_FOR_EACH_OP_KIND(OP_EVALUATOR)};

static void evaluate_block(const evaluation *e, const double *const *inputs, double *const *outputs,
                           size_t first_row)
{
    const clmlp_model *model = e->model;
    for (size_t i = 0; i < model->input_count; i++) {
        const clmlp_port_binding *input = &model->inputs[i];
        if (clmlp_port_needs_caller_array(&input->port))
            memcpy(e->op_results[input->op_index], inputs[i] + first_row * input->port.width,
                   e->row_count * input->port.width * sizeof(double));
    }
    for (size_t i = 0; i < model->op_count; i++)
        op_evaluators[model->ops[i].kind](e, &model->ops[i], e->op_results[i]);
    for (size_t i = 0; i < model->output_count; i++) {
        const clmlp_port_binding *output = &model->outputs[i];
        if (clmlp_port_needs_caller_array(&output->port))
            memcpy(outputs[i] + first_row * output->port.width, e->op_results[output->op_index],
                   e->row_count * output->port.width * sizeof(double));
    }
}

clmlp_status clmlp_model_evaluate(const clmlp_model *model, const double *const *inputs,
                                  double *const *outputs, size_t row_count, clmlp_error *err)
{
    return clmlp_model_evaluate_seeded(model, (clmlp_random_state){0}, inputs, outputs, row_count,
                                       err);
}

clmlp_status clmlp_model_evaluate_seeded(const clmlp_model *model, clmlp_random_state random_state,
                                         const double *const *inputs, double *const *outputs,
                                         size_t row_count, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    if (row_count == 0)
        return CLMLP_OK;
    CLMLP_REQUIRE_NON_NULL(inputs, err);
    CLMLP_REQUIRE_NON_NULL(outputs, err);
    for (size_t i = 0; i < model->input_count; i++)
        CLMLP_TRY(clmlp_check_port_array(&model->inputs[i].port, inputs[i], row_count, err));
    for (size_t i = 0; i < model->output_count; i++)
        CLMLP_TRY(clmlp_check_port_array(&model->outputs[i].port, outputs[i], row_count, err));

    size_t total_width = 1;
    size_t max_width = 0;
    for (size_t i = 0; i < model->op_count; i++) {
        total_width += model->ops[i].width;
        max_width = clmlp_max(max_width, model->ops[i].width);
    }
    size_t block_row_count = clmlp_min(clmlp_min(row_count, MAX_BLOCK_ROWS),
                                       clmlp_divide_up(MAX_BLOCK_ELEMENTS, total_width));
    double *storage = clmlp_allocate_zeroed(block_row_count * total_width, sizeof *storage);
    evaluation e = {
        .model = model,
        .op_results = clmlp_allocate_zeroed(model->op_count, sizeof *e.op_results),
        .row_buffer = clmlp_allocate_zeroed(max_width * CLMLP_MAX_OPERANDS, sizeof *e.row_buffer)};
    bool allocated = storage && e.op_results && e.row_buffer;
    for (size_t i = 0, offset = 0; allocated && i < model->op_count; i++) {
        e.op_results[i] = storage + offset;
        offset += block_row_count * model->ops[i].width;
    }
    for (size_t first_row = 0; allocated && first_row < row_count; first_row += block_row_count) {
        e.row_count = clmlp_min(block_row_count, row_count - first_row);
        e.random_state =
            (clmlp_random_state){random_state.seed, random_state.row_index + first_row};
        evaluate_block(&e, inputs, outputs, first_row);
    }
    free(storage);
    free(e.op_results);
    free(e.row_buffer);
    return allocated ? CLMLP_OK : CLMLP_NO_MEMORY(err, "the reference evaluation");
}
