/* Constants, and operators that change a shape without reordering elements. */
#include "formats/onnx/lowering.h"

#include <math.h>

const symbolic_tensor *clmlp_onnx_load_float_list_tensor(onnx_importer *importer,
                                                         const char *attribute)
{
    const onnx_attribute *list = clmlp_onnx_find_attribute(importer, attribute);
    if (!list)
        return NULL;
    symbolic_tensor *result =
        clmlp_symbolic_create_constant(importer, CLMLP_FLOAT32, &(shape){1, {{list->n_floats}}});
    for (size_t i = 0; i < list->n_floats; i++)
        clmlp_symbolic_set_element(importer, result, i, list->floats[i], 0);
    return result;
}

const symbolic_tensor *clmlp_onnx_load_int_list_tensor(onnx_importer *importer,
                                                       const char *attribute)
{
    int_list list = clmlp_onnx_get_int_list(importer, attribute, NO_INPUT_INDEX);
    if (!list.is_present)
        return NULL;
    symbolic_tensor *result =
        clmlp_symbolic_create_constant(importer, CLMLP_INT64, &(shape){1, {{list.count}}});
    for (size_t i = 0; i < list.count; i++)
        ((int64_t *)result->constant->tensor->data)[i] = list.items[i];
    return result;
}

static const symbolic_tensor *load_value_attribute(onnx_importer *importer)
{
    const onnx_attribute *value = clmlp_onnx_find_attribute(importer, "value");
    onnx_symbol *output =
        clmlp_onnx_find_symbol(&importer->symbol_table, importer->node->outputs[0]);
    return value && value->t && output ? clmlp_onnx_load_constant(importer, output, value->t)
                                       : NULL;
}

static const symbolic_tensor *lower_constant(onnx_importer *importer, int variant)
{
    (void)variant;
    if (clmlp_onnx_find_attribute(importer, "value_float"))
        return clmlp_symbolic_create_scalar(
            importer, CLMLP_FLOAT32, clmlp_onnx_get_float_attribute(importer, "value_float", 0));
    if (clmlp_onnx_find_attribute(importer, "value_int"))
        return clmlp_symbolic_create_scalar(
            importer, CLMLP_INT64, (double)clmlp_onnx_get_int_attribute(importer, "value_int", 0));
    if (clmlp_onnx_find_attribute(importer, "value_floats"))
        return clmlp_onnx_load_float_list_tensor(importer, "value_floats");
    if (clmlp_onnx_find_attribute(importer, "value_ints"))
        return clmlp_onnx_load_int_list_tensor(importer, "value_ints");
    const symbolic_tensor *stored = load_value_attribute(importer);
    if (!stored)
        ABORT_INVALID(importer, "it has no value attribute");
    return stored;
}

static size_t clamp_axis(int64_t signed_axis, size_t rank)
{
    signed_axis += signed_axis < 0 ? (int64_t)rank : 0;
    return signed_axis < 0 ? 0 : clmlp_min((size_t)signed_axis, rank);
}

static const symbolic_tensor *lower_shape(onnx_importer *importer, int variant)
{
    (void)variant;
    const shape *dims = &clmlp_onnx_get_input(importer, 0)->dims;
    size_t start = clamp_axis(clmlp_onnx_get_int_attribute(importer, "start", 0), dims->rank);
    size_t end =
        clmlp_max(start, clamp_axis(clmlp_onnx_get_int_attribute(importer, "end", CLMLP_MAX_RANK),
                                    dims->rank));
    symbolic_tensor *result =
        clmlp_symbolic_create_constant(importer, CLMLP_INT64, &(shape){1, {{end - start}}});
    for (size_t i = start; i < end; i++)
        clmlp_symbolic_set_element(importer, result, i - start, (double)dims->axes[i].size,
                                   dims->axes[i].symbolic_dim_mask);
    return result;
}

