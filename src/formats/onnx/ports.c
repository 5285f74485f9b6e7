#include "formats/onnx/ports.h"

#include "formats/onnx/metadata.h"
#include "formats/onnx/node.h"
#include "formats/onnx/vocabulary.h"

#include <stdio.h>
#include <string.h>

/* Returns the declared sizes, with 0 for a dynamic axis. A port without a shape is a matrix. */
static shape get_declared_shape(const onnx_port *port)
{
    const ClmlpOnnx__Shape *declared =
        port->type && port->type->tensor ? port->type->tensor->shape : NULL;
    shape dims = {declared ? declared->n_dims : 2};
    for (size_t i = 0; declared && i < clmlp_min(dims.rank, CLMLP_MAX_RANK); i++)
        dims.axes[i].size = declared->dims[i]->value > 0 ? (size_t)declared->dims[i]->value : 0;
    return dims;
}

static bool has_recurrent_node(const onnx_importer *importer)
{
    const onnx_graph *graph = importer->symbol_table.graph;
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const char *type = clmlp_get_string_or_empty(graph->nodes[i]->op_type);
        if (strcmp(type, "LSTM") == 0 || strcmp(type, "GRU") == 0 || strcmp(type, "RNN") == 0)
            return true;
    }
    return false;
}

/* A recurrent state is [layers, batch, width]. Its port has the batch axis first. */
static bool is_recurrent_state_shape(const onnx_importer *importer, const shape *declared)
{
    return importer->is_recurrent && declared->rank == 3 && declared->axes[0].size &&
           declared->axes[1].size <= 1;
}

static shape swap_leading_axes(shape dims)
{
    axis first = dims.axes[0];
    dims.axes[0] = dims.axes[1];
    dims.axes[1] = first;
    return dims;
}

void clmlp_onnx_get_batch_axis_count_range(onnx_importer *importer, size_t *min_batch_axis_count,
                                           size_t *max_batch_axis_count)
{
    importer->is_recurrent = has_recurrent_node(importer);
    *min_batch_axis_count = 0;
    *max_batch_axis_count = CLMLP_MAX_RANK - 1;
    for (size_t i = 0; i < importer->symbol_table.symbol_count; i++) {
        const onnx_symbol *symbol = &importer->symbol_table.symbols[i];
        shape dims =
            symbol->input && symbol->is_needed ? get_declared_shape(symbol->input) : (shape){0};
        if (is_recurrent_state_shape(importer, &dims))
            dims = (shape){2, {dims.axes[1], dims.axes[2]}};
        /* A vector of a fixed size is one row. */
        if (dims.rank == 0 || dims.rank > CLMLP_MAX_RANK || (dims.rank == 1 && dims.axes[0].size))
            continue;
        size_t required_batch_axis_count = 1;
        for (size_t k = 1; k + 1 < dims.rank; k++)
            required_batch_axis_count = dims.axes[k].size ? required_batch_axis_count : k + 1;
        *min_batch_axis_count = clmlp_max(*min_batch_axis_count, required_batch_axis_count);
        *max_batch_axis_count = clmlp_min(*max_batch_axis_count, clmlp_max(dims.rank - 1, 1));
    }
    *max_batch_axis_count =
        *min_batch_axis_count ? clmlp_max(*max_batch_axis_count, *min_batch_axis_count) : 0;
}

/* Infers the size of an input's dynamic feature axis. Lowering the graph then validates it. */
static size_t find_first_layer_width(onnx_importer *importer)
{
    const onnx_graph *graph = importer->symbol_table.graph;
    size_t width = 0;
    for (size_t i = 0; !width && i < graph->n_nodes; i++) {
        importer->node = graph->nodes[importer->symbol_table.topological_order[i]];
        const char *type = clmlp_get_string_or_empty(importer->node->op_type);
        if ((strcmp(type, "Gemm") != 0 && strcmp(type, "MatMul") != 0) ||
            importer->node->n_inputs < 2)
            continue;
        const onnx_symbol *weights =
            clmlp_onnx_find_symbol(&importer->symbol_table, importer->node->inputs[1]);
        if (weights && weights->initializer && weights->initializer->n_dims == 2)
            width = (size_t)weights->initializer
                        ->dims[clmlp_onnx_get_int_attribute(importer, "transB", 0) != 0];
    }
    importer->node = NULL;
    return width;
}

