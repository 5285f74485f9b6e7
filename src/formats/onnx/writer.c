#include "formats/onnx/writer.h"

#include "base/os.h"

#include <stdlib.h>
#include <string.h>

enum { IR_VERSION = 8, OPSET = 17, ML_OPSET = 2 };
#define ML_DOMAIN "ai.onnx.ml"
enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8
};

static void *check_allocation(onnx_writer *w, void *memory)
{
    if (!memory)
        longjmp(w->abort_target, 1);
    return memory;
}

void *clmlp_onnx_writer_allocate(onnx_writer *w, size_t count, size_t size)
{
    return check_allocation(w, clmlp_memory_pool_allocate(&w->pool, count, size));
}

void *clmlp_onnx_writer_take_ownership(onnx_writer *w, void *memory)
{
    return check_allocation(w, clmlp_memory_pool_adopt(&w->pool, memory));
}

static void *create_message(onnx_writer *w, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = clmlp_onnx_writer_allocate(w, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

#define CREATE_MESSAGE(w, kind) create_message(w, &clmlp_onnx__##kind##__descriptor)
#define APPEND_TO_GRAPH(w, list, item)                                                             \
    (*(void **)check_allocation(                                                                   \
         w, clmlp_array_append_zeroed(&(w)->graph.list, &(w)->graph.n_##list, sizeof(void *))) =   \
         (item))

static char *format_with_number_suffix(onnx_writer *w, const char *text, const char *separator,
                                       size_t number)
{
    size_t size = strlen(text) + 32;
    char *joined = clmlp_onnx_writer_allocate(w, size, 1);
    snprintf(joined, size, "%s%s%zu", text, separator, number);
    return joined;
}

const char *clmlp_onnx_make_unique_name(onnx_writer *w, const char *base_name)
{
    const char *name = base_name = *base_name ? base_name : "unnamed";
    json_t *use_count = json_object_get(w->used_names, base_name);
    while (json_object_get(w->used_names, name)) {
        json_integer_set(use_count, json_integer_value(use_count) + 1);
        name = format_with_number_suffix(w, base_name, "_", (size_t)json_integer_value(use_count));
    }
    if (json_object_set_new_nocheck(w->used_names, name, json_integer(0)) != 0)
        check_allocation(w, NULL);
    return name;
}

onnx_node *clmlp_onnx_write_node(onnx_writer *w, const char *type, const char *const *inputs)
{
    enum { MAX_ATTRIBUTES = 8 };
    onnx_node *node = CREATE_MESSAGE(w, node);
    while (inputs[node->n_inputs])
        node->n_inputs++;
    char **names = clmlp_onnx_writer_allocate(w, node->n_inputs + 1, sizeof *names);
    node->inputs = memcpy(names, inputs, node->n_inputs * sizeof *names);
    node->outputs = names + node->n_inputs;
    node->outputs[node->n_outputs++] = (char *)clmlp_onnx_make_unique_name(w, type);
    node->op_type = (char *)type;
    node->attributes = clmlp_onnx_writer_allocate(w, MAX_ATTRIBUTES, sizeof(onnx_attribute *));
    APPEND_TO_GRAPH(w, nodes, node);
    return node;
}

static onnx_attribute *add_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                     int32_t type)
{
    onnx_attribute *attribute = node->attributes[node->n_attributes++] =
        CREATE_MESSAGE(w, attribute);
    attribute->name = (char *)name;
    attribute->has_type = true;
    attribute->type = type;
    attribute->has_i = type == ATTRIBUTE_INT;
    attribute->has_f = type == ATTRIBUTE_FLOAT;
    return attribute;
}

const char *clmlp_onnx_set_int_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                         int64_t value)
{
    add_attribute(w, node, name, ATTRIBUTE_INT)->i = value;
    return node->outputs[0];
}

const char *clmlp_onnx_set_axes_attribute(onnx_writer *w, onnx_node *node, int64_t axis)
{
    onnx_attribute *attribute = add_attribute(w, node, "axes", ATTRIBUTE_INTS);
    attribute->ints = clmlp_onnx_writer_allocate(w, 1, sizeof *attribute->ints);
    attribute->ints[attribute->n_ints++] = axis;
    return node->outputs[0];
}

const char *clmlp_onnx_set_float_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                           float value)
{
    add_attribute(w, node, name, ATTRIBUTE_FLOAT)->f = value;
    return node->outputs[0];
}

const char *clmlp_onnx_set_tensor_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                            onnx_tensor *value)
{
    add_attribute(w, node, name, ATTRIBUTE_TENSOR)->t = value;
    return node->outputs[0];
}

