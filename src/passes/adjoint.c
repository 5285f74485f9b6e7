#include "passes/adjoint.h"

#include "model/compose.h"
#include "model/grid.h"
#include "passes/scatter.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool clmlp_adjoint_init(clmlp_builder *b, clmlp_adjoint *a)
{
    *a = (clmlp_adjoint){b};
    if (b->status != CLMLP_OK)
        return false;
    a->op_count = b->model->op_count;
    a->requires_gradient = clmlp_build_check_allocation(
        b, clmlp_allocate_zeroed(a->op_count, sizeof *a->requires_gradient));
    a->gradients =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(a->op_count, sizeof *a->gradients));
    a->derivatives =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(a->op_count, sizeof *a->derivatives));
    return a->requires_gradient && a->gradients && a->derivatives;
}

void clmlp_adjoint_destroy(clmlp_adjoint *a)
{
    free(a->requires_gradient);
    free(a->gradients);
    free(a->derivatives);
}

void clmlp_adjoint_clear_gradients(clmlp_adjoint *a)
{
    memset(a->gradients, 0, a->op_count * sizeof *a->gradients);
}

void clmlp_adjoint_add_gradient(clmlp_adjoint *a, size_t op_index, clmlp_operand gradient)
{
    a->gradients[op_index] = clmlp_adjoint_has_gradient(a, op_index)
                                 ? BUILD_MAP(a->b, FN_ADD, a->gradients[op_index], gradient)
                                 : gradient;
}

clmlp_operand clmlp_adjoint_attach_constant_to_input(clmlp_adjoint *a, clmlp_operand constant)
{
    const clmlp_model *model = a->b->model;
    if (a->dummy_input_column.kind == OPERAND_NONE) {
        size_t input_index = 0;
        while (input_index + 1 < model->input_count && model->inputs[input_index].port.unused)
            input_index++;
        clmlp_operand x = clmlp_make_op_result_operand(model->inputs[input_index].op_index);
        a->dummy_input_column = clmlp_build_gather(a->b, &x, 1, (uint32_t[]){0}, 1);
    }
    return BUILD_MAP(a->b, FN_WHERE, a->dummy_input_column, constant, constant);
}

static clmlp_operand broadcast_to_width(clmlp_builder *b, clmlp_operand x, size_t width)
{
    if (clmlp_get_operand_width(b->model, x) == width)
        return x;
    uint32_t *columns =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(width, sizeof *columns));
    x = clmlp_build_gather(b, &x, 1, columns, width);
    free(columns);
    return x;
}

clmlp_operand clmlp_adjoint_get_gradient(clmlp_adjoint *a, size_t op_index)
{
    clmlp_operand gradient = clmlp_adjoint_has_gradient(a, op_index)
                                 ? a->gradients[op_index]
                                 : clmlp_adjoint_attach_constant_to_input(a, clmlp_make_scalar(0));
    gradient = broadcast_to_width(a->b, gradient, a->b->model->ops[op_index].width);
    if (clmlp_adjoint_has_gradient(a, op_index))
        a->gradients[op_index] = gradient;
    return gradient;
}

static bool operand_requires_gradient(const clmlp_adjoint *a, clmlp_operand operand)
{
    return clmlp_is_op_result(operand) && a->requires_gradient[operand.index];
}

/* One operand of an operation whose result has a gradient. */
typedef struct graph_edge {
    size_t op_index; /* the operation's result */
    const clmlp_op *op;
    size_t operand_index;
} graph_edge;

/* Returns the edge's contribution to its operand's gradient, or CLMLP_NO_OPERAND if it is zero. */
typedef clmlp_operand gradient_rule(clmlp_adjoint *a, graph_edge edge);

/* An input has no operands, so this is never called. */
static clmlp_operand differentiate_input(clmlp_adjoint *a, graph_edge edge)
{
    (void)a, (void)edge;
    return CLMLP_NO_OPERAND;
}

static clmlp_operand differentiate_dense(clmlp_adjoint *a, graph_edge edge)
{
    const clmlp_op *op = edge.op;
    char name[256];
    snprintf(name, sizeof name, "%.200s.back", op->name ? op->name : "dense");
    return clmlp_build_dense(a->b, name, clmlp_adjoint_get_gradient(a, edge.op_index),
                             clmlp_op_get_input_width(a->b->model, op), op->operands[1],
                             !op->input_major, CLMLP_NO_OPERAND);
}