static void declare_batch_axis(onnx_importer *importer, const char *name, size_t axis_index,
                               size_t size)
{
    size_t *declared_size = &importer->declared_batch_axis_sizes[axis_index];
    if (*declared_size != SIZE_MAX && *declared_size && size && *declared_size != size)
        ABORT_UNSUPPORTED(importer,
                          "input '%s' has %zu rows, but another input has %zu; all inputs must "
                          "have the same row count",
                          name, size, *declared_size);
    *declared_size = *declared_size == SIZE_MAX || *declared_size == size ? size : 0;
}

static clmlp_port make_port(const char *name, clmlp_type type, const shape *dims,
                            size_t batch_axis_count)
{
    clmlp_port port = {.name = name,
                       .width = clmlp_shape_count_elements(dims),
                       .type = type,
                       .rank = dims->rank,
                       .row_axes = batch_axis_count};
    for (size_t i = 0; i < dims->rank; i++)
        port.shape[i] = i < batch_axis_count ? -1 : (int64_t)dims->axes[i].size;
    return port;
}

/* Values are stored as floats, which may round 32- and 64-bit integers. That is harmless if every
 * use casts them to a float type. */
static bool is_only_cast_to_float(onnx_importer *importer, const onnx_symbol *symbol)
{
    const onnx_graph *graph = importer->symbol_table.graph;
    bool are_all_uses_casts = true;
    clmlp_onnx_consume_constant_folding_budget(importer, graph->n_nodes + graph->n_outputs);
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const onnx_node *node = importer->node = graph->nodes[i];
        const char *name = clmlp_get_string_or_empty(node->op_type);
        clmlp_type target_type = CLMLP_STRING;
        clmlp_onnx_decode_type(clmlp_onnx_get_int_attribute(importer, "to", 0), &target_type);
        bool accepts_wide_integers =
            (strcmp(name, "Cast") == 0 && clmlp_type_is_float(target_type)) ||
            strcmp(name, "Scaler") == 0 || strcmp(name, "Shape") == 0;
        for (size_t k = 0; k < node->n_inputs; k++)
            are_all_uses_casts &= accepts_wide_integers ||
                                  strcmp(node->inputs[k], symbol->name) != 0 ||
                                  !clmlp_onnx_is_node_needed(&importer->symbol_table, node);
    }
    importer->node = NULL;
    for (size_t i = 0; i < graph->n_outputs; i++)
        are_all_uses_casts &= strcmp(graph->outputs[i]->name, symbol->name) != 0;
    return are_all_uses_casts;
}