const char *clmlp_onnx_write_string_encoder(onnx_writer *w, const char *x, const clmlp_port *port)
{
    onnx_node *node = WRITE_NODE(w, "LabelEncoder", x);
    node->domain = (char *)ML_DOMAIN;
    w->uses_ml_domain = true;
    onnx_attribute *keys = add_attribute(w, node, "keys_strings", ATTRIBUTE_STRINGS);
    onnx_attribute *values = add_attribute(w, node, "values_int64s", ATTRIBUTE_INTS);
    keys->strings = (char **)port->labels;
    keys->n_strings = values->n_ints = port->label_count;
    values->ints = clmlp_onnx_writer_allocate(w, port->label_count, sizeof *values->ints);
    for (size_t i = 0; i < port->label_count; i++)
        values->ints[i] = (int64_t)i;
    return node->outputs[0];
}

onnx_tensor *clmlp_onnx_create_tensor_message(onnx_writer *w, clmlp_type type, const void *data,
                                              const int64_t *dims, size_t rank)
{
    onnx_tensor *tensor = CREATE_MESSAGE(w, tensor);
    size_t count = 1;
    tensor->dims = clmlp_onnx_writer_allocate(w, rank, sizeof *dims);
    for (; tensor->n_dims < rank; tensor->n_dims++)
        count *= (size_t)(tensor->dims[tensor->n_dims] = dims[tensor->n_dims]);
    tensor->has_data_type = true;
    tensor->data_type = clmlp_onnx_encode_type(type);
    if (type == CLMLP_STRING) {
        tensor->string_data = (char **)data;
        tensor->n_string_data = count;
    } else {
        tensor->has_raw_data = true;
        tensor->raw_data =
            (ProtobufCBinaryData){count * clmlp_get_type_size(type), (uint8_t *)data};
    }
    return tensor;
}

const char *clmlp_onnx_write_tensor(onnx_writer *w, const char *name, clmlp_type type,
                                    const void *data, const int64_t *dims, size_t rank)
{
    onnx_tensor *tensor = clmlp_onnx_create_tensor_message(w, type, data, dims, rank);
    tensor->name = (char *)clmlp_onnx_make_unique_name(w, name);
    APPEND_TO_GRAPH(w, initializers, tensor);
    return tensor->name;
}

const char *clmlp_onnx_write_int64_list(onnx_writer *w, const int64_t *items, size_t count)
{
    int64_t *copy =
        memcpy(clmlp_onnx_writer_allocate(w, count, sizeof *items), items, count * sizeof *items);
    return clmlp_onnx_write_tensor(w, "list", CLMLP_INT64, copy, (int64_t[]){(int64_t)count}, 1);
}

const char *clmlp_onnx_write_scalar(onnx_writer *w, clmlp_type type, double value)
{
    clmlp_tensor scalar = {.type = type, .data = clmlp_onnx_writer_allocate(w, 1, sizeof value)};
    clmlp_tensor_set(&scalar, 0, value);
    return clmlp_onnx_write_tensor(w, "scalar", type, scalar.data, NULL, 0);
}

void clmlp_onnx_write_port(onnx_writer *w, const clmlp_port *port, const char *name, bool is_output)
{
    onnx_port *message = CREATE_MESSAGE(w, port);
    message->name = (char *)name;
    message->type = CREATE_MESSAGE(w, type);
    ClmlpOnnx__TensorType *tensor = message->type->tensor = CREATE_MESSAGE(w, tensor_type);
    tensor->has_element = true;
    tensor->element = clmlp_onnx_encode_type(port->type);
    tensor->shape = CREATE_MESSAGE(w, shape);
    tensor->shape->dims = clmlp_onnx_writer_allocate(w, port->rank, sizeof(ClmlpOnnx__Dimension *));
    for (size_t i = 0; i < port->rank; i++) {
        ClmlpOnnx__Dimension *dimension = tensor->shape->dims[tensor->shape->n_dims++] =
            CREATE_MESSAGE(w, dimension);
        dimension->has_value = i >= port->row_axes;
        dimension->value = port->shape[i];
        if (i < port->row_axes)
            dimension->symbol = i ? format_with_number_suffix(w, "length", "", i) : (char *)"batch";
    }
    if (is_output)
        APPEND_TO_GRAPH(w, outputs, message);
    else
        APPEND_TO_GRAPH(w, inputs, message);
}

