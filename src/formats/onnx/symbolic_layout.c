#include "formats/onnx/symbolic_tensor.h"

uint32_t *clmlp_symbolic_allocate_indices(onnx_importer *importer, size_t count)
{
    clmlp_onnx_consume_constant_folding_budget(importer, count);
    return clmlp_onnx_allocate(importer, &importer->scratch_pool, count, sizeof(uint32_t));
}

static const symbolic_tensor *gather_constants(onnx_importer *importer,
                                               const symbolic_tensor *const *parts,
                                               const size_t *part_offsets, size_t part_count,
                                               const shape *dims, const uint32_t *indices)
{
    symbolic_tensor *result = clmlp_symbolic_create_constant(importer, parts[0]->type, dims);
    for (size_t i = 0, count = clmlp_shape_count_elements(dims), part_index = 0; i < count; i++) {
        size_t index = indices ? indices[i] : i;
        while (index < part_offsets[part_index] || index >= part_offsets[part_index + 1])
            part_index = part_index + 1 < part_count ? part_index + 1 : 0;
        unsigned symbolic_dim_mask;
        double number = clmlp_symbolic_get_element(
            parts[part_index], index - part_offsets[part_index], &symbolic_dim_mask);
        clmlp_symbolic_set_element(importer, result, i, number, symbolic_dim_mask);
    }
    if (part_count == 1)
        result->constant->name = parts[0]->constant->name;
    return result;
}

const symbolic_tensor *clmlp_symbolic_gather(onnx_importer *importer,
                                             const symbolic_tensor *const *parts, size_t part_count,
                                             const shape *dims, const uint32_t *indices)
{
    size_t *part_offsets = clmlp_onnx_allocate(importer, &importer->scratch_pool, part_count + 1,
                                               sizeof *part_offsets);
    bool is_constant = true;
    for (size_t i = 0; i < part_count; i++) {
        part_offsets[i + 1] = part_offsets[i] + clmlp_symbolic_count_elements(parts[i]);
        is_constant &= parts[i]->constant != NULL;
        if (part_offsets[i + 1] > UINT32_MAX)
            ABORT_IMPORT(
                importer, CLMLP_ERROR_LIMIT,
                "its inputs have %zu elements, which exceeds the limit of 32-bit gather indices",
                part_offsets[i + 1]);
    }
    if (is_constant)
        return gather_constants(importer, parts, part_offsets, part_count, dims, indices);
    if (clmlp_shape_count_elements(dims) == 0)
        return clmlp_symbolic_create_constant(importer, parts[0]->type, dims);

    clmlp_operand *values =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, part_count, sizeof *values);
    size_t value_count = 0;
    for (size_t i = 0; i < part_count; i++)
        if (clmlp_symbolic_count_elements(parts[i]))
            values[value_count++] = clmlp_symbolic_build_op_result(importer, parts[i]);
    clmlp_operand gathered = clmlp_build_gather(&importer->builder, values, value_count, indices,
                                                clmlp_shape_count_elements(dims));
    return clmlp_symbolic_wrap_op_result(importer, parts[0]->type, dims, gathered);
}

const symbolic_tensor *clmlp_symbolic_reshape(onnx_importer *importer, const symbolic_tensor *t,
                                              const shape *dims)
{
    if (t->is_transposed)
        return clmlp_symbolic_gather(importer, &t, 1, dims, NULL);
    symbolic_tensor *view = clmlp_symbolic_copy(importer, t);
    view->dims = *dims;
    return view;
}

static bool is_contiguous_view(const symbolic_tensor *t, const shape *dims, int64_t offset,
                               const int64_t *strides)
{
    for (size_t i = 0; i < dims->rank; i++)
        if (dims->axes[i].size > 1 &&
            (size_t)strides[i] != clmlp_shape_multiply_sizes(dims, i + 1, dims->rank))
            return false;
    return offset == 0 && clmlp_shape_count_elements(dims) == clmlp_symbolic_count_elements(t);
}

const symbolic_tensor *clmlp_symbolic_gather_strided(onnx_importer *importer,
                                                     const symbolic_tensor *t, const shape *dims,
                                                     int64_t offset, const int64_t *strides)
{
    if (is_contiguous_view(t, dims, offset, strides))
        return clmlp_symbolic_reshape(importer, t, dims);
    size_t count = clmlp_shape_count_elements(dims);
    uint32_t *indices = clmlp_symbolic_allocate_indices(importer, count);
    size_t coordinates[CLMLP_MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        indices[i] = (uint32_t)offset;
        for (size_t k = dims->rank; k-- > 0;) {
            offset += strides[k];
            if (++coordinates[k] < dims->axes[k].size)
                break;
            offset -= strides[k] * (int64_t)coordinates[k];
            coordinates[k] = 0;
        }
    }
    return clmlp_symbolic_gather(importer, &t, 1, dims, indices);
}

const symbolic_tensor *clmlp_symbolic_expand(onnx_importer *importer, const symbolic_tensor *t,
                                             const shape *dims)
{
    int64_t strides[CLMLP_MAX_RANK] = {0};
    int64_t *source_strides = strides + (dims->rank - t->dims.rank);
    clmlp_shape_compute_strides(&t->dims, source_strides);
    for (size_t i = 0; i < t->dims.rank; i++)
        if (t->dims.axes[i].size == 1)
            source_strides[i] = 0;
    return clmlp_symbolic_gather_strided(importer, t, dims, 0, strides);
}

