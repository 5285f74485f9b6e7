/* Operators that replace the elements at constant indices. */
#include "formats/onnx/lowering.h"

#include <string.h>

static size_t resolve_constant_index(onnx_importer *importer, const symbolic_tensor *indices,
                                     size_t element_index, size_t size)
{
    double index = clmlp_symbolic_get_concrete_element(importer, indices, element_index);
    size_t resolved = clmlp_resolve_signed_index(index, size);
    if (resolved == SIZE_MAX)
        ABORT_INVALID(importer, "index %.0f is out of range for an axis of size %zu", index, size);
    return resolved;
}

shape clmlp_onnx_check_indices_shape(onnx_importer *importer, const symbolic_tensor *data,
                                     const symbolic_tensor *indices, size_t axis_index)
{
    shape dims = indices->dims;
    if (dims.rank != data->dims.rank)
        ABORT_INVALID(importer, "its indices have rank %zu, expected %zu", dims.rank,
                      data->dims.rank);
    clmlp_shape_require_non_batch_axes(importer, &data->dims, 1U << axis_index, "indexes");
    for (size_t i = 0; i < dims.rank; i++) {
        axis data_axis = data->dims.axes[i];
        if (i == axis_index)
            continue;
        if (dims.axes[i].size > data_axis.size)
            ABORT_INVALID(importer,
                          "its indices have size %zu on axis %zu, which exceeds the data's %zu",
                          dims.axes[i].size, i, data_axis.size);
        bool is_aligned = dims.axes[i].symbolic_dim_mask == data_axis.symbolic_dim_mask &&
                          (!data_axis.symbolic_dim_mask || dims.axes[i].size == data_axis.size);
        if (!is_aligned && !clmlp_onnx_is_batch_size_one(importer))
            ABORT_CROSS_ROW_DEPENDENCY(importer, "aligns a feature axis with");
    }
    return dims;
}

uint32_t *clmlp_onnx_compute_element_offsets(onnx_importer *importer, const symbolic_tensor *data,
                                             const symbolic_tensor *indices, size_t axis_index)
{
    size_t count = clmlp_symbolic_count_elements(
        clmlp_symbolic_require_integers(importer, indices, "indices"));
    uint32_t *offsets = clmlp_symbolic_allocate_indices(importer, count);
    int64_t strides[CLMLP_MAX_RANK];
    clmlp_shape_compute_strides(&data->dims, strides);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = data->dims.rank, quotient = i; k-- > 0;
             quotient /= indices->dims.axes[k].size) {
            size_t coordinate = k == axis_index ? resolve_constant_index(importer, indices, i,
                                                                         data->dims.axes[k].size)
                                                : quotient % indices->dims.axes[k].size;
            offsets[i] += (uint32_t)(coordinate * (size_t)strides[k]);
        }
    }
    return offsets;
}

/* Element i of `updates` goes to offsets[i]. */
static const symbolic_tensor *replace_elements(onnx_importer *importer, const symbolic_tensor *data,
                                               const symbolic_tensor *updates,
                                               const uint32_t *offsets)
{
    const char *reduction = clmlp_onnx_get_string_attribute(importer, "reduction", "none");
    if (strcmp(reduction, "none") != 0)
        ABORT_UNSUPPORTED(importer, "the reduction '%s' is not supported", reduction);
    if (clmlp_shape_get_symbolic_dim_mask(&updates->dims) !=
            clmlp_shape_get_symbolic_dim_mask(&data->dims) &&
        !clmlp_onnx_is_batch_size_one(importer))
        ABORT_CROSS_ROW_DEPENDENCY(importer, "scatters along");
    size_t count = clmlp_symbolic_count_elements(data);
    uint32_t *source_indices = clmlp_symbolic_allocate_indices(importer, count);
    for (size_t i = 0; i < count; i++)
        source_indices[i] = (uint32_t)i;
    for (size_t i = 0; i < clmlp_symbolic_count_elements(updates); i++)
        source_indices[offsets[i]] = (uint32_t)(count + i);
    return clmlp_symbolic_gather(importer, (const symbolic_tensor *[]){data, updates}, 2,
                                 &data->dims, source_indices);
}