ClmlpOnnx__Entry *clmlp_onnx_create_key_value_entry(onnx_writer *w, const char *key,
                                                    const char *value)
{
    ClmlpOnnx__Entry *entry = CREATE_MESSAGE(w, entry);
    entry->key = (char *)key;
    entry->value = (char *)value;
    return entry;
}

static char *format_data_path(onnx_writer *w, const char *path, size_t suffix_number)
{
    size_t size = strlen(path) + 32;
    char *name = clmlp_onnx_writer_allocate(w, size, 1);
    snprintf(name, size, "%s%s%.0zu.data", path, suffix_number ? "." : "", suffix_number);
    return name;
}

/* Two files cannot be replaced atomically, so the new data gets an unused path, and the old data
 * files are removed after the model is replaced. */
static void choose_data_path(onnx_writer *w, const char *path)
{
    for (size_t suffix_number = 0;; suffix_number++) {
        char *name = format_data_path(w, path, suffix_number);
        if (clmlp_file_exists(name))
            *(char **)check_allocation(
                w, CLMLP_APPEND_ZEROED(w->stale_data_paths, w->stale_data_path_count)) = name;
        else if (w->data_path)
            return;
        else
            w->data_path = name;
    }
}

void clmlp_onnx_externalise_tensors(onnx_writer *w, const onnx_model *model)
{
    enum { MIN_EXTERNAL_BYTES = 1024 };
    if (protobuf_c_message_get_packed_size(&model->base) < w->destination->max_inline_bytes)
        return;
    choose_data_path(w, w->destination->path);
    char *location = (char *)clmlp_path_get_basename(w->data_path);
    for (size_t i = 0, offset = 0; i < model->graph->n_initializers; i++) {
        onnx_tensor *tensor = model->graph->initializers[i];
        if (tensor->raw_data.len < MIN_EXTERNAL_BYTES)
            continue;
        tensor->has_raw_data = false;
        tensor->has_data_location = true;
        tensor->data_location = ONNX_DATA_LOCATION_EXTERNAL;
        tensor->external_data = clmlp_onnx_writer_allocate(w, 3, sizeof(ClmlpOnnx__Entry *));
        tensor->external_data[tensor->n_external_data++] =
            clmlp_onnx_create_key_value_entry(w, "location", location);
        tensor->external_data[tensor->n_external_data++] = clmlp_onnx_create_key_value_entry(
            w, "offset", format_with_number_suffix(w, "", "", offset));
        tensor->external_data[tensor->n_external_data++] = clmlp_onnx_create_key_value_entry(
            w, "length", format_with_number_suffix(w, "", "", tensor->raw_data.len));
        offset += tensor->raw_data.len;
    }
}

static clmlp_status write_external_data(const onnx_writer *w, const onnx_graph *graph,
                                        clmlp_error *err)
{
    clmlp_atomic_file file;
    CLMLP_TRY(clmlp_atomic_file_open(w->data_path, &file, err));
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const onnx_tensor *tensor = graph->initializers[i];
        if (tensor->data_location == ONNX_DATA_LOCATION_EXTERNAL)
            fwrite(tensor->raw_data.data, 1, tensor->raw_data.len, file.stream);
    }
    clmlp_status status = clmlp_atomic_file_commit(&file, err);
    clmlp_atomic_file_close(&file);
    return status;
}

typedef struct stream_buffer {
    ProtobufCBuffer base;
    FILE *stream;
} stream_buffer;

static void append_to_stream(ProtobufCBuffer *buffer, size_t length, const uint8_t *data)
{
    if (length)
        fwrite(data, 1, length, ((stream_buffer *)buffer)->stream);
}

static onnx_opset *create_opset(onnx_writer *w, const char *domain, int64_t version)
{
    onnx_opset *opset = CREATE_MESSAGE(w, opset);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    return opset;
}

onnx_function_start clmlp_onnx_start_function(const onnx_writer *w)
{
    return (onnx_function_start){w->graph.n_nodes, w->graph.n_initializers};
}