static void add_input(onnx_importer *importer, onnx_symbol *symbol)
{
    const ClmlpOnnx__Type *declared_type = symbol->input->type;
    shape dims = get_declared_shape(symbol->input);
    clmlp_type type = CLMLP_FLOAT32;
    if (!clmlp_onnx_decode_type(
            declared_type && declared_type->tensor ? declared_type->tensor->element : 0, &type) &&
        symbol->is_needed)
        ABORT_UNSUPPORTED(importer, "input '%s' is not a tensor of a supported type", symbol->name);
    if (symbol->is_needed && dims.rank > CLMLP_MAX_RANK)
        ABORT_IMPORT(importer, CLMLP_ERROR_LIMIT, "the rank of input '%s' exceeds the limit of %d",
                     symbol->name, CLMLP_MAX_RANK);
    type = type == CLMLP_STRING && !symbol->is_needed ? CLMLP_FLOAT32 : type;
    bool is_recurrent_state = is_recurrent_state_shape(importer, &dims);
    dims = is_recurrent_state ? swap_leading_axes(dims) : dims;
    dims.rank = clmlp_min(dims.rank, CLMLP_MAX_RANK);

    bool is_unbatched = dims.rank == 0 || (dims.rank == 1 && dims.axes[0].size);
    size_t batch_axis_count =
        is_unbatched ? 0 : clmlp_min(clmlp_max(importer->batch_axis_count, 1), dims.rank);
    if (symbol->is_needed && !is_unbatched && batch_axis_count < importer->batch_axis_count)
        ABORT_UNSUPPORTED(
            importer,
            "input '%s' has fewer batch axes than another input; all inputs must have "
            "the same batch axes",
            symbol->name);
    for (size_t i = 0; i < dims.rank; i++) {
        axis *input_axis = &dims.axes[i];
        if (i < batch_axis_count && symbol->is_needed)
            declare_batch_axis(importer, symbol->name, i, input_axis->size);
        if (i < batch_axis_count)
            *input_axis = (axis){1, 1U << i};
        else if (!input_axis->size && symbol->is_needed &&
                 !(input_axis->size = find_first_layer_width(importer)))
            ABORT_UNSUPPORTED(importer, "axis %zu of input '%s' has no fixed size", i,
                              symbol->name);
        else if (!input_axis->size)
            input_axis->size = 1;
    }
    clmlp_port port = make_port(symbol->name, type, &dims, batch_axis_count);
    port.requires_exact_integers = symbol->is_needed && !clmlp_type_is_float(type) &&
                                   clmlp_get_type_size(type) > 2 &&
                                   !is_only_cast_to_float(importer, symbol);
    importer->has_int32_or_wider_input |= port.requires_exact_integers && type != CLMLP_STRING;
    if (type == CLMLP_STRING) {
        const clmlp_tensor *vocabulary = clmlp_onnx_get_vocabulary(importer)->constant->tensor;
        port.labels = vocabulary->data;
        port.label_count = vocabulary->count;
    }
    dims = is_recurrent_state ? swap_leading_axes(dims) : dims;
    port.column_names = clmlp_onnx_get_column_names(importer, symbol, port.width);
    clmlp_operand value = clmlp_build_input(&importer->builder, &port);
    if (importer->builder.status != CLMLP_OK)
        clmlp_error_add_prefix(importer->err, "input '%s'", symbol->name);
    symbol->lowered_tensor = clmlp_symbolic_wrap_op_result(
        importer, symbol->is_needed ? type : CLMLP_FLOAT32, &dims, value);
}

void clmlp_onnx_add_inputs(onnx_importer *importer)
{
    for (size_t i = 0; i < CLMLP_MAX_RANK; i++)
        importer->declared_batch_axis_sizes[i] = SIZE_MAX;
    for (size_t i = 0; i < importer->symbol_table.symbol_count; i++)
        if (importer->symbol_table.symbols[i].input)
            add_input(importer, &importer->symbol_table.symbols[i]);
}

static const char *const *format_labels(onnx_importer *importer, const symbolic_tensor *table)
{
    enum { MAX_LABEL_BYTES = 24 };
    const clmlp_tensor *tensor = table->constant->tensor;
    clmlp_onnx_consume_constant_folding_budget(importer, tensor->count);
    if (tensor->type == CLMLP_STRING)
        return tensor->data;
    const char **labels =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, tensor->count, sizeof *labels);
    char *text_buffer =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, tensor->count, MAX_LABEL_BYTES);
    for (size_t i = 0; i < tensor->count; i++, text_buffer += MAX_LABEL_BYTES) {
        double rounded = clmlp_symbolic_get_concrete_element(importer, table, i);
        if (tensor->type == CLMLP_INT64)
            snprintf(text_buffer, MAX_LABEL_BYTES, "%lld",
                     (long long)((const int64_t *)tensor->data)[i]);
        else
            snprintf(text_buffer, MAX_LABEL_BYTES, "%.0f", rounded);
        labels[i] = text_buffer;
    }
    return labels;
}