static clmlp_operand differentiate_map(clmlp_adjoint *a, graph_edge edge)
{
    clmlp_builder *b = a->b;
    const clmlp_op *op = edge.op;
    clmlp_derivative *derivative = &a->derivatives[edge.op_index][edge.operand_index];
    if (derivative->mask.kind == OPERAND_NONE)
        *derivative = clmlp_build_derivative(b, edge.op_index, edge.operand_index);
    if (clmlp_is_scalar_equal_to(derivative->mask, 0))
        return CLMLP_NO_OPERAND;
    clmlp_operand gradient = a->gradients[edge.op_index];
    if (!clmlp_is_scalar_equal_to(derivative->factor, 1))
        gradient = BUILD_MAP(b, FN_MUL, gradient, derivative->factor);
    if (derivative->mask.kind != OPERAND_SCALAR)
        gradient = BUILD_MAP(b, FN_WHERE, derivative->mask, gradient, clmlp_make_scalar(0));
    if (clmlp_get_operand_width(b->model, op->operands[edge.operand_index]) < op->width)
        gradient = clmlp_build_reduce(b, REDUCE_SUM, broadcast_to_width(b, gradient, op->width), 1);
    return gradient;
}

clmlp_operand clmlp_adjoint_get_parameter_gradient(clmlp_adjoint *a, size_t op_index,
                                                   size_t operand_index)
{
    if (a->b->status != CLMLP_OK || !clmlp_adjoint_has_gradient(a, op_index))
        return CLMLP_NO_OPERAND;
    const clmlp_op op = a->b->model->ops[op_index];
    clmlp_operand gradient = differentiate_map(a, (graph_edge){op_index, &op, operand_index});
    return gradient.kind == OPERAND_NONE
               ? gradient
               : broadcast_to_width(
                     a->b, gradient,
                     clmlp_get_operand_width(a->b->model, op.operands[operand_index]));
}

/* Broadcasts x, which has one column per group of the reduction `op`, to the width of op's operand.
 */
static clmlp_operand broadcast_to_operand(clmlp_builder *b, const clmlp_op *op, clmlp_operand x)
{
    return clmlp_build_broadcast_groups(b, x, clmlp_op_get_input_width(b->model, op));
}

static clmlp_operand divide_by_group_size(clmlp_builder *b, const clmlp_op *op, clmlp_operand x)
{
    size_t input_width = clmlp_op_get_input_width(b->model, op);
    return BUILD_MAP(b, FN_MUL, x, clmlp_make_scalar((double)op->width / (double)input_width));
}

static clmlp_operand differentiate_reduce_sum(clmlp_adjoint *a, graph_edge edge)
{
    return broadcast_to_operand(a->b, edge.op, a->gradients[edge.op_index]);
}

static clmlp_operand differentiate_reduce_mean(clmlp_adjoint *a, graph_edge edge)
{
    return broadcast_to_operand(a->b, edge.op,
                                divide_by_group_size(a->b, edge.op, a->gradients[edge.op_index]));
}

/* The gradient is divided equally among tied maxima, as in PyTorch's amax. */
static clmlp_operand differentiate_reduce_maximum(clmlp_adjoint *a, graph_edge edge)
{
    clmlp_builder *b = a->b;
    const clmlp_op *op = edge.op;
    /* Softmax is invariant to the maximum that it subtracts. */
    if (clmlp_is_part_of_softmax(op))
        return CLMLP_NO_OPERAND;
    clmlp_derivative *derivative = &a->derivatives[edge.op_index][0];
    if (derivative->mask.kind == OPERAND_NONE) {
        clmlp_operand maxima =
            broadcast_to_operand(b, op, clmlp_make_op_result_operand(edge.op_index));
        derivative->mask = BUILD_MAP(b, FN_EQUAL, op->operands[0], maxima);
        clmlp_operand tie_count = clmlp_build_reduce(b, REDUCE_SUM, derivative->mask, op->width);
        derivative->factor = BUILD_MAP(b, FN_DIV, clmlp_make_scalar(1), tie_count);
    }
    clmlp_operand gradient = BUILD_MAP(b, FN_MUL, a->gradients[edge.op_index], derivative->factor);
    return BUILD_MAP(b, FN_WHERE, derivative->mask, broadcast_to_operand(b, op, gradient),
                     clmlp_make_scalar(0));
}

/* The derivative of y = norm(x) is x / y. At y = 0 it is 0, which dividing by infinity gives. */
static clmlp_operand differentiate_reduce_l2_norm(clmlp_adjoint *a, graph_edge edge)
{
    clmlp_builder *b = a->b;
    clmlp_operand y = clmlp_make_op_result_operand(edge.op_index);
    clmlp_operand divisor = BUILD_MAP(b, FN_WHERE, y, y, clmlp_make_scalar(INFINITY));
    clmlp_operand derivative =
        BUILD_MAP(b, FN_DIV, edge.op->operands[0], broadcast_to_operand(b, edge.op, divisor));
    return BUILD_MAP(b, FN_MUL, broadcast_to_operand(b, edge.op, a->gradients[edge.op_index]),
                     derivative);
}