onnx_node *clmlp_onnx_finish_function(onnx_writer *w, onnx_function_start start, const char *name,
                                      const char *const *inputs, const char *const *attributes)
{
    onnx_function *f = CREATE_MESSAGE(w, function);
    *(onnx_function **)check_allocation(
        w, clmlp_array_append_zeroed(&w->functions, &w->function_count, sizeof(onnx_function *))) =
        f;
    f->n_nodes = w->graph.n_nodes - start.node_count;
    f->nodes = clmlp_onnx_writer_allocate(w, f->n_nodes, sizeof(onnx_node *));
    memcpy(f->nodes, w->graph.nodes + start.node_count, f->n_nodes * sizeof(onnx_node *));
    w->graph.n_nodes = start.node_count;
    while (inputs[f->n_inputs])
        f->n_inputs++;
    f->inputs = clmlp_onnx_writer_allocate(
        w, f->n_inputs + w->graph.n_initializers - start.initializer_count + 1, sizeof *f->inputs);
    memcpy(f->inputs, inputs, f->n_inputs * sizeof *inputs);
    for (size_t i = start.initializer_count; i < w->graph.n_initializers; i++)
        f->inputs[f->n_inputs++] = w->graph.initializers[i]->name;
    f->outputs = f->nodes[f->n_nodes - 1]->outputs;
    f->n_outputs = 1;
    for (f->attributes = (char **)attributes; attributes[f->n_attributes];)
        f->n_attributes++;
    f->opsets = clmlp_onnx_writer_allocate(w, 1, sizeof(onnx_opset *));
    f->opsets[f->n_opsets++] = create_opset(w, "", OPSET + w->uses_opset_18);
    onnx_node *call = clmlp_onnx_write_node(w, name, (const char *const *)f->inputs);
    f->domain = call->domain = (char *)CLMLP_ONNX_DOMAIN;
    f->name = call->op_type = call->outputs[0];
    return call;
}

onnx_model *clmlp_onnx_create_model(onnx_writer *w)
{
    onnx_model *model = CREATE_MESSAGE(w, model);
    model->opsets = clmlp_onnx_writer_allocate(w, 3, sizeof(onnx_opset *));
    model->opsets[model->n_opsets++] = create_opset(w, "", OPSET + w->uses_opset_18);
    if (w->uses_ml_domain)
        model->opsets[model->n_opsets++] = create_opset(w, ML_DOMAIN, ML_OPSET);
    if (w->function_count)
        model->opsets[model->n_opsets++] = create_opset(w, CLMLP_ONNX_DOMAIN, 1);
    model->functions = w->functions;
    model->n_functions = w->function_count;
    model->has_ir_version = true;
    model->ir_version = IR_VERSION;
    model->producer_name = w->graph.name = (char *)"clmlp";
    model->producer_version = (char *)clmlp_version();
    model->graph = &w->graph;
    return model;
}

static clmlp_status verify_and_commit(const clmlp_save_options *options, clmlp_atomic_file *file,
                                      clmlp_error *err)
{
    if (options->verify) {
        CLMLP_TRY(clmlp_atomic_file_flush(file, err));
        CLMLP_TRY(options->verify(options->verify_context, file->temporary_path, err));
    }
    return clmlp_atomic_file_commit(file, err);
}

clmlp_status clmlp_onnx_write_file(onnx_writer *w, const onnx_model *model, clmlp_error *err)
{
    clmlp_atomic_file file;
    CLMLP_TRY(clmlp_atomic_file_open(w->destination->path, &file, err));
    clmlp_onnx__model__pack_to_buffer(model,
                                      &(stream_buffer){{append_to_stream}, file.stream}.base);
    clmlp_status status = w->data_path ? write_external_data(w, model->graph, err) : CLMLP_OK;
    if (status == CLMLP_OK) {
        status = verify_and_commit(&w->destination->options, &file, err);
        if (status != CLMLP_OK && w->data_path)
            clmlp_file_remove(w->data_path);
    }
    clmlp_atomic_file_close(&file);
    for (size_t i = 0; status == CLMLP_OK && i < w->stale_data_path_count; i++)
        clmlp_file_remove(w->stale_data_paths[i]);
    return status;
}

void clmlp_onnx_writer_destroy(onnx_writer *w)
{
    free(w->graph.nodes);
    free(w->graph.initializers);
    free(w->graph.inputs);
    free(w->graph.outputs);
    free(w->functions);
    free(w->stale_data_paths);
    json_decref(w->used_names);
    clmlp_memory_pool_free(&w->pool);
}
