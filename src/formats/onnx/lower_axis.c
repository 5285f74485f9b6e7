/* Operators that pad, accumulate or rank along an axis. */
#include "formats/onnx/lowering.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef enum pad_mode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP, PAD_MODE_COUNT } pad_mode;

static int64_t compute_modulo(int64_t value, int64_t modulus)
{
    return (value % modulus + modulus) % modulus;
}

/* Returns -1 for the constant. */
static int64_t find_padding_source_index(pad_mode mode, int64_t index, int64_t size)
{
    if (index >= 0 && index < size)
        return index;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_WRAP)
        return compute_modulo(index, size);
    if (mode == PAD_EDGE || size == 1)
        return index < 0 ? 0 : size - 1;
    index = compute_modulo(index, 2 * size - 2);
    return index < size ? index : 2 * size - 2 - index;
}

static const symbolic_tensor *pad_axis(onnx_importer *importer, const symbolic_tensor *x,
                                       size_t axis_index, int64_t leading_padding,
                                       int64_t trailing_padding, pad_mode mode,
                                       const symbolic_tensor *fill_value)
{
    if (leading_padding == 0 && trailing_padding == 0)
        return x;
    clmlp_shape_require_non_batch_axes(importer, &x->dims, 1U << axis_index, "pads");
    int64_t size = (int64_t)x->dims.axes[axis_index].size;
    if (leading_padding < -size || trailing_padding < -size || leading_padding > INT32_MAX ||
        trailing_padding > INT32_MAX || size + leading_padding + trailing_padding < 0 ||
        (mode != PAD_CONSTANT && (size == 0 || leading_padding < 0 || trailing_padding < 0)))
        ABORT_UNSUPPORTED(
            importer,
            "pads of %lld and %lld are not supported in this mode on an axis of size %lld",
            (long long)leading_padding, (long long)trailing_padding, (long long)size);
    shape dims = x->dims;
    size_t padded_size = dims.axes[axis_index].size =
        (size_t)(size + leading_padding + trailing_padding);
    size_t inner_size = clmlp_shape_multiply_sizes(&dims, axis_index + 1, dims.rank);
    size_t count = clmlp_shape_count_elements(&dims);
    uint32_t *source_indices = clmlp_symbolic_allocate_indices(importer, count);
    for (size_t i = 0; i < count; i++) {
        int64_t source = find_padding_source_index(
            mode, (int64_t)(i / inner_size % padded_size) - leading_padding, size);
        source_indices[i] =
            (uint32_t)(source < 0 ? clmlp_symbolic_count_elements(x)
                                  : (i / inner_size / padded_size * (size_t)size + (size_t)source) *
                                            inner_size +
                                        i % inner_size);
    }
    return clmlp_symbolic_gather(importer, (const symbolic_tensor *[]){x, fill_value},
                                 1 + (mode == PAD_CONSTANT), &dims, source_indices);
}

static const symbolic_tensor *lower_pad(onnx_importer *importer, int variant)
{
    (void)variant;
    static const char *const mode_names[] = {"constant", "edge", "reflect", "wrap"};
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *fill_value = clmlp_onnx_get_optional_input(importer, 2);
    int_list pads = clmlp_onnx_get_int_list(importer, "pads", 1);
    int_list axis_list = clmlp_onnx_get_int_list(importer, "axes", 3);
    const char *mode_name = clmlp_onnx_get_string_attribute(importer, "mode", "constant");
    pad_mode mode = 0;
    while (strcmp(mode_name, mode_names[mode]) != 0)
        if (++mode == PAD_MODE_COUNT)
            ABORT_UNSUPPORTED(importer, "the mode '%s' is not supported", mode_name);
    if (!fill_value)
        fill_value = clmlp_symbolic_create_scalar(
            importer, x->type, clmlp_onnx_get_float_attribute(importer, "value", 0));
    size_t axis_count = axis_list.is_present ? axis_list.count : x->dims.rank;
    if (pads.count != 2 * axis_count || clmlp_symbolic_count_elements(fill_value) != 1)
        ABORT_INVALID(importer, "it needs %zu pads and one constant value", 2 * axis_count);
    for (size_t i = 0; i < axis_count; i++)
        x = pad_axis(importer, x,
                     clmlp_onnx_resolve_axis(importer,
                                             axis_list.is_present ? axis_list.items[i] : (int64_t)i,
                                             x->dims.rank),
                     pads.items[i], pads.items[axis_count + i], mode, fill_value);
    return x;
}

static int64_t get_single_integer(onnx_importer *importer, const char *name)
{
    int_list list = clmlp_onnx_get_int_list(importer, name, 1);
    if (list.count != 1)
        ABORT_INVALID(importer, "its %s has %zu values, expected 1", name, list.count);
    return list.items[0];
}

/* Each pass adds the sums that end twice as far away. A triangular matrix would multiply an
 * infinity by 0. */