/* Unless `inferred_axis` is NULL, one size may be -1: it reads as 1, and its axis is stored. */
static shape read_shape(onnx_importer *importer, const symbolic_tensor *list, size_t *inferred_axis)
{
    shape dims = {0};
    for (size_t i = 0; i < clmlp_symbolic_count_elements(
                               clmlp_symbolic_require_integers(importer, list, "shape"));
         i++) {
        unsigned symbolic_dim_mask;
        double size = clmlp_symbolic_get_element(list, i, &symbolic_dim_mask);
        if (symbolic_dim_mask & DEPENDS_ON_ROW_INDEX_FLAG)
            ABORT_CROSS_ROW_DEPENDENCY(importer, "computes with an index along");
        if (size == -1 && !symbolic_dim_mask && inferred_axis && *inferred_axis == SIZE_MAX) {
            *inferred_axis = i;
            size = 1;
        }
        if (!(size >= 0 && size <= INT32_MAX))
            ABORT_IMPORT(importer, size > 0 ? CLMLP_ERROR_LIMIT : CLMLP_ERROR_FORMAT,
                         "axis size %.0f is outside the range 0 to %d", size, INT32_MAX);
        clmlp_shape_append_axis(importer, &dims, (axis){(size_t)size, symbolic_dim_mask});
    }
    return dims;
}

static const symbolic_tensor *lower_constant_of_shape(onnx_importer *importer, int variant)
{
    (void)variant;
    shape dims = read_shape(importer, clmlp_onnx_get_input(importer, 0), NULL);
    const symbolic_tensor *fill_value = load_value_attribute(importer);
    if (fill_value && clmlp_symbolic_count_elements(fill_value) != 1)
        ABORT_INVALID(importer, "its value attribute has %zu elements, expected 1",
                      clmlp_symbolic_count_elements(fill_value));
    clmlp_shape_require_batch_axis_order(importer, &dims);
    return clmlp_symbolic_expand(importer,
                                 fill_value
                                     ? clmlp_symbolic_reshape(importer, fill_value, &(shape){0})
                                     : clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, 0),
                                 &dims);
}

/* A range over a batch axis serves as the indices of a slice assignment. */
static const symbolic_tensor *lower_range(onnx_importer *importer, int variant)
{
    (void)variant;
    double bounds[3];
    unsigned masks[3];
    for (size_t i = 0; i < 3; i++) {
        const symbolic_tensor *bound =
            clmlp_symbolic_require_constant(importer, clmlp_onnx_get_input(importer, i), "bounds");
        if (clmlp_symbolic_count_elements(bound) != 1)
            ABORT_INVALID(importer, "its input %zu is not a scalar", i + 1);
        bounds[i] = clmlp_symbolic_get_element(bound, 0, &masks[i]);
    }
    clmlp_type type = clmlp_onnx_get_input(importer, 0)->type;
    if (masks[0] || masks[2] || masks[1] & DEPENDS_ON_ROW_INDEX_FLAG ||
        (masks[1] && (bounds[0] != 0 || bounds[1] != 1 || bounds[2] != 1)))
        ABORT_CROSS_ROW_DEPENDENCY(importer, "computes with the length of");
    double count = fmax(ceil((bounds[1] - bounds[0]) / bounds[2]), 0);
    if (!(count <= INT32_MAX))
        ABORT_IMPORT(importer, CLMLP_ERROR_LIMIT, "its %g elements exceed the limit of %d", count,
                     INT32_MAX);
    symbolic_tensor *range =
        clmlp_symbolic_create_constant(importer, type, &(shape){1, {{(size_t)count, masks[1]}}});
    bool is_row_index = masks[1] && clmlp_shape_get_declared_batch_size(importer, masks[1]) != 1;
    for (size_t i = 0; i < (size_t)count; i++)
        clmlp_symbolic_set_element(importer, range, i,
                                   is_row_index ? 1 : bounds[0] + (double)i * bounds[2],
                                   is_row_index ? masks[1] | DEPENDS_ON_ROW_INDEX_FLAG : 0);
    return range;
}

static const symbolic_tensor *lower_expand(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    shape target = read_shape(importer, clmlp_onnx_get_input(importer, 1), NULL);
    /* A file with a fixed batch size has that size as a literal in the target shape. */
    for (size_t i = 1; i <= clmlp_min(target.rank, x->dims.rank); i++) {
        axis source_axis = x->dims.axes[x->dims.rank - i];
        axis *target_axis = &target.axes[target.rank - i];
        if (source_axis.symbolic_dim_mask && !target_axis->symbolic_dim_mask && target_axis->size &&
            target_axis->size == source_axis.size * clmlp_shape_get_declared_batch_size(
                                                        importer, source_axis.symbolic_dim_mask))
            *target_axis = source_axis;
    }
    target = clmlp_shape_broadcast(importer, &x->dims, &target);
    return clmlp_symbolic_expand(importer, x, &target);
}