/* The derivative of y = rms(x) is x / y, divided by the group size. */
static clmlp_operand differentiate_reduce_rms(clmlp_adjoint *a, graph_edge edge)
{
    return divide_by_group_size(a->b, edge.op, differentiate_reduce_l2_norm(a, edge));
}

#define REDUCTION_GRADIENT_RULE(reduction, name) [reduction] = differentiate_reduce_##name,
static gradient_rule *const reduction_gradient_rules[] = {
    CLMLP_FOR_EACH_REDUCTION(REDUCTION_GRADIENT_RULE)};

static clmlp_operand differentiate_reduce(clmlp_adjoint *a, graph_edge edge)
{
    return reduction_gradient_rules[edge.op->reduction](a, edge);
}

static clmlp_operand differentiate_columns(clmlp_adjoint *a, graph_edge edge)
{
    const clmlp_op *op = edge.op;
    size_t column_offset = 0;
    for (size_t k = 0; k < edge.operand_index; k++)
        column_offset += clmlp_get_operand_width(a->b->model, op->operands[k]);
    return clmlp_build_scatter(
        a->b, clmlp_adjoint_get_gradient(a, edge.op_index), op->columns, column_offset,
        clmlp_get_operand_width(a->b->model, op->operands[edge.operand_index]));
}

/* The result is VALUE_INDEX, so this is never called. */
static clmlp_operand differentiate_argmax(clmlp_adjoint *a, graph_edge edge)
{
    (void)a, (void)edge;
    return CLMLP_NO_OPERAND;
}

/* The result is piecewise constant in the indices. */
static clmlp_operand differentiate_lookup(clmlp_adjoint *a, graph_edge edge)
{
    (void)a, (void)edge;
    return CLMLP_NO_OPERAND;
}

/* The derivative along each axis is another GRID on the same table. */
static clmlp_operand differentiate_grid(clmlp_adjoint *a, graph_edge edge)
{
    clmlp_builder *b = a->b;
    const clmlp_op *op = edge.op;
    size_t axis_count = clmlp_op_get_input_width(b->model, op);
    clmlp_operand columns[GRID_MAX_AXES];
    for (size_t axis = 0; axis < axis_count; axis++) {
        clmlp_grid grid = op->grid;
        grid.derivative_orders += 1U << 8 * axis;
        if (clmlp_get_derivative_order(&grid, axis) > clmlp_get_max_derivative_order(&grid)) {
            columns[axis] = BUILD_MAP(b, FN_IDENTITY, clmlp_make_scalar(0));
            continue;
        }
        clmlp_operand derivative = clmlp_build_grid(b, op->operands[0], op->operands[1], &grid);
        columns[axis] = clmlp_build_reduce(
            b, REDUCE_SUM, BUILD_MAP(b, FN_MUL, a->gradients[edge.op_index], derivative), 1);
    }
    return clmlp_build_gather(b, columns, axis_count, NULL, axis_count);
}

/* It has no operands, so this is never called. */
static clmlp_operand differentiate_random(clmlp_adjoint *a, graph_edge edge)
{
    (void)a, (void)edge;
    return CLMLP_NO_OPERAND;
}

#define OP_GRADIENT_RULE(kind, name, ...) [kind] = differentiate_##name,
static gradient_rule *const op_gradient_rules[] = {CLMLP_FOR_EACH_OP_KIND(OP_GRADIENT_RULE)};

/* Boolean and index values are piecewise constant, so no gradient flows through them. */
static void propagate_requires_gradient(clmlp_adjoint *a)
{
    for (size_t i = 0; i < a->op_count; i++) {
        const clmlp_op *op = &a->b->model->ops[i];
        for (size_t k = 0; op->type == VALUE_REAL && k < op->operand_count; k++)
            a->requires_gradient[i] |= operand_requires_gradient(a, op->operands[k]);
    }
}

void clmlp_adjoint_backpropagate(clmlp_adjoint *a)
{
    clmlp_builder *b = a->b;
    propagate_requires_gradient(a);
    for (size_t i = a->op_count; i-- > 0 && b->status == CLMLP_OK;) {
        if (!a->requires_gradient[i] || !clmlp_adjoint_has_gradient(a, i))
            continue;
        /* A copy, because building may reallocate model->ops. */
        const clmlp_op op = b->model->ops[i];
        for (size_t k = 0; k < op.operand_count; k++) {
            if (!operand_requires_gradient(a, op.operands[k]))
                continue;
            clmlp_operand gradient = op_gradient_rules[op.kind](a, (graph_edge){i, &op, k});
            if (gradient.kind != OPERAND_NONE)
                clmlp_adjoint_add_gradient(a, op.operands[k].index, gradient);
        }
    }
}
