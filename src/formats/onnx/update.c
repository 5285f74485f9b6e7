/* Writes a copy of an ONNX file in which some weights have new values, and all else is unchanged.
 * The parsed messages are never modified: the writer's pool holds shallow copies of them. */
#include "formats/onnx/symbol_table.h"
#include "formats/onnx/writer.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SUBGRAPH_DEPTH = 16 };

typedef struct updater {
    onnx_writer w;
    const clmlp_model_source *source;
    onnx_symbol_table symbol_table;
    const clmlp_parameter **replacements; /* for each symbol, its new values or NULL */
    json_t *bytes_read_by_path;
    clmlp_status status; /* the cause of a longjmp to w.abort_target, if not an allocation */
    clmlp_error *err;
} updater;

static void abort_on_error(updater *u, clmlp_status status)
{
    if ((u->status = status) != CLMLP_OK)
        longjmp(u->w.abort_target, 1);
}

static void *copy_array(updater *u, const void *items, size_t count, size_t item_size)
{
    void *copy = clmlp_onnx_writer_allocate(&u->w, count, item_size);
    return count ? memcpy(copy, items, count * item_size) : copy;
}

#define COPY_MESSAGE(u, message) copy_array(u, message, 1, sizeof *(message))
#define COPY_POINTERS(u, message, list)                                                            \
    ((message)->list = copy_array(u, (message)->list, (message)->n_##list, sizeof(void *)))

/* Returns the parameter that replaces the tensor `name` of the main graph, or NULL. */
static const clmlp_parameter *find_replacement(const updater *u, const char *name, size_t depth)
{
    const onnx_symbol *symbol = depth ? NULL : clmlp_onnx_find_symbol(&u->symbol_table, name);
    return symbol ? u->replacements[symbol - u->symbol_table.symbols] : NULL;
}

static onnx_tensor *encode_parameter(updater *u, const clmlp_parameter *parameter)
{
    const clmlp_parameter_source *source = &parameter->source;
    void *data = clmlp_onnx_writer_allocate(&u->w, parameter->tensor->count,
                                            clmlp_get_type_size(source->type));
    for (size_t i = 0; i < parameter->tensor->count; i++)
        clmlp_element_set(source->type, data, i,
                          clmlp_tensor_get(parameter->tensor, i) / source->scale);
    return clmlp_onnx_create_tensor_message(&u->w, source->type, data, source->shape, source->rank);
}

static ProtobufCBinaryData read_external_data(updater *u, onnx_tensor *message)
{
    clmlp_tensor *tensor = NULL;
    abort_on_error(
        u, clmlp_onnx_extract_tensor(message, u->source, u->bytes_read_by_path, &tensor, u->err));
    ProtobufCBinaryData data = {tensor->count * clmlp_get_type_size(tensor->type), tensor->data};
    tensor->data = NULL;
    clmlp_tensor_release(tensor);
    clmlp_onnx_writer_take_ownership(&u->w, data.data);
    return data;
}

/* External data is moved into the copy, which may be saved in another directory. */
static onnx_tensor *copy_tensor(updater *u, onnx_tensor *original,
                                const clmlp_parameter *replacement)
{
    onnx_tensor *tensor = COPY_MESSAGE(u, original);
    if (replacement) {
        const onnx_tensor *encoded = encode_parameter(u, replacement);
        if (encoded->data_type != tensor->data_type || encoded->n_dims != tensor->n_dims ||
            (tensor->n_dims &&
             memcmp(encoded->dims, tensor->dims, tensor->n_dims * sizeof *tensor->dims) != 0))
            abort_on_error(
                u, CLMLP_FAIL(u->err, CLMLP_ERROR_FORMAT,
                              "tensor '%s' has another type or shape than when it was loaded",
                              replacement->source.name));
        tensor->raw_data = encoded->raw_data;
    } else if (tensor->data_location == ONNX_DATA_LOCATION_EXTERNAL && !tensor->n_string_data) {
        tensor->raw_data = read_external_data(u, original);
    } else {
        return tensor;
    }
    tensor->has_raw_data = true;
    tensor->has_data_location &= tensor->data_location != ONNX_DATA_LOCATION_EXTERNAL;
    tensor->data_location = 0;
    tensor->n_external_data = tensor->n_float_data = tensor->n_double_data = tensor->n_int32_data =
        0;
    return tensor;
}

static void copy_graph(updater *u, onnx_graph *graph, size_t depth);

static void *allocate_in_pool(void *pool, size_t size)
{
    return clmlp_memory_pool_allocate(pool, size, 1);
}

static void skip_free(void *pool, void *memory)
{
    (void)pool, (void)memory;
}

/* A subgraph is parsed only for its external data. */
static void copy_subgraph(updater *u, ProtobufCBinaryData *bytes, size_t depth)
{
    ProtobufCAllocator allocator = {allocate_in_pool, skip_free, &u->w.pool};
    onnx_graph *graph = depth <= MAX_SUBGRAPH_DEPTH
                            ? clmlp_onnx__graph__unpack(&allocator, bytes->len, bytes->data)
                            : NULL;
    if (!graph) {
        abort_on_error(u, CLMLP_FAIL(u->err, CLMLP_ERROR_FORMAT,
                                     "a subgraph is corrupt, or is nested more than %d deep",
                                     MAX_SUBGRAPH_DEPTH));
        return;
    }
    copy_graph(u, graph, depth);
    bytes->data = clmlp_onnx_writer_allocate(&u->w, clmlp_onnx__graph__get_packed_size(graph), 1);
    bytes->len = clmlp_onnx__graph__pack(graph, bytes->data);
}

/* Weights that a node computes from other constants, such as a slice of a larger tensor, have no
 * storage. A Constant node takes over that output. */
static onnx_node *create_constant_node(updater *u, const clmlp_parameter *replacement)
{
    onnx_node *node = WRITE_NODE(&u->w, "Constant", NULL);
    node->outputs[0] = (char *)replacement->source.name;
    clmlp_onnx_set_tensor_attribute(&u->w, node, "value", encode_parameter(u, replacement));
    return node;
}

/* Appends the copy of `original` to graph->nodes, after any Constant nodes that it needs. */
static void copy_node(updater *u, const onnx_node *original, onnx_graph *graph, size_t depth)
{
    onnx_node *node = COPY_MESSAGE(u, original);
    bool is_constant = strcmp(clmlp_get_string_or_empty(node->op_type), "Constant") == 0 &&
                       node->n_outputs == 1 && node->n_attributes == 1 && node->attributes[0]->t;
    COPY_POINTERS(u, node, outputs);
    COPY_POINTERS(u, node, attributes);
    for (size_t i = 0; !is_constant && i < node->n_outputs; i++) {
        const clmlp_parameter *replacement = find_replacement(u, node->outputs[i], depth);
        if (!replacement)
            continue;
        graph->nodes[graph->n_nodes++] = create_constant_node(u, replacement);
        if (node->n_outputs == 1)
            return;
        while (clmlp_onnx_find_symbol(&u->symbol_table, node->outputs[i]))
            node->outputs[i] = (char *)clmlp_onnx_make_unique_name(&u->w, "unused");
    }
    for (size_t i = 0; i < node->n_attributes; i++) {
        onnx_attribute *attribute = node->attributes[i] = COPY_MESSAGE(u, node->attributes[i]);
        if (attribute->t)
            attribute->t = copy_tensor(
                u, attribute->t, is_constant ? find_replacement(u, node->outputs[0], depth) : NULL);
        if (attribute->has_subgraph)
            copy_subgraph(u, &attribute->subgraph, depth + 1);
    }
    graph->nodes[graph->n_nodes++] = node;
}

/* Replaces the nodes and initializers of `graph` with their copies. */
static void copy_graph(updater *u, onnx_graph *graph, size_t depth)
{
    const onnx_graph original = *graph;
    COPY_POINTERS(u, graph, initializers);
    for (size_t i = 0; i < graph->n_initializers; i++)
        graph->initializers[i] = copy_tensor(
            u, graph->initializers[i], find_replacement(u, graph->initializers[i]->name, depth));
    graph->nodes = clmlp_onnx_writer_allocate(
        &u->w, original.n_nodes + (depth ? 0 : u->symbol_table.symbol_count), sizeof(onnx_node *));
    graph->n_nodes = 0;
    for (size_t i = 0; i < original.n_nodes; i++)
        copy_node(u, original.nodes[i], graph, depth);
}

static void find_replacements(updater *u, const clmlp_model *model)
{
    u->replacements =
        clmlp_onnx_writer_allocate(&u->w, u->symbol_table.symbol_count, sizeof(clmlp_parameter *));
    for (size_t i = 0; i < model->parameter_count; i++) {
        const clmlp_parameter *parameter = &model->parameters[i];
        const onnx_symbol *symbol =
            clmlp_onnx_find_symbol(&u->symbol_table, parameter->source.name);
        if (parameter->tensor->is_unchanged_from_onnx)
            continue;
        if (symbol && !symbol->input && !u->replacements[symbol - u->symbol_table.symbols])
            u->replacements[symbol - u->symbol_table.symbols] = parameter;
        else
            abort_on_error(u, CLMLP_FAIL(u->err, CLMLP_ERROR_UNSUPPORTED,
                                         "parameter '%s' has no tensor of its own in this file",
                                         clmlp_get_string_or_empty(parameter->name)));
    }
}

static clmlp_status write_copy(updater *u, const clmlp_model *model, const onnx_model *model_proto)
{
    if (!u->w.used_names || !u->bytes_read_by_path)
        return CLMLP_NO_MEMORY(u->err, "the ONNX graph");
    if (setjmp(u->w.abort_target) != 0) {
        if (u->status == CLMLP_OK)
            return CLMLP_NO_MEMORY(u->err, "the ONNX graph");
        clmlp_error_add_prefix(u->err, "cannot copy %s", u->w.destination->options.source_path);
        return u->status;
    }
    find_replacements(u, model);
    onnx_model *copy = COPY_MESSAGE(u, model_proto);
    copy->graph = COPY_MESSAGE(u, model_proto->graph);
    copy_graph(u, copy->graph, 0);
    clmlp_onnx_externalise_tensors(&u->w, copy);
    return clmlp_onnx_write_file(&u->w, copy, u->err);
}

clmlp_status clmlp_onnx_update_parameters(const clmlp_model *model, clmlp_model_source *source,
                                          const onnx_destination *destination, clmlp_error *err)
{
    onnx_model *model_proto = NULL;
    updater u = {{destination, CLMLP_ONNX__GRAPH__INIT, json_object()},
                 source,
                 .bytes_read_by_path = json_object(),
                 .err = err};
    clmlp_status status = clmlp_onnx_parse_model(source, &model_proto, err);
    free(source->owned_bytes);
    source->bytes = source->owned_bytes = NULL;
    if (status == CLMLP_OK)
        status = clmlp_onnx_symbol_table_init(model_proto->graph, &u.symbol_table, err);
    if (status == CLMLP_OK)
        status = write_copy(&u, model, model_proto);
    clmlp_onnx_symbol_table_destroy(&u.symbol_table);
    clmlp_onnx_writer_destroy(&u.w);
    json_decref(u.bytes_read_by_path);
    if (model_proto)
        clmlp_onnx_free_model(model_proto);
    return status;
}
