#include "formats/onnx/symbolic_tensor.h"
#include "model/lookup.h"
#include "model/reference.h"

axis_grouping clmlp_symbolic_group_axes(onnx_importer *importer, const symbolic_tensor *t,
                                        unsigned axis_mask, const char *error_verb)
{
    axis_grouping grouping = {.group_count = 1, .reduced_shape = t->dims};
    size_t axis_count = 0;
    clmlp_shape_require_non_batch_axes(importer, &t->dims, axis_mask, error_verb);
    if (clmlp_symbolic_count_elements(t) == 0)
        ABORT_UNSUPPORTED(importer, "its input is empty");
    for (unsigned is_grouped = 0; is_grouped < 2; is_grouped++) {
        for (size_t i = 0; i < t->dims.rank; i++) {
            if (((axis_mask >> i) & 1) != is_grouped)
                continue;
            grouping.axis_order[axis_count++] = i;
            if (is_grouped)
                grouping.reduced_shape.axes[i].size = 1;
        }
    }
    grouping.group_count = clmlp_shape_count_elements(&grouping.reduced_shape);
    grouping.permuted = clmlp_symbolic_permute(importer, t, grouping.axis_order);
    return grouping;
}

const symbolic_tensor *clmlp_symbolic_ungroup_axes(onnx_importer *importer,
                                                   const axis_grouping *grouping,
                                                   clmlp_operand result)
{
    size_t inverse_order[CLMLP_MAX_RANK] = {0};
    for (size_t i = 0; i < grouping->permuted->dims.rank; i++)
        inverse_order[grouping->axis_order[i]] = i;
    return clmlp_symbolic_permute(importer,
                                  clmlp_symbolic_wrap_op_result(importer, grouping->permuted->type,
                                                                &grouping->permuted->dims, result),
                                  inverse_order);
}

/* Returns a LOOKUP that adds the rows itself, or NULL unless `t` is a lookup's rows and the axes in
 * `axis_mask` are the last ones of its indices. */
static const symbolic_tensor *fuse_sum_into_lookup(onnx_importer *importer,
                                                   const symbolic_tensor *t, unsigned axis_mask)
{
    if (t->constant || t->label_table || !clmlp_type_is_float(t->type) ||
        importer->builder.model->ops[t->op_result.index].kind != OP_LOOKUP)
        return NULL;
    clmlp_op op = importer->builder.model->ops[t->op_result.index];
    shape dims = t->dims;
    size_t end_axis = 0;
    size_t group_size = 1;
    for (size_t i = 0; i < dims.rank; i++) {
        if (!(axis_mask >> i & 1))
            continue;
        if ((end_axis && end_axis != i) || dims.axes[i].symbolic_dim_mask)
            return NULL;
        end_axis = i + 1;
        group_size *= dims.axes[i].size;
        dims.axes[i].size = 1;
    }
    if (clmlp_shape_multiply_sizes(&dims, end_axis, dims.rank) !=
        clmlp_get_lookup_table(importer->builder.model, &op).width)
        return NULL;
    op.bag_size *= group_size;
    op.width /= group_size;
    return clmlp_symbolic_wrap_op_result(importer, t->type, &dims,
                                         clmlp_build_op(&importer->builder, &op));
}

const symbolic_tensor *clmlp_symbolic_reduce(onnx_importer *importer, clmlp_reduction reduction,
                                             const symbolic_tensor *t, unsigned axis_mask)
{
    const symbolic_tensor *sums = reduction == REDUCE_SUM || reduction == REDUCE_MEAN
                                      ? fuse_sum_into_lookup(importer, t, axis_mask)
                                      : NULL;
    if (sums && reduction == REDUCE_MEAN)
        return clmlp_symbolic_map_with_scalar(importer, FN_DIV, sums,
                                              (double)clmlp_symbolic_count_elements(t) /
                                                  (double)clmlp_symbolic_count_elements(sums));
    if (sums)
        return sums;
    axis_grouping grouping = clmlp_symbolic_group_axes(importer, t, axis_mask, "reduces over");
    if (!t->constant) {
        bool is_boolean_sum =
            reduction == REDUCE_SUM && t->type != CLMLP_BOOL && clmlp_get_type_size(t->type) > 2 &&
            importer->builder.model->ops[t->op_result.index].type == VALUE_BOOLEAN;
        if (t->type == CLMLP_STRING ||
            (!clmlp_type_is_float(t->type) && reduction != REDUCE_MAX && !is_boolean_sum))
            ABORT_UNSUPPORTED(importer, "arithmetic on non-constant %s tensors is not supported",
                              clmlp_type_name(t->type));
        return clmlp_symbolic_wrap_op_result(
            importer, t->type, &grouping.reduced_shape,
            clmlp_build_reduce(&importer->builder, reduction,
                               clmlp_symbolic_build_op_result(importer, grouping.permuted),
                               grouping.group_count));
    }
    size_t group_size = clmlp_symbolic_count_elements(t) / grouping.group_count;
    clmlp_onnx_consume_constant_folding_budget(importer, clmlp_symbolic_count_elements(t));
    double *x = clmlp_onnx_allocate(importer, &importer->scratch_pool, group_size, sizeof *x);
    symbolic_tensor *result =
        clmlp_symbolic_create_constant(importer, t->type, &grouping.reduced_shape);
    for (size_t group = 0; group < grouping.group_count; group++) {
        for (size_t i = 0; i < group_size; i++)
            x[i] = clmlp_symbolic_get_concrete_element(importer, grouping.permuted,
                                                       group * group_size + i);
        clmlp_symbolic_set_element(importer, result, group,
                                   clmlp_evaluate_reduction(reduction, x, group_size), 0);
    }
    return result;
}

const symbolic_tensor *clmlp_symbolic_drop_axes(onnx_importer *importer, const symbolic_tensor *t,
                                                unsigned axis_mask)
{
    shape dims = {0};
    for (size_t i = 0; i < t->dims.rank; i++)
        if (!(axis_mask & (1U << i)))
            clmlp_shape_append_axis(importer, &dims, t->dims.axes[i]);
    return clmlp_symbolic_reshape(importer, t, &dims);
}
