/* Shortens the pointwise parts of a graph, for kernels that store each operation's result. Repeated
 * differentiation leaves many equal operations, and many products that are only added. */
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <math.h>

static bool are_equal_pointwise_ops(const clmlp_op *a, const clmlp_op *b)
{
    bool are_equal = b->kind == OP_MAP && a->function == b->function && a->width == b->width;
    for (size_t k = 0; are_equal && k < a->operand_count; k++) {
        clmlp_operand x = a->operands[k];
        clmlp_operand y = b->operands[k];
        are_equal = x.kind == y.kind &&
                    (x.kind == OPERAND_SCALAR
                         ? x.scalar == y.scalar && !signbit(x.scalar) == !signbit(y.scalar)
                         : x.index == y.index);
    }
    return are_equal;
}

static clmlp_operand reuse_equal_pointwise_op(clmlp_rewriter *r, size_t index)
{
    clmlp_op op = r->source_model->ops[index];
    for (size_t k = 0; op.kind == OP_MAP && k < op.operand_count; k++)
        op.operands[k] = clmlp_rewriter_map_operand(r, op.operands[k]);
    size_t first_candidate = 0;
    for (size_t k = 0; op.kind == OP_MAP && k < op.operand_count; k++)
        if (clmlp_is_op_result(op.operands[k]))
            first_candidate = clmlp_max(first_candidate, op.operands[k].index);
    for (size_t i = first_candidate; op.kind == OP_MAP && i < r->b.model->op_count; i++)
        if (are_equal_pointwise_ops(&op, &r->b.model->ops[i]))
            return clmlp_make_op_result_operand(i);
    return CLMLP_NO_OPERAND;
}

static clmlp_operand fuse_multiply_add(clmlp_rewriter *r, size_t index)
{
    const clmlp_op *sum = &r->source_model->ops[index];
    for (size_t k = 2; clmlp_is_map(sum, FN_ADD) && k-- > 0;) {
        clmlp_operand term = sum->operands[k];
        const clmlp_op *product =
            clmlp_is_op_result(term) ? &r->source_model->ops[term.index] : sum;
        if (clmlp_is_map(product, FN_MUL) && r->use_counts[term.index] == 1)
            return clmlp_build_map(
                &r->b, FN_AFFINE,
                (clmlp_operand[]){clmlp_rewriter_map_operand(r, product->operands[0]),
                                  clmlp_rewriter_map_operand(r, product->operands[1]),
                                  clmlp_rewriter_map_operand(r, sum->operands[!k])});
    }
    return CLMLP_NO_OPERAND;
}

clmlp_status clmlp_pass_merge_pointwise(const clmlp_model *model, clmlp_model **out,
                                        clmlp_error *err)
{
    clmlp_model *without_duplicates;
    CLMLP_TRY(clmlp_rewrite_model(model, reuse_equal_pointwise_op, NULL, &without_duplicates, err));
    clmlp_status status =
        clmlp_rewrite_model(without_duplicates, fuse_multiply_add, NULL, out, err);
    clmlp_model_destroy(without_duplicates);
    return status;
}
