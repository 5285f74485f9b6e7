#include "model/compose.h"
#include "passes/fold_categories.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <stdlib.h>

/* In multiply-adds: about two seconds, the most that net creation should spend on merging. */
#define COLLAPSE_MULTIPLY_ADD_BUDGET 2e9
/* Relative to the mean. */
#define MAX_RELATIVE_PIVOT_DISTANCE 0.125

/* Returns the REDUCE_MEAN operation if `op` computes x - mean(x), and otherwise NULL. */
static const clmlp_op *match_mean_subtraction(const clmlp_model *model, const clmlp_op *op)
{
    if (!clmlp_is_map(op, FN_SUB) || !clmlp_is_op_result(op->operands[0]) ||
        !clmlp_is_op_result(op->operands[1]))
        return NULL;
    const clmlp_op *mean = &model->ops[op->operands[1].index];
    if (mean->kind == OP_GATHER && mean->operand_count == 1) {
        const clmlp_op *broadcast = mean;
        mean = &model->ops[broadcast->operands[0].index];
        for (size_t i = 0; i < broadcast->width; i++)
            if (broadcast->columns[i] != i * mean->width / broadcast->width)
                return NULL;
    }
    bool has_same_input = mean->kind == OP_REDUCE && mean->reduction == REDUCE_MEAN &&
                          mean->operands[0].index == op->operands[0].index;
    return has_same_input && clmlp_op_get_input_width(model, mean) == op->width ? mean : NULL;
}

/* x - mean(x) suffers cancellation with a large mean, so a pivot is subtracted from x beforehand.
 * It is the group's first element if that is near the mean, or if the sum overflows. Otherwise it
 * is 0, because subtracting an outlier would round away the other elements. */
static clmlp_operand stabilize_mean_subtraction(clmlp_rewriter *r, size_t index)
{
    const clmlp_op *op = &r->source_model->ops[index];
    const clmlp_op *mean = match_mean_subtraction(r->source_model, op);
    if (!mean)
        return CLMLP_NO_OPERAND;
    clmlp_builder *b = &r->b;
    clmlp_operand x = r->mapped_op_results[op->operands[0].index];
    uint32_t *pivot_columns =
        clmlp_build_check_allocation(b, clmlp_allocate_zeroed(mean->width, sizeof *pivot_columns));
    for (size_t i = 0; pivot_columns && i < mean->width; i++)
        pivot_columns[i] = (uint32_t)(i * (op->width / mean->width));
    clmlp_operand pivot = clmlp_build_gather(b, &x, 1, pivot_columns, mean->width);
    free(pivot_columns);
    clmlp_operand unshifted_mean = r->mapped_op_results[mean - r->source_model->ops];
    clmlp_operand distance = BUILD_MAP(b, FN_ABS, BUILD_MAP(b, FN_SUB, pivot, unshifted_mean));
    clmlp_operand max_distance = BUILD_MAP(b, FN_MUL, BUILD_MAP(b, FN_ABS, unshifted_mean),
                                           clmlp_make_scalar(MAX_RELATIVE_PIVOT_DISTANCE));
    pivot = BUILD_MAP(b, FN_WHERE, BUILD_MAP(b, FN_LESS_EQUAL, distance, max_distance), pivot,
                      clmlp_make_scalar(0));
    x = BUILD_MAP(b, FN_SUB, x, clmlp_build_broadcast_groups(b, pivot, op->width));
    clmlp_operand shifted_mean = clmlp_build_reduce(b, REDUCE_MEAN, x, mean->width);
    return BUILD_MAP(b, FN_SUB, x, clmlp_build_broadcast_groups(b, shifted_mean, op->width));
}

/* Rewrites sqrt(s), sqrt(s + epsilon) and sqrt(max(s, epsilon)), where s is a sum or mean of
 * squares. In float32 the squares overflow from 1e19, although the root is in range. */