const symbolic_tensor *clmlp_symbolic_permute(onnx_importer *importer, const symbolic_tensor *t,
                                              const size_t *axis_order)
{
    int64_t source_strides[CLMLP_MAX_RANK];
    int64_t strides[CLMLP_MAX_RANK];
    shape dims = t->dims;
    clmlp_shape_compute_strides(&t->dims, source_strides);
    for (size_t i = 0; i < dims.rank; i++) {
        dims.axes[i] = t->dims.axes[axis_order[i]];
        strides[i] = source_strides[axis_order[i]];
    }
    clmlp_shape_require_batch_axis_order(importer, &dims);
    if (!t->constant || dims.rank != 2 || axis_order[0] == 0)
        return clmlp_symbolic_gather_strided(importer, t, &dims, 0, strides);
    symbolic_tensor *view = clmlp_symbolic_copy(importer, t);
    view->dims = dims;
    view->is_transposed = !t->is_transposed;
    return view;
}

const symbolic_tensor *clmlp_symbolic_slice(onnx_importer *importer, const symbolic_tensor *t,
                                            size_t axis_index, int64_t start, size_t count,
                                            int64_t step)
{
    int64_t strides[CLMLP_MAX_RANK];
    shape dims = t->dims;
    clmlp_shape_require_non_batch_axes(importer, &dims, 1U << axis_index, "slices");
    clmlp_shape_compute_strides(&dims, strides);
    int64_t offset = start * strides[axis_index];
    dims.axes[axis_index].size = count;
    strides[axis_index] *= count > 1 ? step : 1;
    return clmlp_symbolic_gather_strided(importer, t, &dims, offset, strides);
}

const symbolic_tensor *clmlp_symbolic_concat(onnx_importer *importer,
                                             const symbolic_tensor *const *parts, size_t part_count,
                                             size_t axis_index)
{
    shape dims = parts[0]->dims;
    dims.axes[axis_index].size = 0;
    for (size_t i = 0; i < part_count; i++) {
        const shape *part_dims = &parts[i]->dims;
        if (part_dims->rank != dims.rank)
            ABORT_INVALID(importer, "it concatenates tensors of rank %zu and %zu", dims.rank,
                          part_dims->rank);
        clmlp_shape_require_non_batch_axes(importer, part_dims, 1U << axis_index,
                                           "concatenates along");
        for (size_t k = 0; k < dims.rank; k++) {
            if (part_dims->axes[k].symbolic_dim_mask != dims.axes[k].symbolic_dim_mask &&
                !clmlp_onnx_is_batch_size_one(importer))
                ABORT_CROSS_ROW_DEPENDENCY(importer, "aligns a feature axis with");
            if (k != axis_index && part_dims->axes[k].size != dims.axes[k].size)
                ABORT_INVALID(importer,
                              "its inputs have sizes %zu and %zu on axis %zu, which must be equal",
                              dims.axes[k].size, part_dims->axes[k].size, k);
            dims.axes[k].symbolic_dim_mask |= part_dims->axes[k].symbolic_dim_mask;
        }
        dims.axes[axis_index].size += part_dims->axes[axis_index].size;
    }
    size_t count = clmlp_shape_count_elements(&dims);
    size_t block_count = count ? clmlp_shape_multiply_sizes(&dims, 0, axis_index) : 0;
    clmlp_onnx_consume_constant_folding_budget(importer,
                                               clmlp_multiply_saturating(block_count, part_count));
    uint32_t *indices = clmlp_symbolic_allocate_indices(importer, count);
    for (size_t block = 0, output_index = 0; block < block_count; block++) {
        for (size_t i = 0, start = 0; i < part_count;
             start += clmlp_symbolic_count_elements(parts[i++])) {
            size_t block_size = clmlp_symbolic_count_elements(parts[i]) / block_count;
            for (size_t k = 0; k < block_size; k++)
                indices[output_index++] = (uint32_t)(start + block * block_size + k);
        }
    }
    return clmlp_symbolic_gather(importer, parts, part_count, &dims, indices);
}

const symbolic_tensor *clmlp_symbolic_insert_axis(onnx_importer *importer, const symbolic_tensor *t,
                                                  size_t offset_from_end)
{
    shape dims = t->dims;
    clmlp_shape_append_axis(importer, &dims, (axis){1});
    for (size_t i = dims.rank - 1; i > t->dims.rank - offset_from_end; i--) {
        dims.axes[i] = dims.axes[i - 1];
        dims.axes[i - 1] = (axis){1};
    }
    return clmlp_symbolic_reshape(importer, t, &dims);
}

const symbolic_tensor *clmlp_symbolic_gather_from_table(onnx_importer *importer,
                                                        const symbolic_tensor *table,
                                                        const symbolic_tensor *indices,
                                                        clmlp_index_check_kind index_check)
{
    if (table->type == CLMLP_STRING || !clmlp_symbolic_count_elements(table))
        ABORT_UNSUPPORTED(importer, "its table is empty or has strings");
    if (!clmlp_onnx_is_batch_size_one(importer))
        clmlp_shape_require_non_batch_axes(importer, &table->dims, ~0U,
                                           "looks up a table that has");
    if (table->dims.axes[0].size > CLMLP_MAX_WIDTH)
        importer->builder.model->precision = CLMLP_FLOAT64;
    shape dims = indices->dims;
    for (size_t i = 1; i < table->dims.rank; i++)
        clmlp_shape_append_axis(importer, &dims, (axis){table->dims.axes[i].size});
    clmlp_operand index_value = clmlp_symbolic_build_op_result(importer, indices);
    table = clmlp_symbolic_reshape(importer, table, &table->dims);
    clmlp_operand rows = clmlp_build_lookup(
        &importer->builder, table->constant->name, index_value,
        clmlp_symbolic_build_parameter(importer, table),
        clmlp_shape_multiply_sizes(&table->dims, 1, table->dims.rank), index_check);
    return clmlp_symbolic_wrap_op_result(importer, table->type, &dims, rows);
}