static const symbolic_tensor *lower_reshape(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    size_t inferred_axis = SIZE_MAX;
    shape target = read_shape(importer, clmlp_onnx_get_input(importer, 1), &inferred_axis);
    for (size_t i = 0; i < target.rank; i++)
        if (target.axes[i].size == 0 && i < x->dims.rank &&
            !clmlp_onnx_get_int_attribute(importer, "allowzero", 0))
            target.axes[i] = x->dims.axes[i];
    target = clmlp_shape_reshape(importer, &x->dims, &target, inferred_axis);
    return clmlp_symbolic_reshape(importer, x, &target);
}

static const symbolic_tensor *lower_flatten(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    int64_t signed_axis = clmlp_onnx_get_int_attribute(importer, "axis", 1);
    size_t split_axis = signed_axis == (int64_t)x->dims.rank
                            ? x->dims.rank
                            : clmlp_onnx_resolve_axis(importer, signed_axis, x->dims.rank);
    shape target = {2,
                    {{clmlp_shape_multiply_sizes(&x->dims, 0, split_axis)},
                     {clmlp_shape_multiply_sizes(&x->dims, split_axis, x->dims.rank)}}};
    for (size_t i = 0; i < x->dims.rank; i++)
        target.axes[i >= split_axis].symbolic_dim_mask |= x->dims.axes[i].symbolic_dim_mask;
    target = clmlp_shape_reshape(importer, &x->dims, &target, SIZE_MAX);
    return clmlp_symbolic_reshape(importer, x, &target);
}

static const symbolic_tensor *lower_squeeze(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    int_list axis_list = clmlp_onnx_get_int_list(importer, "axes", 1);
    unsigned axis_mask = clmlp_onnx_resolve_axis_mask(importer, axis_list, x->dims.rank);
    for (size_t i = 0; i < x->dims.rank; i++) {
        axis input_axis = x->dims.axes[i];
        if (!axis_list.count && input_axis.size * clmlp_shape_get_declared_batch_size(
                                                      importer, input_axis.symbolic_dim_mask) ==
                                    1)
            axis_mask |= 1U << i;
        if ((axis_mask & (1U << i)) && input_axis.size != 1)
            ABORT_INVALID(importer, "axis %zu has size %zu, expected 1", i, input_axis.size);
    }
    if (!clmlp_onnx_is_batch_size_one(importer))
        clmlp_shape_require_non_batch_axes(importer, &x->dims, axis_mask, "removes");
    return clmlp_symbolic_drop_axes(importer, x, axis_mask);
}

static const symbolic_tensor *lower_unsqueeze(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    int_list axis_list = clmlp_onnx_get_int_list(importer, "axes", 1);
    size_t rank = x->dims.rank + axis_list.count;
    if (rank > CLMLP_MAX_RANK)
        ABORT_IMPORT(importer, CLMLP_ERROR_LIMIT, "rank %zu exceeds the limit of %d", rank,
                     CLMLP_MAX_RANK);
    unsigned axis_mask = clmlp_onnx_resolve_axis_mask(importer, axis_list, rank);
    shape dims = {0};
    for (size_t i = 0, input_axis_index = 0; i < rank; i++) {
        if (!(axis_mask & (1U << i)) && input_axis_index == x->dims.rank)
            ABORT_INVALID(importer, "its axes list contains a duplicate");
        clmlp_shape_append_axis(
            importer, &dims, axis_mask & (1U << i) ? (axis){1} : x->dims.axes[input_axis_index++]);
    }
    return clmlp_symbolic_reshape(importer, x, &dims);
}

const onnx_operator clmlp_onnx_shape_operators[] = {
    {"Constant", lower_constant, 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", lower_constant_of_shape, 0, "value"},
    {"Shape", lower_shape, 0, "start end"},
    {"Range", lower_range},
    {"Expand", lower_expand},
    {"Reshape", lower_reshape, 0, "allowzero"},
    {"Flatten", lower_flatten, 0, "axis"},
    {"Squeeze", lower_squeeze, 0, "axes"},
    {"Unsqueeze", lower_unsqueeze, 0, "axes"},
    {0},
};
