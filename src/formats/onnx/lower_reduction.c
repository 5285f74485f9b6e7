/* Reductions, ArgMax and softmax. */
#include "formats/onnx/lowering.h"
#include "model/compose.h"

#include <float.h>

typedef enum reduce_operator {
    SUM,
    MEAN,
    MAX,
    MIN,
    PRODUCT,
    L1,
    L2,
    SUM_SQUARE,
    LOG_SUM,
    LOG_SUM_EXP
} reduce_operator;

const symbolic_tensor *clmlp_onnx_build_vector_norm(onnx_importer *importer,
                                                    const symbolic_tensor *x, unsigned axis_mask,
                                                    int64_t p)
{
    if (p == 1)
        return clmlp_symbolic_reduce(importer, REDUCE_SUM, SYMBOLIC_MAP(importer, FN_ABS, x),
                                     axis_mask);
    if (p != 2)
        ABORT_UNSUPPORTED(importer, "a norm with p = %lld is not supported", (long long)p);
    return SYMBOLIC_MAP(importer, FN_SQRT,
                        clmlp_symbolic_reduce(importer, REDUCE_SUM,
                                              SYMBOLIC_MAP(importer, FN_MUL, x, x), axis_mask));
}

/* A pairwise tree of multiplications, since no reduction is a product. Exporters apply it to
 * shapes. */
static const symbolic_tensor *build_reduce_product(onnx_importer *importer,
                                                   const symbolic_tensor *x, unsigned axis_mask)
{
    axis_grouping grouping = clmlp_symbolic_group_axes(importer, x, axis_mask, "reduces over");
    x = clmlp_symbolic_reshape(
        importer, grouping.permuted,
        &(shape){
            2,
            {{grouping.group_count}, {clmlp_symbolic_count_elements(x) / grouping.group_count}}});
    for (size_t group_size = x->dims.axes[1].size; group_size > 1;
         group_size = x->dims.axes[1].size) {
        const symbolic_tensor *parts[] = {
            SYMBOLIC_MAP(importer, FN_MUL,
                         clmlp_symbolic_slice(importer, x, 1, 0, group_size / 2, 2),
                         clmlp_symbolic_slice(importer, x, 1, 1, group_size / 2, 2)),
            clmlp_symbolic_slice(importer, x, 1, (int64_t)group_size - 1, group_size % 2, 1)};
        x = clmlp_symbolic_concat(importer, parts, 2, 1);
    }
    return clmlp_symbolic_reshape(importer, x, &grouping.reduced_shape);
}

static const symbolic_tensor *build_log_sum_exp(onnx_importer *importer, const symbolic_tensor *x,
                                                unsigned axis_mask)
{
    /* Subtracting an infinite maximum would give NaN. */
    double limit = x->type == CLMLP_FLOAT64 ? DBL_MAX : FLT_MAX;
    const symbolic_tensor *max_value = clmlp_symbolic_reduce(importer, REDUCE_MAX, x, axis_mask);
    max_value = clmlp_symbolic_map_with_scalar(
        importer, FN_MIN, clmlp_symbolic_map_with_scalar(importer, FN_MAX, max_value, -limit),
        limit);
    const symbolic_tensor *sum = clmlp_symbolic_reduce(
        importer, REDUCE_SUM,
        SYMBOLIC_MAP(importer, FN_EXP, SYMBOLIC_MAP(importer, FN_SUB, x, max_value)), axis_mask);
    return SYMBOLIC_MAP(importer, FN_ADD, SYMBOLIC_MAP(importer, FN_LOG, sum), max_value);
}

static const symbolic_tensor *build_reduction(onnx_importer *importer, reduce_operator variant,
                                              const symbolic_tensor *x, unsigned axis_mask)
{
    switch (variant) {
    case SUM:
        return clmlp_symbolic_reduce(importer, REDUCE_SUM, x, axis_mask);
    case MEAN:
        return clmlp_symbolic_reduce(importer, REDUCE_MEAN, x, axis_mask);
    case MAX:
        return clmlp_symbolic_reduce(importer, REDUCE_MAX, x, axis_mask);
    case MIN:
        return SYMBOLIC_MAP(importer, FN_NEG,
                            clmlp_symbolic_reduce(importer, REDUCE_MAX,
                                                  SYMBOLIC_MAP(importer, FN_NEG, x), axis_mask));
    case PRODUCT:
        return build_reduce_product(importer, x, axis_mask);
    case L1:
    case L2:
        return clmlp_onnx_build_vector_norm(importer, x, axis_mask, variant == L1 ? 1 : 2);
    case SUM_SQUARE:
        return clmlp_symbolic_reduce(importer, REDUCE_SUM, SYMBOLIC_MAP(importer, FN_MUL, x, x),
                                     axis_mask);
    case LOG_SUM:
        return SYMBOLIC_MAP(importer, FN_LOG,
                            clmlp_symbolic_reduce(importer, REDUCE_SUM, x, axis_mask));
    case LOG_SUM_EXP:
        break;
    }
    return build_log_sum_exp(importer, x, axis_mask);
}

