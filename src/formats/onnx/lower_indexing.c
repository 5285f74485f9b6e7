/* Operators that gather, concatenate or permute elements. */
#include "formats/onnx/lowering.h"

static const symbolic_tensor *lower_transpose(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    size_t rank = x->dims.rank;
    int_list permutation = clmlp_onnx_get_int_list(importer, "perm", NO_INPUT_INDEX);
    size_t axis_order[CLMLP_MAX_RANK] = {0};
    if (permutation.is_present &&
        (permutation.count != rank ||
         clmlp_onnx_resolve_axis_mask(importer, permutation, rank) != (1U << rank) - 1))
        ABORT_INVALID(importer, "its perm attribute is not a permutation of %zu axes", rank);
    for (size_t i = 0; i < rank; i++)
        axis_order[i] = permutation.is_present
                            ? clmlp_onnx_resolve_axis(importer, permutation.items[i], rank)
                            : rank - 1 - i;
    return clmlp_symbolic_permute(importer, x, axis_order);
}

static const symbolic_tensor *lower_concat(onnx_importer *importer, int variant)
{
    (void)variant;
    size_t axis_index =
        clmlp_onnx_resolve_axis(importer, clmlp_onnx_get_int_attribute(importer, "axis", 1),
                                clmlp_onnx_get_input(importer, 0)->dims.rank);
    const symbolic_tensor **parts =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, importer->node->n_inputs,
                            sizeof(const symbolic_tensor *));
    for (size_t i = 0; i < importer->node->n_inputs; i++)
        parts[i] = clmlp_onnx_get_input(importer, i);
    return clmlp_symbolic_concat(importer, parts, importer->node->n_inputs, axis_index);
}

static int64_t clamp_int64(int64_t value, int64_t low, int64_t high)
{
    return value > high ? high : value < low ? low : value;
}

static const symbolic_tensor *slice_axis(onnx_importer *importer, const symbolic_tensor *x,
                                         size_t axis_index, int64_t start, int64_t end,
                                         int64_t step)
{
    axis sliced_axis = x->dims.axes[axis_index];
    int64_t size = (int64_t)sliced_axis.size;
    size_t declared_size =
        clmlp_shape_get_declared_batch_size(importer, sliced_axis.symbolic_dim_mask);
    if (step == 0)
        ABORT_INVALID(importer, "it has a step of 0");
    if (start == 0 && step == 1 && end > 0 &&
        (end >= INT32_MAX ||
         (declared_size &&
          (size_t)end >= clmlp_multiply_saturating(sliced_axis.size, declared_size))))
        return x;
    start = clamp_int64(start < 0 ? start + size : start, 0, step > 0 ? size : size - 1);
    end = clamp_int64(end < 0 ? end + size : end, step > 0 ? 0 : -1, step > 0 ? size : size - 1);
    int64_t distance = step > 0 ? end - start : start - end;
    size_t count =
        distance > 0 ? clmlp_divide_up((size_t)distance, (size_t)(step > 0 ? step : -step)) : 0;
    return clmlp_symbolic_slice(importer, x, axis_index, start, count, step);
}

static const symbolic_tensor *lower_slice(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    int_list starts = clmlp_onnx_get_int_list(importer, "starts", 1);
    int_list ends = clmlp_onnx_get_int_list(importer, "ends", 2);
    int_list axis_list = clmlp_onnx_get_int_list(importer, "axes", 3);
    int_list steps = clmlp_onnx_get_int_list(importer, "steps", 4);
    if (starts.count > x->dims.rank || ends.count != starts.count ||
        (axis_list.is_present && axis_list.count != starts.count) ||
        (steps.is_present && steps.count != starts.count))
        ABORT_INVALID(
            importer,
            "its starts, ends, axes and steps differ in length or exceed the input's rank");
    for (size_t i = 0; i < starts.count; i++) {
        size_t axis_index = clmlp_onnx_resolve_axis(
            importer, axis_list.is_present ? axis_list.items[i] : (int64_t)i, x->dims.rank);
        x = slice_axis(importer, x, axis_index, starts.items[i], ends.items[i],
                       steps.is_present ? steps.items[i] : 1);
    }
    return x;
}

static const symbolic_tensor *lower_split(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    size_t axis_index = clmlp_onnx_resolve_axis(
        importer, clmlp_onnx_get_int_attribute(importer, "axis", 0), x->dims.rank);
    clmlp_shape_require_non_batch_axes(importer, &x->dims, 1U << axis_index, "splits");
    size_t size = x->dims.axes[axis_index].size;
    size_t part_count = importer->node->n_outputs;
    int_list sizes = clmlp_onnx_get_int_list(importer, "split", 1);
    if (sizes.count && sizes.count != part_count)
        ABORT_INVALID(importer, "it has %zu split sizes for %zu outputs", sizes.count, part_count);
    const symbolic_tensor *first_part = NULL;
    size_t start = 0;
    for (size_t i = 0; i < part_count; i++) {
        size_t count = sizes.count ? (size_t)sizes.items[i]
                                   : clmlp_min(clmlp_divide_up(size, part_count), size - start);
        if (count > size - start || (i == part_count - 1 && count != size - start))
            ABORT_INVALID(importer, "its split sizes do not sum to the axis size %zu", size);
        const symbolic_tensor *part =
            clmlp_symbolic_slice(importer, x, axis_index, (int64_t)start, count, 1);
        clmlp_onnx_set_output(importer, i, part);
        first_part = i ? first_part : part;
        start += count;
    }
    return first_part;
}

static bool is_label_lookup(const onnx_importer *importer, const symbolic_tensor *table,
                            const symbolic_tensor *indices)
{
    return table->constant && table->dims.rank == 1 && !clmlp_type_is_float(table->type) &&
           !indices->label_table && clmlp_symbolic_count_elements(table) &&
           importer->builder.model->ops[indices->op_result.index].kind == OP_ARGMAX;
}

