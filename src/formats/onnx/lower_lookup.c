/* Operators whose indices depend on the inputs. */
#include "formats/onnx/lowering.h"

#include <math.h>

const symbolic_tensor *clmlp_onnx_build_range(onnx_importer *importer, clmlp_type type,
                                              size_t count)
{
    symbolic_tensor *range = clmlp_symbolic_create_constant(importer, type, &(shape){1, {{count}}});
    for (size_t i = 0; i < count; i++)
        clmlp_symbolic_set_element(importer, range, i, (double)i, 0);
    return range;
}

const symbolic_tensor *clmlp_onnx_propagate_nan(onnx_importer *importer,
                                                const symbolic_tensor *source,
                                                const symbolic_tensor *result)
{
    source = clmlp_symbolic_change_declared_type(importer, source, CLMLP_FLOAT32);
    return SYMBOLIC_MAP(importer, FN_WHERE, SYMBOLIC_MAP(importer, FN_EQUAL, source, source),
                        result, source);
}

/* ArgMax gives -1 for a row with NaN, which must not count from the end. */
static const symbolic_tensor *replace_invalid_argmax_indices(onnx_importer *importer,
                                                             const symbolic_tensor *indices)
{
    if (clmlp_type_is_float(indices->type) || indices->type == CLMLP_STRING)
        ABORT_INVALID(importer, "its indices must be integers, not %s",
                      clmlp_type_name(indices->type));
    clmlp_builder *builder = &importer->builder;
    clmlp_operand value = clmlp_symbolic_build_op_result(importer, indices);
    if (builder->status == CLMLP_OK && builder->model->ops[value.index].type == VALUE_INDEX)
        value =
            BUILD_MAP(builder, FN_WHERE, BUILD_MAP(builder, FN_LESS, value, clmlp_make_scalar(0)),
                      clmlp_make_scalar(NAN), value);
    return clmlp_symbolic_wrap_op_result(importer, indices->type, &indices->dims, value);
}

/* Returns non-negative indices, as float32. */
static const symbolic_tensor *resolve_indices(onnx_importer *importer,
                                              const symbolic_tensor *indices, size_t axis_size)
{
    symbolic_tensor *range =
        clmlp_symbolic_copy(importer, clmlp_onnx_build_range(importer, CLMLP_FLOAT32, axis_size));
    range->constant->name = clmlp_onnx_get_node_name(importer->node);
    return clmlp_symbolic_gather_from_table(
        importer, range, replace_invalid_argmax_indices(importer, indices), INDEX_CHECK_IN_RANGE);
}

const symbolic_tensor *clmlp_onnx_select_by_mask(onnx_importer *importer,
                                                 const symbolic_tensor *mask,
                                                 const symbolic_tensor *values)
{
    const symbolic_tensor *masked_values =
        SYMBOLIC_MAP(importer, FN_WHERE, mask,
                     clmlp_symbolic_change_declared_type(importer, values, CLMLP_FLOAT32),
                     clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, -0.0));
    return clmlp_symbolic_reduce(importer, REDUCE_SUM, masked_values,
                                 1U << (masked_values->dims.rank - 1));
}

/* `candidates` has, along one more axis, what each of `resolved_indices` chooses from. */
static const symbolic_tensor *select_candidates(onnx_importer *importer,
                                                const symbolic_tensor *candidates,
                                                const symbolic_tensor *resolved_indices)
{
    shape dims = resolved_indices->dims;
    clmlp_shape_append_axis(importer, &dims, (axis){1});
    const symbolic_tensor *column = clmlp_symbolic_reshape(importer, resolved_indices, &dims);
    const symbolic_tensor *range =
        clmlp_onnx_build_range(importer, CLMLP_FLOAT32, candidates->dims.axes[dims.rank - 1].size);
    const symbolic_tensor *selected = clmlp_onnx_propagate_nan(
        importer, column,
        clmlp_onnx_select_by_mask(importer, SYMBOLIC_MAP(importer, FN_EQUAL, column, range),
                                  candidates));
    return clmlp_symbolic_change_declared_type(
        importer, clmlp_symbolic_drop_axes(importer, selected, 1U << (dims.rank - 1)),
        candidates->type);
}

/* Moves the axes of the indices, which are the first index_rank ones of `t`, to axis_index. */
static const symbolic_tensor *move_index_axes(onnx_importer *importer, const symbolic_tensor *t,
                                              size_t index_rank, size_t axis_index)
{
    size_t axis_order[CLMLP_MAX_RANK] = {0};
    for (size_t i = 0; i < t->dims.rank; i++)
        axis_order[i] = i < axis_index                ? index_rank + i
                        : i < axis_index + index_rank ? i - axis_index
                                                      : i;
    return clmlp_symbolic_permute(importer, t, axis_order);
}

