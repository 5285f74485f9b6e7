#include "passes/affine.h"

#include <stdlib.h>

/* Returns true if a MAP is jointly affine in its value operands. */
static bool is_affine_pointwise_op(const clmlp_op *op)
{
    const clmlp_operand *x = op->operands;
    switch (op->function) {
    case FN_IDENTITY:
    case FN_NEG:
    case FN_ADD:
    case FN_SUB:
        return true;
    case FN_MUL:
    case FN_AFFINE:
        return !clmlp_is_op_result(x[0]) || !clmlp_is_op_result(x[1]);
    case FN_DIV:
        return !clmlp_is_op_result(x[1]);
    default:
        return false;
    }
}

static bool is_linear_reduction(clmlp_reduction reduction)
{
    switch (reduction) {
    case REDUCE_SUM:
    case REDUCE_MEAN:
        return true;
    case REDUCE_MAX:
    case REDUCE_L2_NORM:
    case REDUCE_RMS:
        break;
    }
    return false;
}

static bool is_affine_op(const clmlp_op *op)
{
    switch (op->kind) {
    case OP_INPUT:
    case OP_DENSE:
    case OP_GATHER:
        return true;
    case OP_MAP:
        return is_affine_pointwise_op(op);
    case OP_REDUCE:
        return is_linear_reduction(op->reduction);
    case OP_ARGMAX:
    case OP_LOOKUP:
    case OP_GRID:
    case OP_RANDOM:
        break;
    }
    return false;
}

bool clmlp_model_is_affine(const clmlp_model *model)
{
    for (size_t i = 0; model && i < model->op_count; i++)
        if (!is_affine_op(&model->ops[i]))
            return false;
    return model != NULL;
}

clmlp_affine clmlp_affine_match_op(const clmlp_model *model, const clmlp_op *op)
{
    /* Merging would turn 8-bit weights into floats. */
    if (op->kind == OP_DENSE && model->parameters[op->operands[1].index].tensor->type != CLMLP_INT8)
        return (clmlp_affine){op->operands[0].index, clmlp_op_get_input_width(model, op),
                              op->width};
    size_t op_result_count = 0;
    size_t input_op_index = 0;
    for (size_t k = 0; k < op->operand_count; k++) {
        if (clmlp_is_op_result(op->operands[k])) {
            op_result_count++;
            input_op_index = op->operands[k].index;
        }
    }
    if (op->kind == OP_MAP && is_affine_pointwise_op(op) && op_result_count == 1 &&
        model->ops[input_op_index].width == op->width)
        return (clmlp_affine){input_op_index, op->width, op->width, true};
    return (clmlp_affine){0};
}

static bool allocate_weights(clmlp_affine *map)
{
    map->weights =
        clmlp_allocate_zeroed(map->output_width * clmlp_affine_get_row_length(map), sizeof(double));
    map->bias = clmlp_allocate_zeroed(map->output_width, sizeof(double));
    return map->weights && map->bias;
}

/* The bias is f(0). The weight is f(1) with the additive constant set to 0, because f(1) - f(0)
 * would suffer cancellation with a large bias. */
static void load_diagonal_entry(const clmlp_model *model, const clmlp_op *op, size_t column,
                                clmlp_affine *map)
{
    double arguments_at_zero[CLMLP_MAX_ARITY] = {0};
    double arguments_at_one[CLMLP_MAX_ARITY] = {0};
    for (size_t k = 0; k < op->operand_count; k++) {
        bool is_additive = op->function == FN_ADD || op->function == FN_SUB || k == 2 ||
                           clmlp_is_op_result(op->operands[2]);
        if (clmlp_is_op_result(op->operands[k])) {
            arguments_at_one[k] = 1;
        } else {
            arguments_at_zero[k] = clmlp_get_constant_element(model, op->operands[k], column);
            arguments_at_one[k] = is_additive ? 0 : arguments_at_zero[k];
        }
    }
    map->bias[column] = clmlp_evaluate_function(op->function, arguments_at_zero);
    map->weights[column] = clmlp_evaluate_function(op->function, arguments_at_one);
}

bool clmlp_affine_load_weights(const clmlp_model *model, const clmlp_op *op, clmlp_affine *map)
{
    if (!allocate_weights(map))
        return false;
    for (size_t j = 0; j < map->output_width; j++) {
        if (map->is_diagonal)
            load_diagonal_entry(model, op, j, map);
        else
            map->bias[j] = clmlp_read_dense_row_and_get_bias(model, op, j,
                                                             map->weights + j * map->input_width);
    }
    return true;
}

static void add_scaled(double *restrict destination, const double *restrict source, double scale,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        destination[i] += scale * source[i];
}

bool clmlp_affine_compose(const clmlp_affine *first, const clmlp_affine *second,
                          clmlp_affine *composed)
{
    *composed = (clmlp_affine){first->input_op_index, first->input_width, second->output_width,
                               first->is_diagonal && second->is_diagonal};
    if (!allocate_weights(composed))
        return false;
    size_t first_row_length = clmlp_affine_get_row_length(first);
    size_t second_row_length = clmlp_affine_get_row_length(second);
    for (size_t j = 0; j < composed->output_width; j++) {
        double *row = composed->weights + j * clmlp_affine_get_row_length(composed);
        double bias = 0;
        for (size_t i = 0; i < second_row_length; i++) {
            size_t k = second->is_diagonal ? j : i;
            double weight = second->weights[j * second_row_length + i];
            bias += weight * first->bias[k];
            add_scaled(first->is_diagonal ? row + i : row, first->weights + k * first_row_length,
                       weight, first_row_length);
        }
        composed->bias[j] = bias + second->bias[j];
    }
    return true;
}

void clmlp_affine_free(clmlp_affine *map)
{
    free(map->weights);
    free(map->bias);
    free(map->error_variances);
    map->weights = map->bias = NULL;
    map->error_variances = NULL;
}