static clmlp_operand stabilize_root_of_squares(clmlp_rewriter *r, const clmlp_op *sqrt_op)
{
    const clmlp_op *radicand_op = &r->source_model->ops[sqrt_op->operands[0].index];
    bool has_epsilon = clmlp_is_map(radicand_op, FN_ADD) || clmlp_is_map(radicand_op, FN_MAX);
    size_t variable_operand_index = !clmlp_is_op_result(radicand_op->operands[0]);
    clmlp_operand epsilon = radicand_op->operands[!variable_operand_index];
    const clmlp_op *sum = clmlp_match_sum_of_squares(
        r->source_model,
        has_epsilon ? radicand_op->operands[variable_operand_index] : sqrt_op->operands[0]);
    /* A negative epsilon would cancel, and expose the error of squaring the root. */
    if (!sum || (has_epsilon &&
                 !(epsilon.kind == OPERAND_SCALAR && epsilon.scalar >= 0 && epsilon.scalar <= 1)))
        return CLMLP_NO_OPERAND;
    clmlp_builder *b = &r->b;
    clmlp_operand x =
        r->mapped_op_results[r->source_model->ops[sum->operands[0].index].operands[0].index];
    clmlp_operand norm = clmlp_build_reduce(
        b, sum->reduction == REDUCE_SUM ? REDUCE_L2_NORM : REDUCE_RMS, x, sum->width);
    if (!has_epsilon || epsilon.scalar == 0)
        return norm;
    clmlp_operand norm_with_epsilon = BUILD_MAP(
        b, FN_SQRT, BUILD_MAP(b, radicand_op->function, BUILD_MAP(b, FN_MUL, norm, norm), epsilon));
    return BUILD_MAP(b, FN_WHERE, BUILD_MAP(b, FN_LESS, norm, clmlp_make_scalar(0x1p60)),
                     norm_with_epsilon, norm);
}

static clmlp_operand stabilize_op(clmlp_rewriter *r, size_t index)
{
    const clmlp_op *op = &r->source_model->ops[index];
    return clmlp_is_map(op, FN_SQRT) && clmlp_is_op_result(op->operands[0])
               ? stabilize_root_of_squares(r, op)
               : stabilize_mean_subtraction(r, index);
}

static clmlp_operand stabilize_or_fold_op(clmlp_rewriter *r, size_t index)
{
    return r->source_model->ops[index].kind == OP_DENSE ? clmlp_fold_categorical_inputs(r, index)
                                                        : stabilize_op(r, index);
}

static void assign_distinct_output_ops(clmlp_builder *b)
{
    clmlp_model *model = b->model;
    bool *is_bound_to_output = clmlp_build_check_allocation(
        b, clmlp_allocate_zeroed(model->op_count, sizeof *is_bound_to_output));
    for (size_t i = 0; is_bound_to_output && i < model->output_count; i++) {
        uint32_t op_index = model->outputs[i].op_index;
        if (model->outputs[i].port.constant)
            continue;
        if (is_bound_to_output[op_index] || model->ops[op_index].kind == OP_INPUT)
            model->outputs[i].op_index =
                BUILD_MAP(b, FN_IDENTITY, clmlp_make_op_result_operand(op_index)).index;
        is_bound_to_output[op_index] = true;
    }
    free(is_bound_to_output);
}

clmlp_status clmlp_choose_precision(const clmlp_model *model, clmlp_precision requested,
                                    clmlp_type *precision, clmlp_error *err)
{
    if ((unsigned)requested > CLMLP_PRECISION_FLOAT64)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid options->precision %d: expected CLMLP_PRECISION_MODEL, "
                          "CLMLP_PRECISION_FLOAT32 or CLMLP_PRECISION_FLOAT64",
                          (int)requested);
    *precision = requested == CLMLP_PRECISION_MODEL     ? model->precision
                 : requested == CLMLP_PRECISION_FLOAT64 ? CLMLP_FLOAT64
                                                        : CLMLP_FLOAT32;
    return CLMLP_OK;
}

clmlp_status clmlp_pass_lower_for_execution(const clmlp_model *model, clmlp_type precision,
                                            bool collapse, clmlp_model **out, clmlp_error *err)
{
    clmlp_model retyped_model = *model;
    clmlp_model *collapsed = NULL;
    retyped_model.precision = precision;
    if (collapse)
        CLMLP_TRY(clmlp_pass_collapse(&retyped_model,
                                      &(clmlp_collapse_options){.only_cheaper = true},
                                      COLLAPSE_MULTIPLY_ADD_BUDGET, &collapsed, err));
    clmlp_builder b = {.err = err};
    b.status =
        clmlp_rewrite_model(collapsed ? collapsed : &retyped_model,
                            collapse ? stabilize_or_fold_op : stabilize_op, NULL, &b.model, err);
    clmlp_model_destroy(collapsed);
    if (b.status == CLMLP_OK)
        assign_distinct_output_ops(&b);
    return clmlp_build_finish(&b, out);
}