const symbolic_tensor *clmlp_onnx_gather_dynamically(onnx_importer *importer,
                                                     const symbolic_tensor *data,
                                                     const symbolic_tensor *indices,
                                                     size_t axis_index)
{
    if (!clmlp_onnx_is_batch_size_one(importer))
        clmlp_shape_require_non_batch_axes(importer, &data->dims, 1U << axis_index,
                                           "gathers along");
    if (data->constant) {
        size_t axis_order[CLMLP_MAX_RANK] = {axis_index};
        for (size_t i = 1; i < data->dims.rank; i++)
            axis_order[i] = i - (i <= axis_index);
        const symbolic_tensor *rows = clmlp_symbolic_gather_from_table(
            importer, clmlp_symbolic_permute(importer, data, axis_order),
            replace_invalid_argmax_indices(importer, indices), INDEX_CHECK_IN_RANGE);
        return move_index_axes(importer, rows, indices->dims.rank, axis_index);
    }
    int64_t data_strides[CLMLP_MAX_RANK];
    int64_t strides[CLMLP_MAX_RANK] = {0};
    shape dims = {0};
    shape index_dims = {0};
    clmlp_shape_compute_strides(&data->dims, data_strides);
    for (size_t i = 0; i < data->dims.rank; i++) {
        for (size_t k = 0; k < (i == axis_index ? indices->dims.rank : 1); k++) {
            clmlp_shape_append_axis(importer, &dims,
                                    i == axis_index ? (axis){1} : data->dims.axes[i]);
            clmlp_shape_append_axis(importer, &index_dims,
                                    i == axis_index ? indices->dims.axes[k] : (axis){1});
            strides[dims.rank - 1] = data_strides[i];
        }
    }
    size_t axis_size = data->dims.axes[axis_index].size;
    for (size_t i = 0; clmlp_onnx_is_batch_size_one(importer) && i < index_dims.rank; i++)
        index_dims.axes[i].symbolic_dim_mask = 0;
    clmlp_shape_append_axis(importer, &dims, (axis){axis_size});
    strides[dims.rank - 1] = data_strides[axis_index];
    return select_candidates(
        importer, clmlp_symbolic_gather_strided(importer, data, &dims, 0, strides),
        clmlp_symbolic_reshape(importer, resolve_indices(importer, indices, axis_size),
                               &index_dims));
}

static const symbolic_tensor *lower_gather_elements(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *data = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *indices = clmlp_onnx_get_input(importer, 1);
    size_t axis_index = clmlp_onnx_resolve_axis(
        importer, clmlp_onnx_get_int_attribute(importer, "axis", 0), data->dims.rank);
    shape dims = clmlp_onnx_check_indices_shape(importer, data, indices, axis_index);
    if (indices->constant)
        return clmlp_symbolic_gather(
            importer, &data, 1, &dims,
            clmlp_onnx_compute_element_offsets(importer, data, indices, axis_index));
    int64_t strides[CLMLP_MAX_RANK];
    size_t axis_size = data->dims.axes[axis_index].size;
    const symbolic_tensor *resolved_indices =
        clmlp_symbolic_reshape(importer, resolve_indices(importer, indices, axis_size), &dims);
    clmlp_shape_compute_strides(&data->dims, strides);
    clmlp_shape_append_axis(importer, &dims, (axis){axis_size});
    strides[dims.rank - 1] = strides[axis_index];
    strides[axis_index] = 0;
    return select_candidates(importer,
                             clmlp_symbolic_gather_strided(importer, data, &dims, 0, strides),
                             resolved_indices);
}

/* An index that is out of range selects no class, as ONNX specifies. */
static const symbolic_tensor *lower_one_hot(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *indices =
        clmlp_onnx_build_cast(importer, clmlp_onnx_get_input(importer, 0), CLMLP_INT64);
    const symbolic_tensor *depth =
        clmlp_symbolic_require_constant(importer, clmlp_onnx_get_input(importer, 1), "depth");
    const symbolic_tensor *values = clmlp_onnx_get_input(importer, 2);
    double class_count = clmlp_symbolic_count_elements(depth) == 1
                             ? trunc(clmlp_symbolic_get_concrete_element(importer, depth, 0))
                             : 0;
    if (!(class_count >= 1 && class_count <= (double)CLMLP_MAX_WIDTH) || values->dims.rank != 1 ||
        values->dims.axes[0].size != 2)
        ABORT_INVALID(importer, "it needs one depth from 1 to %zu, and a list of 2 values",
                      CLMLP_MAX_WIDTH);
    size_t rank = indices->dims.rank + 1;
    size_t axis_index =
        clmlp_onnx_resolve_axis(importer, clmlp_onnx_get_int_attribute(importer, "axis", -1), rank);
    const symbolic_tensor *x = clmlp_symbolic_change_declared_type(
        importer, indices->constant ? indices : replace_invalid_argmax_indices(importer, indices),
        CLMLP_FLOAT32);
    x = clmlp_symbolic_insert_axis(importer, x, rank - 1 - axis_index);
    if (importer->opset >= 11)
        x = SYMBOLIC_MAP(importer, FN_WHERE,
                         clmlp_symbolic_map_with_scalar(importer, FN_LESS, x, 0),
                         clmlp_symbolic_map_with_scalar(importer, FN_ADD, x, class_count), x);
    const symbolic_tensor *classes =
        clmlp_onnx_build_range(importer, CLMLP_FLOAT32, (size_t)class_count);
    while (classes->dims.rank < rank - axis_index)
        classes = clmlp_symbolic_insert_axis(importer, classes, 0);
    importer->builder.composite_op_name = "one_hot";
    const symbolic_tensor *result =
        SYMBOLIC_MAP(importer, FN_WHERE, SYMBOLIC_MAP(importer, FN_EQUAL, x, classes),
                     clmlp_symbolic_slice(importer, values, 0, 1, 1, 1),
                     clmlp_symbolic_slice(importer, values, 0, 0, 1, 1));
    return clmlp_onnx_propagate_nan(importer, x, result);
}

const onnx_operator clmlp_onnx_lookup_operators[] = {
    {"GatherElements", lower_gather_elements, 0, "axis"},
    {"OneHot", lower_one_hot, 0, "axis"},
    {0},
};