static const symbolic_tensor *lower_cumulative_sum(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *x = clmlp_onnx_get_input(importer, 0);
    size_t axis_index =
        clmlp_onnx_resolve_axis(importer, get_single_integer(importer, "axis"), x->dims.rank);
    clmlp_shape_require_non_batch_axes(importer, &x->dims, 1U << axis_index, "sums along");
    int64_t direction = clmlp_onnx_get_int_attribute(importer, "reverse", 0) ? -1 : 1;
    const symbolic_tensor *zero = clmlp_symbolic_create_scalar(importer, x->type, 0);
    importer->builder.composite_op_name = "cumulative_sum";
    if (clmlp_onnx_get_int_attribute(importer, "exclusive", 0))
        x = pad_axis(importer, x, axis_index, direction, -direction, PAD_CONSTANT, zero);
    for (int64_t distance = 1; distance < (int64_t)x->dims.axes[axis_index].size; distance *= 2)
        x = SYMBOLIC_MAP(importer, FN_ADD, x,
                         pad_axis(importer, x, axis_index, direction * distance,
                                  -direction * distance, PAD_CONSTANT, zero));
    return x;
}

/* Takes the first maximum k times. An element that has been taken becomes -infinity, so the others
 * are first raised to the lowest finite value. */
static const symbolic_tensor *lower_top_k(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *input = clmlp_onnx_get_input(importer, 0);
    size_t axis_index = clmlp_onnx_resolve_axis(
        importer, clmlp_onnx_get_int_attribute(importer, "axis", -1), input->dims.rank);
    int64_t k = clmlp_onnx_find_attribute(importer, "k")
                    ? clmlp_onnx_get_int_attribute(importer, "k", 0)
                    : get_single_integer(importer, "k");
    size_t size = input->dims.axes[axis_index].size;
    axis_grouping grouping =
        clmlp_symbolic_group_axes(importer, input, 1U << axis_index, "ranks along");
    if (k < 1 || (size_t)k > size)
        ABORT_INVALID(importer, "k is %lld, expected 1 to %zu", (long long)k, size);
    const symbolic_tensor **values = clmlp_onnx_allocate(
        importer, &importer->scratch_pool, 2 * (size_t)k, sizeof(const symbolic_tensor *));
    const symbolic_tensor **indices = values + k;
    const symbolic_tensor *x = clmlp_symbolic_change_declared_type(
        importer, grouping.permuted, input->type == CLMLP_FLOAT64 ? CLMLP_FLOAT64 : CLMLP_FLOAT32);
    const symbolic_tensor *range = clmlp_onnx_build_range(importer, CLMLP_FLOAT32, size);
    size_t last_axis = x->dims.rank - 1;
    shape index_dims = x->dims;
    index_dims.axes[last_axis].size = 1;
    importer->builder.composite_op_name = "top_k";
    const symbolic_tensor *keys = clmlp_onnx_get_int_attribute(importer, "largest", 1)
                                      ? x
                                      : SYMBOLIC_MAP(importer, FN_NEG, x);
    keys = clmlp_symbolic_map_with_scalar(importer, FN_MAX, keys,
                                          x->type == CLMLP_FLOAT64 ? -DBL_MAX : -FLT_MAX);
    const symbolic_tensor *nan = clmlp_symbolic_create_scalar(importer, CLMLP_FLOAT32, NAN);
    for (int64_t i = 0; i < k; i++) {
        indices[i] = clmlp_symbolic_wrap_op_result(
            importer, CLMLP_INT64, &index_dims,
            clmlp_build_argmax(&importer->builder, clmlp_symbolic_build_op_result(importer, keys),
                               grouping.group_count));
        const symbolic_tensor *is_selected = SYMBOLIC_MAP(importer, FN_EQUAL, indices[i], range);
        values[i] = SYMBOLIC_MAP(importer, FN_WHERE,
                                 clmlp_symbolic_map_with_scalar(importer, FN_LESS, indices[i], 0),
                                 nan, clmlp_onnx_select_by_mask(importer, is_selected, x));
        keys = SYMBOLIC_MAP(importer, FN_WHERE, is_selected,
                            clmlp_symbolic_create_scalar(importer, x->type, -INFINITY), keys);
    }
    grouping.permuted = clmlp_symbolic_concat(importer, indices, (size_t)k, last_axis);
    clmlp_onnx_set_output(
        importer, 1,
        clmlp_symbolic_ungroup_axes(importer, &grouping, grouping.permuted->op_result));
    grouping.permuted = clmlp_symbolic_change_declared_type(
        importer, clmlp_symbolic_concat(importer, values, (size_t)k, last_axis), input->type);
    return clmlp_symbolic_ungroup_axes(importer, &grouping, grouping.permuted->op_result);
}

const onnx_operator clmlp_onnx_axis_operators[] = {
    {"Pad", lower_pad, 0, "mode pads value"},
    {"CumSum", lower_cumulative_sum, 0, "exclusive reverse"},
    {"TopK", lower_top_k, 0, "axis k largest sorted"},
    {0},
};