static void add_constant_output(onnx_importer *importer, const char *name, const symbolic_tensor *t)
{
    clmlp_port port = make_port(name, t->type, &t->dims, 0);
    clmlp_onnx_consume_constant_folding_budget(importer, port.width);
    double *values =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, port.width, sizeof *values);
    for (size_t i = 0; i < port.width; i++)
        values[i] = clmlp_symbolic_get_concrete_element(importer, t, i);
    port.constant = values;
    clmlp_build_output(&importer->builder, &port, CLMLP_NO_OPERAND);
}

static bool starts_with_batch_axes(const onnx_importer *importer, const shape *dims)
{
    for (size_t i = 0; i < importer->batch_axis_count; i++)
        if (i >= dims->rank || dims->axes[i].symbolic_dim_mask != 1U << i ||
            dims->axes[i].size != 1)
            return false;
    return true;
}

/* After a final reshape such as [rows * 3, 1], each row is still contiguous: returns [rows, 3]. */
static shape restore_batch_axes(onnx_importer *importer, const char *name, const shape *dims,
                                bool requires_batch_axes)
{
    shape restored = {0};
    for (size_t i = 0; i < importer->batch_axis_count; i++)
        clmlp_shape_append_axis(importer, &restored, (axis){1, 1U << i});
    for (size_t i = 0; i < dims->rank; i++) {
        if (requires_batch_axes ||
            (dims->axes[i].symbolic_dim_mask && clmlp_shape_multiply_sizes(dims, 0, i) != 1 &&
             !clmlp_onnx_is_batch_size_one(importer)))
            ABORT_UNSUPPORTED(importer, "output '%s' does not have its batch axis first", name);
        if (dims->axes[i].size > 1)
            clmlp_shape_append_axis(importer, &restored, (axis){dims->axes[i].size});
    }
    return restored;
}

void clmlp_onnx_add_output(onnx_importer *importer, onnx_symbol *symbol, bool requires_batch_axes)
{
    const symbolic_tensor *t = clmlp_onnx_resolve_symbol(importer, symbol);
    if (clmlp_symbolic_count_elements(t) == 0)
        ABORT_UNSUPPORTED(importer, "output '%s' is empty", symbol->name);
    if (t->constant && !clmlp_shape_get_symbolic_dim_mask(&t->dims)) {
        add_constant_output(importer, symbol->name, t);
        return;
    }
    if (t->type == CLMLP_STRING && !t->label_table)
        ABORT_UNSUPPORTED(importer, "output '%s' copies strings from an input", symbol->name);
    shape dims = t->dims;
    if (importer->is_recurrent && dims.rank == 3 && !dims.axes[0].symbolic_dim_mask &&
        dims.axes[1].size == 1)
        dims = swap_leading_axes(dims);
    if (!starts_with_batch_axes(importer, &dims))
        dims = restore_batch_axes(importer, symbol->name, &dims, requires_batch_axes);
    /* An integer input, or one plus an offset, may exceed 2^24. */
    if (!t->constant && !t->label_table && clmlp_get_type_size(t->type) > 2 &&
        !clmlp_type_is_float(t->type) &&
        importer->builder.model->ops[t->op_result.index].type == VALUE_REAL)
        clmlp_symbolic_promote_precision_for_integers(importer);
    clmlp_port port = make_port(symbol->name, t->type, &dims, importer->batch_axis_count);
    port.column_names = clmlp_onnx_get_column_names(importer, symbol, port.width);
    if (t->label_table) {
        port.labels = format_labels(importer, t->label_table);
        port.label_count = clmlp_symbolic_count_elements(t->label_table);
    }
    clmlp_build_output(&importer->builder, &port,
                       t->label_table ? t->op_result : clmlp_symbolic_build_op_result(importer, t));
}