static const symbolic_tensor *lower_reduce(onnx_importer *importer, int variant)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    int_list axis_list = clmlp_onnx_get_int_list(importer, "axes", 1);
    unsigned axis_mask = clmlp_onnx_resolve_axis_mask(importer, axis_list, x->dims.rank);
    if (!axis_list.count && !clmlp_onnx_get_int_attribute(importer, "noop_with_empty_axes", 0))
        axis_mask = (1U << x->dims.rank) - 1;
    return clmlp_symbolic_drop_axes(
        importer, build_reduction(importer, (reduce_operator)variant, x, axis_mask),
        clmlp_onnx_get_int_attribute(importer, "keepdims", 1) ? 0 : axis_mask);
}

static const symbolic_tensor *lower_global_pool(onnx_importer *importer, int variant)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    return build_reduction(importer, (reduce_operator)variant, x, ((1U << x->dims.rank) - 1) & ~3U);
}

static const symbolic_tensor *lower_arg_min_max(onnx_importer *importer, int is_arg_min)
{
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    size_t axis_index = clmlp_onnx_resolve_axis(
        importer, clmlp_onnx_get_int_attribute(importer, "axis", 0), x->dims.rank);
    size_t size = x->dims.axes[axis_index].size;
    bool selects_last_index = clmlp_onnx_get_int_attribute(importer, "select_last_index", 0);
    if (is_arg_min)
        x = SYMBOLIC_MAP(importer, FN_NEG, x);
    if (selects_last_index)
        x = clmlp_symbolic_slice(importer, x, axis_index, (int64_t)size - 1, size, -1);
    axis_grouping grouping =
        clmlp_symbolic_group_axes(importer, x, 1U << axis_index, "reduces over");
    clmlp_builder *builder = &importer->builder;
    clmlp_operand index = clmlp_build_argmax(
        builder, clmlp_symbolic_build_op_result(importer, grouping.permuted), grouping.group_count);
    if (selects_last_index)
        index = BUILD_MAP(builder, FN_WHERE,
                          BUILD_MAP(builder, FN_LESS, index, clmlp_make_scalar(0)), index,
                          BUILD_MAP(builder, FN_SUB, clmlp_make_scalar((double)size - 1), index));
    return clmlp_symbolic_drop_axes(
        importer,
        clmlp_symbolic_wrap_op_result(importer, CLMLP_INT64, &grouping.reduced_shape, index),
        clmlp_onnx_get_int_attribute(importer, "keepdims", 1) ? 0 : 1U << axis_index);
}

const symbolic_tensor *clmlp_onnx_build_softmax(onnx_importer *importer, const symbolic_tensor *x,
                                                int64_t opset, bool is_log_softmax)
{
    /* Before opset 13, softmax flattens all axes from `axis` onward. */
    bool flattens_trailing_axes = opset < 13;
    size_t first_axis = clmlp_onnx_resolve_axis(
        importer,
        clmlp_onnx_get_int_attribute(importer, "axis",
                                     flattens_trailing_axes && x->dims.rank > 1 ? 1 : -1),
        x->dims.rank);
    axis_grouping grouping = clmlp_symbolic_group_axes(
        importer, x, flattens_trailing_axes ? ~0U << first_axis : 1U << first_axis,
        "normalises over");
    return clmlp_symbolic_ungroup_axes(
        importer, &grouping,
        clmlp_build_softmax(&importer->builder,
                            clmlp_symbolic_build_op_result(importer, grouping.permuted),
                            grouping.group_count, is_log_softmax));
}

static const symbolic_tensor *lower_softmax(onnx_importer *importer, int is_log_softmax)
{
    return clmlp_onnx_build_softmax(importer, clmlp_onnx_get_input(importer, 0), importer->opset,
                                    is_log_softmax);
}

#define REDUCE_OPERATOR(name, variant)                                                             \
    {                                                                                              \
        name, lower_reduce, variant, "axes keepdims noop_with_empty_axes"                          \
    }

const onnx_operator clmlp_onnx_reduction_operators[] = {
    REDUCE_OPERATOR("ReduceSum", SUM),
    REDUCE_OPERATOR("ReduceMean", MEAN),
    REDUCE_OPERATOR("ReduceMax", MAX),
    REDUCE_OPERATOR("ReduceMin", MIN),
    REDUCE_OPERATOR("ReduceProd", PRODUCT),
    REDUCE_OPERATOR("ReduceL1", L1),
    REDUCE_OPERATOR("ReduceL2", L2),
    REDUCE_OPERATOR("ReduceSumSquare", SUM_SQUARE),
    REDUCE_OPERATOR("ReduceLogSum", LOG_SUM),
    REDUCE_OPERATOR("ReduceLogSumExp", LOG_SUM_EXP),
    {"GlobalAveragePool", lower_global_pool, MEAN},
    {"GlobalMaxPool", lower_global_pool, MAX},
    {"ArgMax", lower_arg_min_max, false, "axis keepdims select_last_index"},
    {"ArgMin", lower_arg_min_max, true, "axis keepdims select_last_index"},
    {"Softmax", lower_softmax, false, "axis"},
    {"LogSoftmax", lower_softmax, true, "axis"},
    {0},
};