static void require_element_count(onnx_importer *importer, const symbolic_tensor *updates,
                                  size_t count)
{
    if (clmlp_symbolic_count_elements(updates) != count)
        ABORT_INVALID(importer, "it has %zu updates, expected %zu",
                      clmlp_symbolic_count_elements(updates), count);
}

static const symbolic_tensor *lower_scatter_elements(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *data = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *indices = clmlp_onnx_get_input(importer, 1);
    const symbolic_tensor *updates = clmlp_onnx_get_input(importer, 2);
    size_t axis_index = clmlp_onnx_resolve_axis(
        importer, clmlp_onnx_get_int_attribute(importer, "axis", 0), data->dims.rank);
    clmlp_onnx_check_indices_shape(importer, data, indices, axis_index);
    require_element_count(importer, updates, clmlp_symbolic_count_elements(indices));
    return replace_elements(
        importer, data, updates,
        clmlp_onnx_compute_element_offsets(importer, data, indices, axis_index));
}

/* On a batch axis, an index must be the row's own. */
static size_t resolve_coordinate(onnx_importer *importer, const symbolic_tensor *indices,
                                 size_t element_index, axis data_axis)
{
    if (!data_axis.symbolic_dim_mask)
        return resolve_constant_index(importer, indices, element_index, data_axis.size);
    unsigned symbolic_dim_mask;
    double index = clmlp_symbolic_get_element(indices, element_index, &symbolic_dim_mask);
    if (symbolic_dim_mask == (DEPENDS_ON_ROW_INDEX_FLAG | data_axis.symbolic_dim_mask) &&
        index == 1 && data_axis.size == 1)
        return 0;
    if (!clmlp_onnx_is_batch_size_one(importer))
        ABORT_CROSS_ROW_DEPENDENCY(importer, "scatters along");
    return resolve_constant_index(importer, indices, element_index, data_axis.size);
}

static const symbolic_tensor *lower_scatter_nd(onnx_importer *importer, int variant)
{
    (void)variant;
    const symbolic_tensor *data = clmlp_onnx_get_input(importer, 0);
    const symbolic_tensor *indices =
        clmlp_symbolic_require_integers(importer, clmlp_onnx_get_input(importer, 1), "indices");
    const symbolic_tensor *updates = clmlp_onnx_get_input(importer, 2);
    size_t coordinate_count =
        indices->dims.rank ? indices->dims.axes[indices->dims.rank - 1].size : 0;
    if (coordinate_count == 0 || coordinate_count > data->dims.rank)
        ABORT_INVALID(importer, "each index has %zu coordinates, expected 1 to %zu",
                      coordinate_count, data->dims.rank);
    size_t output_slice_count = clmlp_symbolic_count_elements(indices) / coordinate_count;
    size_t slice_size = clmlp_shape_multiply_sizes(&data->dims, coordinate_count, data->dims.rank);
    require_element_count(importer, updates,
                          clmlp_multiply_saturating(output_slice_count, slice_size));
    uint32_t *offsets = clmlp_symbolic_allocate_indices(importer, output_slice_count * slice_size);
    for (size_t i = 0; i < output_slice_count; i++) {
        size_t slice_index = 0;
        for (size_t k = 0; k < coordinate_count; k++)
            slice_index =
                slice_index * data->dims.axes[k].size +
                resolve_coordinate(importer, indices, i * coordinate_count + k, data->dims.axes[k]);
        for (size_t j = 0; j < slice_size; j++)
            offsets[i * slice_size + j] = (uint32_t)(slice_index * slice_size + j);
    }
    return replace_elements(importer, data, updates, offsets);
}

const onnx_operator clmlp_onnx_scatter_operators[] = {
    {"ScatterND", lower_scatter_nd, 0, "reduction"},
    {"ScatterElements", lower_scatter_elements, 0, "axis reduction"},
    {0},
};
