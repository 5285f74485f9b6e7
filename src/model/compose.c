#include "model/compose.h"

#include <stdlib.h>
#include <string.h>

clmlp_operand clmlp_build_broadcast_groups(clmlp_builder *b, clmlp_operand x, size_t width)
{
    size_t group_count = clmlp_get_operand_width(b->model, x);
    if (group_count == 1)
        return x;
    uint32_t *columns =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(width, sizeof *columns));
    for (size_t i = 0; columns && i < width; i++)
        columns[i] = (uint32_t)(i / (width / group_count));
    x = clmlp_build_gather(b, &x, 1, columns, width);
    free(columns);
    return x;
}

clmlp_operand clmlp_build_column_slice(clmlp_builder *b, clmlp_operand x, size_t first_column,
                                       size_t width)
{
    uint32_t *columns =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(width, sizeof *columns));
    for (size_t i = 0; columns && i < width; i++)
        columns[i] = (uint32_t)(first_column + i);
    x = clmlp_build_gather(b, &x, 1, columns, width);
    free(columns);
    return x;
}

/* Builds function(x, y), where y has one column for each group of x. */
static clmlp_operand build_group_map(clmlp_builder *b, clmlp_function function, clmlp_operand x,
                                     clmlp_operand y)
{
    return BUILD_MAP(b, function, x,
                     clmlp_build_broadcast_groups(b, y, clmlp_get_operand_width(b->model, x)));
}

clmlp_operand clmlp_build_softmax(clmlp_builder *b, clmlp_operand x, size_t group_count,
                                  bool is_log_softmax)
{
    b->composite_op_name = is_log_softmax ? "log_softmax" : "softmax";
    x = build_group_map(b, FN_SUB, x, clmlp_build_reduce(b, REDUCE_MAX, x, group_count));
    clmlp_operand exponentials = BUILD_MAP(b, FN_EXP, x);
    clmlp_operand sum = clmlp_build_reduce(b, REDUCE_SUM, exponentials, group_count);
    if (is_log_softmax)
        x = build_group_map(b, FN_SUB, x, BUILD_MAP(b, FN_LOG, sum));
    else
        x = build_group_map(b, FN_MUL, exponentials,
                            BUILD_MAP(b, FN_DIV, clmlp_make_scalar(1), sum));
    b->composite_op_name = NULL;
    return x;
}

static bool is_in_composite(const clmlp_op *op, const char *composite_op_name)
{
    return op->composite_op_name && strcmp(op->composite_op_name, composite_op_name) == 0;
}

bool clmlp_is_part_of_softmax(const clmlp_op *op)
{
    return is_in_composite(op, "softmax") || is_in_composite(op, "log_softmax");
}

size_t clmlp_find_softmax_input_op(const clmlp_model *model, const clmlp_op *op)
{
    bool is_softmax = is_in_composite(op, "softmax") && clmlp_is_map(op, FN_MUL);
    bool is_log_softmax = is_in_composite(op, "log_softmax") && clmlp_is_map(op, FN_SUB) &&
                          clmlp_is_map(&model->ops[op->operands[1].index], FN_LOG);
    if ((!is_softmax && !is_log_softmax) || clmlp_get_operand_width(model, op->operands[1]) != 1)
        return SIZE_MAX;
    const clmlp_op *shifted = &model->ops[op->operands[0].index];
    return (is_softmax ? &model->ops[shifted->operands[0].index] : shifted)->operands[0].index;
}

clmlp_operand clmlp_build_normalization(clmlp_builder *b, clmlp_operand x, size_t group_count,
                                        bool subtract_mean, double epsilon)
{
    if (subtract_mean)
        x = build_group_map(b, FN_SUB, x, clmlp_build_reduce(b, REDUCE_MEAN, x, group_count));
    clmlp_operand variance =
        clmlp_build_reduce(b, REDUCE_MEAN, BUILD_MAP(b, FN_MUL, x, x), group_count);
    clmlp_operand standard_deviation =
        BUILD_MAP(b, FN_SQRT, BUILD_MAP(b, FN_ADD, variance, clmlp_make_scalar(epsilon)));
    return build_group_map(b, FN_MUL, x,
                           BUILD_MAP(b, FN_DIV, clmlp_make_scalar(1), standard_deviation));
}

static const struct {
    const char *name;
    clmlp_function function;
} activations[] = {
    [CLMLP_IDENTITY] = {"none", FN_IDENTITY},
    [CLMLP_RELU] = {"relu", FN_RELU},
    [CLMLP_LEAKY_RELU] = {"leaky_relu", FN_LEAKY_RELU},
    [CLMLP_ELU] = {"elu", FN_ELU},
    [CLMLP_SIGMOID] = {"sigmoid", FN_SIGMOID},
    [CLMLP_TANH] = {"tanh", FN_TANH},
    [CLMLP_GELU] = {"gelu", FN_GELU},
    [CLMLP_GELU_TANH] = {"gelu_tanh", FN_GELU_TANH},
    [CLMLP_SILU] = {"silu", FN_SILU},
    [CLMLP_SOFTPLUS] = {"softplus", FN_SOFTPLUS},
    [CLMLP_SINE] = {"sine", FN_SIN},
    [CLMLP_SOFTMAX] = {"softmax"},
    [CLMLP_LOG_SOFTMAX] = {"log_softmax"},
};

const char *clmlp_activation_name(clmlp_activation activation)
{
    return (size_t)activation < CLMLP_ARRAY_LENGTH(activations) ? activations[activation].name
                                                                : NULL;
}

clmlp_operand clmlp_build_activation(clmlp_builder *b, clmlp_operand x, clmlp_activation activation,
                                     const float *parameter)
{
    if (!clmlp_activation_name(activation)) {
        BUILD_FAIL(b, CLMLP_ERROR_ARGUMENT,
                   "invalid activation %d: expected a clmlp_activation value", (int)activation);
        return CLMLP_NO_OPERAND;
    }
    if (activation == CLMLP_IDENTITY)
        return x;
    if (activation == CLMLP_SOFTMAX || activation == CLMLP_LOG_SOFTMAX)
        return clmlp_build_softmax(b, x, 1, activation == CLMLP_LOG_SOFTMAX);
    if (activation == CLMLP_SINE && parameter)
        x = BUILD_MAP(b, FN_MUL, x, clmlp_make_scalar(*parameter));
    clmlp_function function = activations[activation].function;
    float argument = parameter ? *parameter : clmlp_functions[function].attributes[0].default_value;
    return BUILD_MAP(b, function, x, clmlp_make_scalar(argument));
}