/* The value remains a class index. The attached label table becomes part of the output port. */
static const symbolic_tensor *look_up_labels(onnx_importer *importer, const symbolic_tensor *table,
                                             const symbolic_tensor *indices)
{
    const clmlp_op *argmax = &importer->builder.model->ops[indices->op_result.index];
    size_t class_count = clmlp_op_get_input_width(importer->builder.model, argmax) / argmax->width;
    if (class_count > clmlp_symbolic_count_elements(table))
        ABORT_INVALID(importer, "it has %zu labels for %zu classes",
                      clmlp_symbolic_count_elements(table), class_count);
    symbolic_tensor *result = clmlp_symbolic_copy(importer, indices);
    result->type = table->type;
    result->label_table = table;
    return result;
}

const symbolic_tensor *clmlp_onnx_build_gather(onnx_importer *importer, const symbolic_tensor *data,
                                               const symbolic_tensor *indices, size_t axis_index)
{
    if (!indices->constant)
        return is_label_lookup(importer, data, indices)
                   ? look_up_labels(importer, data, indices)
                   : clmlp_onnx_gather_dynamically(importer, data, indices, axis_index);
    if (!clmlp_onnx_is_batch_size_one(importer))
        clmlp_shape_require_non_batch_axes(importer, &data->dims, 1U << axis_index,
                                           "gathers along");
    shape dims = {0};
    for (size_t i = 0; i < data->dims.rank; i++)
        for (size_t k = 0; k < (i == axis_index ? indices->dims.rank : 1); k++)
            clmlp_shape_append_axis(importer, &dims,
                                    i == axis_index ? indices->dims.axes[k] : data->dims.axes[i]);
    clmlp_shape_require_batch_axis_order(importer, &dims);

    size_t count = clmlp_shape_count_elements(&dims);
    size_t size = data->dims.axes[axis_index].size;
    size_t inner_size = clmlp_shape_multiply_sizes(&data->dims, axis_index + 1, data->dims.rank);
    size_t index_count = clmlp_symbolic_count_elements(
        clmlp_symbolic_require_integers(importer, indices, "indices"));
    uint32_t *source_indices = clmlp_symbolic_allocate_indices(importer, count);
    for (size_t i = 0; i < count; i++) {
        double index =
            clmlp_symbolic_get_concrete_element(importer, indices, i / inner_size % index_count);
        if (!(index >= -(double)size && index < (double)size))
            ABORT_INVALID(importer, "index %.0f is out of range for an axis of size %zu", index,
                          size);
        size_t wrapped_index = (size_t)(index < 0 ? index + (double)size : index);
        source_indices[i] =
            (uint32_t)((i / inner_size / index_count * size + wrapped_index) * inner_size +
                       i % inner_size);
    }
    return clmlp_symbolic_gather(importer, &data, 1, &dims, source_indices);
}

static const symbolic_tensor *lower_gather(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *data = clmlp_onnx_get_input(importer, 0);
    return clmlp_onnx_build_gather(
        importer, data, clmlp_onnx_get_input(importer, 1),
        clmlp_onnx_resolve_axis(importer, clmlp_onnx_get_int_attribute(importer, "axis", 0),
                                data->dims.rank));
}

static const symbolic_tensor *lower_tile(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *repeats =
        clmlp_symbolic_require_integers(importer, clmlp_onnx_get_input(importer, 1), "repeats");
    if (clmlp_symbolic_count_elements(repeats) != x->dims.rank)
        ABORT_INVALID(importer, "it has %zu repeats for %zu axes",
                      clmlp_symbolic_count_elements(repeats), x->dims.rank);
    for (size_t i = 0; i < clmlp_symbolic_count_elements(repeats); i++) {
        unsigned symbolic_dim_mask;
        double repeat_count = clmlp_symbolic_get_element(repeats, i, &symbolic_dim_mask);
        if (repeat_count == 1 && !symbolic_dim_mask)
            continue;
        clmlp_shape_require_non_batch_axes(importer, &x->dims, 1U << i, "repeats along");
        if (!(repeat_count >= 0 && repeat_count <= INT32_MAX) ||
            symbolic_dim_mask & DEPENDS_ON_ROW_INDEX_FLAG)
            ABORT_INVALID(importer, "it repeats an axis %.0f times", repeat_count);
        shape dims = x->dims;
        shape tiled_dims = {3,
                            {{clmlp_shape_multiply_sizes(&dims, 0, i)},
                             {(size_t)repeat_count},
                             {clmlp_shape_multiply_sizes(&dims, i, dims.rank)}}};
        const symbolic_tensor *repeated = clmlp_symbolic_gather_strided(
            importer, x, &tiled_dims, 0,
            (int64_t[CLMLP_MAX_RANK]){(int64_t)tiled_dims.axes[2].size, 0, 1});
        dims.axes[i] = (axis){clmlp_multiply_saturating(dims.axes[i].size, (size_t)repeat_count),
                              symbolic_dim_mask};
        clmlp_shape_require_batch_axis_order(importer, &dims);
        x = clmlp_symbolic_reshape(importer, repeated, &dims);
    }
    return x;
}

const onnx_operator clmlp_onnx_indexing_operators[] = {
    {"Transpose", lower_transpose, 0, "perm"},
    {"Concat", lower_concat, 0, "axis"},
    {"Slice", lower_slice, 0, "starts ends axes"},
    {"Split", lower_split, 0, "axis split num_outputs"},
    {"Gather", lower_gather, 0, "axis"},
    {"Tile", lower_tile},
    {0},
};
