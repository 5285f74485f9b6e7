/* A safetensors file contains only named tensors, so options->layers specifies the graph. */
#include "base/os.h"
#include "base/text.h"
#include "formats/formats.h"
#include "model/compose.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_HEADER_BYTES = 16 << 20, MAX_NAME_LENGTH = 512 };

typedef struct safetensors_reader {
    clmlp_builder b;
    json_t *header;
    json_t *parameter_indices; /* maps the name of each used tensor to its parameter index */
    const uint8_t *data;
    size_t data_size;
    clmlp_operand last_op_result;
} safetensors_reader;

typedef struct tensor_entry {
    size_t shape[2];
    clmlp_operand parameter;
} tensor_entry;

typedef struct json_parse_request {
    const char *text;
    size_t size;
    json_t *value; /* NULL if `text` is not valid JSON */
    json_error_t error;
    bool is_out_of_memory;
} json_parse_request;

static void load_json(void *context)
{
    json_parse_request *request = context;
    errno = 0;
    request->value = json_loadb(request->text, request->size,
                                JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &request->error);
    /* Jansson reports most allocation failures as syntax errors. */
    request->is_out_of_memory = !request->value && (errno == ENOMEM || !*request->error.text);
}

/* Jansson aborts on a fraction if the locale's decimal mark has more than one byte. Returns false
 * when out of memory. */
static bool parse_json(json_parse_request *request)
{
    return clmlp_call_in_c_locale(load_json, request) && !request->is_out_of_memory;
}

static bool parse_dtype(const char *name, clmlp_type *type)
{
    static const char *const names[] = {[CLMLP_FLOAT32] = "F32",
                                        [CLMLP_FLOAT64] = "F64",
                                        [CLMLP_FLOAT16] = "F16",
                                        [CLMLP_BFLOAT16] = "BF16"};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(names); i++) {
        *type = (clmlp_type)i;
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

/* A layer may be listed more than once, and then shares its tensors. */
static clmlp_operand get_or_add_parameter(safetensors_reader *r, const char *name, clmlp_type type,
                                          size_t count, size_t offset)
{
    json_t *existing_index = json_object_get(r->parameter_indices, name);
    if (existing_index)
        return (clmlp_operand){OPERAND_PARAMETER, (uint32_t)json_integer_value(existing_index), 0};
    clmlp_tensor *tensor = clmlp_tensor_create(type, count);
    if (tensor)
        memcpy(tensor->data, r->data + offset, count * clmlp_get_type_size(type));
    clmlp_operand parameter = clmlp_build_parameter(&r->b, name, tensor);
    if (json_object_set_new(r->parameter_indices, name, json_integer(parameter.index)) != 0)
        clmlp_build_check_allocation(&r->b, NULL);
    if (type == CLMLP_FLOAT64)
        r->b.model->precision = CLMLP_FLOAT64;
    return parameter;
}

static clmlp_status read_tensor_entry(safetensors_reader *r, const char *name, size_t rank,
                                      tensor_entry *out)
{
    clmlp_error *err = r->b.err;
    const char *type_name;
    clmlp_type type;
    json_t *shape;
    json_int_t begin;
    json_int_t end;
    errno = 0;
    if (json_unpack(json_object_get(r->header, name), "{s:s, s:o, s:[II]}", "dtype", &type_name,
                    "shape", &shape, "data_offsets", &begin, &end) != 0)
        return errno == ENOMEM
                   ? CLMLP_NO_MEMORY(err, name)
                   : CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                                "tensor '%s' has no valid dtype, shape or data_offsets", name);
    if (!parse_dtype(type_name, &type))
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "tensor '%s' is %s; F32, F16, BF16 and F64 are supported", name,
                          type_name);
    if (json_array_size(shape) != rank)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "tensor '%s' has rank %zu, but a dense layer requires rank %zu. Export a "
                          "model with other layer types as ONNX",
                          name, json_array_size(shape), rank);
    size_t count = 1;
    for (size_t i = 0; i < rank; i++) {
        json_int_t size = json_integer_value(json_array_get(shape, i));
        if (size < 1 || (uint64_t)size > CLMLP_MAX_WIDTH)
            return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                              "tensor '%s' has an axis of size %lld, outside the range 1 to %zu",
                              name, (long long)size, CLMLP_MAX_WIDTH);
        out->shape[i] = (size_t)size;
        count = clmlp_multiply_saturating(count, out->shape[i]);
    }
    if (begin < 0 || end < begin ||
        (uint64_t)(end - begin) != clmlp_multiply_saturating(count, clmlp_get_type_size(type)))
        return CLMLP_FAIL(
            err, CLMLP_ERROR_FORMAT,
            "data_offsets [%lld, %lld] of tensor '%s' do not match its shape and dtype",
            (long long)begin, (long long)end, name);
    out->parameter = get_or_add_parameter(r, name, type, count, (size_t)begin);
    return r->b.status;
}

/* Each tensor must be within the data section, and their total size must not exceed it. */
static clmlp_status check_data_offsets(const safetensors_reader *r)
{
    const char *name;
    json_t *tensor;
    uint64_t total_bytes = 0;
    json_object_foreach (r->header, name, tensor) {
        json_t *offsets = json_object_get(tensor, "data_offsets");
        uint64_t begin = (uint64_t)json_integer_value(json_array_get(offsets, 0));
        uint64_t end = (uint64_t)json_integer_value(json_array_get(offsets, 1));
        if (end > r->data_size)
            return CLMLP_FAIL(
                r->b.err, CLMLP_ERROR_FORMAT,
                "the file is truncated: tensor '%s' extends beyond the %zu bytes of data", name,
                r->data_size);
        if (begin > end || (total_bytes += end - begin) > r->data_size)
            return CLMLP_FAIL(
                r->b.err, CLMLP_ERROR_FORMAT,
                "the data_offsets of tensor '%s' are reversed or overlap another tensor's", name);
    }
    return CLMLP_OK;
}

static clmlp_status fail_with_layer_list(const safetensors_reader *r, const char *reason)
{
    const char *name;
    json_t *tensor;
    char layer_list[1400] = "";
    json_object_foreach (r->header, name, tensor) {
        json_t *shape = json_object_get(tensor, "shape");
        const char *dot = strrchr(name, '.');
        if (json_array_size(shape) == 2 && strcmp(dot ? dot + 1 : name, "weight") == 0)
            clmlp_append_list_item(layer_list, sizeof layer_list, "%.*s (%lld -> %lld)",
                                   (int)(dot ? dot - name : 0), name,
                                   (long long)json_integer_value(json_array_get(shape, 1)),
                                   (long long)json_integer_value(json_array_get(shape, 0)));
    }
    return CLMLP_FAIL(r->b.err, CLMLP_ERROR_ARGUMENT,
                      "%s. List the layers in order with --layers NAME:ACTIVATION,... (the layers "
                      "option), as in fc1:relu,fc2:none. The dense layers found, in no particular "
                      "order: %s",
                      reason, *layer_list ? layer_list : "none");
}

/* Terminates `text` at the first `separator`. Returns the remainder, or NULL if there is none. */
static char *split_at_separator(char *text, char separator)
{
    char *remainder = text ? strchr(text, separator) : NULL;
    if (remainder)
        *remainder++ = '\0';
    return remainder;
}

static clmlp_status add_activation(safetensors_reader *r, char *text)
{
    const char *parameter_text = split_at_separator(text, ':');
    const char *name = clmlp_trim_spaces(text);
    char known_names[256] = "";
    clmlp_activation activation = CLMLP_IDENTITY;
    name = strcmp(name, "identity") == 0 ? "none" : name;
    for (;
         clmlp_activation_name(activation) && strcmp(clmlp_activation_name(activation), name) != 0;
         activation++)
        clmlp_append_list_item(known_names, sizeof known_names, "%s",
                               clmlp_activation_name(activation));
    if (!clmlp_activation_name(activation))
        return CLMLP_FAIL(r->b.err, CLMLP_ERROR_ARGUMENT,
                          "unknown activation '%s': expected one of %s", name, known_names);

    json_parse_request number = {parameter_text, parameter_text ? strlen(parameter_text) : 0};
    if (parameter_text && !parse_json(&number))
        return CLMLP_NO_MEMORY(r->b.err, "a number");
    bool takes_parameter =
        activation == CLMLP_LEAKY_RELU || activation == CLMLP_ELU || activation == CLMLP_SINE;
    bool is_valid = json_is_number(number.value) && takes_parameter;
    float parameter = (float)json_number_value(number.value);
    json_decref(number.value);
    if (parameter_text && !is_valid)
        return CLMLP_FAIL(r->b.err, CLMLP_ERROR_ARGUMENT,
                          "invalid parameter '%s' for activation %s, which takes %s",
                          parameter_text, name,
                          takes_parameter ? "a number such as 0.2" : "no parameter");
    r->last_op_result = clmlp_build_activation(&r->b, r->last_op_result, activation,
                                               parameter_text ? &parameter : NULL);
    return r->b.status;
}

static clmlp_status add_layer(safetensors_reader *r, char *text)
{
    char *activation = split_at_separator(text, ':');
    const char *layer_name = clmlp_trim_spaces(text);
    char name[MAX_NAME_LENGTH];
    char reason[MAX_NAME_LENGTH + 64];
    tensor_entry weights = {0};
    tensor_entry bias = {0};
    snprintf(name, sizeof name, "%s%sweight", layer_name, *layer_name ? "." : "");
    if (!json_object_get(r->header, name) || !activation) {
        snprintf(reason, sizeof reason,
                 json_object_get(r->header, name) ? "no activation is specified for layer '%s'"
                                                  : "the file has no layer '%s'",
                 layer_name);
        return fail_with_layer_list(r, reason);
    }
    CLMLP_TRY(read_tensor_entry(r, name, 2, &weights));
    snprintf(name, sizeof name, "%s%sbias", layer_name, *layer_name ? "." : "");
    if (json_object_get(r->header, name)) {
        CLMLP_TRY(read_tensor_entry(r, name, 1, &bias));
        if (bias.shape[0] != weights.shape[0])
            return CLMLP_FAIL(r->b.err, CLMLP_ERROR_FORMAT,
                              "layer '%s' has %zu outputs and %zu biases", layer_name,
                              weights.shape[0], bias.shape[0]);
    }
    if (r->last_op_result.kind == OPERAND_NONE) {
        clmlp_port port = clmlp_make_matrix_port("input", r->b.model->precision, weights.shape[1]);
        r->last_op_result = clmlp_build_input(&r->b, &port);
        CLMLP_TRY(r->b.status);
    }
    size_t width = clmlp_get_operand_width(r->b.model, r->last_op_result);
    if (width != weights.shape[1]) {
        snprintf(reason, sizeof reason,
                 "layer '%s' has %zu inputs, but the previous layer has %zu outputs", layer_name,
                 weights.shape[1], width);
        return fail_with_layer_list(r, reason);
    }
    r->last_op_result = clmlp_build_dense(&r->b, layer_name, r->last_op_result, weights.shape[0],
                                          weights.parameter, false, bias.parameter);
    return add_activation(r, activation);
}

/* Without the note, a layer or norm missing from options->layers would go undetected. */
static void add_unused_tensors_note(safetensors_reader *r)
{
    const char *name;
    json_t *tensor;
    char unused_names[400] = "";
    json_object_foreach (r->header, name, tensor)
        if (strcmp(name, "__metadata__") != 0 && !json_object_get(r->parameter_indices, name))
            clmlp_append_list_item(unused_names, sizeof unused_names, "%s", name);
    char note[sizeof unused_names + 64];
    snprintf(note, sizeof note, "tensors that no listed layer uses are ignored: %s", unused_names);
    if (*unused_names)
        clmlp_build_add_note(&r->b, note);
}

static clmlp_status build_model(safetensors_reader *r, const clmlp_load_options *options)
{
    CLMLP_TRY(check_data_offsets(r));
    for (size_t i = 0; i < options->output_count; i++)
        if (strcmp(options->outputs[i], "output") != 0)
            return CLMLP_FAIL(r->b.err, CLMLP_ERROR_ARGUMENT,
                              "the model has no output '%s'. Its only output is 'output'",
                              options->outputs[i]);
    if (!options->layers || !*options->layers)
        return fail_with_layer_list(
            r, "safetensors stores neither the order of layers nor their activations");
    char *list = clmlp_build_check_allocation(
        &r->b, clmlp_memory_pool_copy_string(&r->b.model->pool, options->layers));
    for (char *remainder; list; list = remainder) {
        remainder = split_at_separator(list, ',');
        CLMLP_TRY(add_layer(r, list));
    }
    clmlp_port port = clmlp_make_matrix_port(
        "output", r->b.model->precision, clmlp_get_operand_width(r->b.model, r->last_op_result));
    clmlp_build_output(&r->b, &port, r->last_op_result);
    add_unused_tensors_note(r);
    return r->b.status;
}

/* Metadata may contain U+0000, which Jansson rejects in a key even with JSON_ALLOW_NUL. */
static void replace_nul_escapes(char *text, size_t size)
{
    enum { ESCAPE_LENGTH = sizeof "\\u0000" - 1 };
    for (size_t i = 0; i + ESCAPE_LENGTH <= size; i += text[i] == '\\' ? 2 : 1)
        if (memcmp(text + i, "\\u0000", ESCAPE_LENGTH) == 0)
            memcpy(text + i, "\\ufffd", ESCAPE_LENGTH);
}

static clmlp_status parse_header(const uint8_t *bytes, size_t size, json_t **out, clmlp_error *err)
{
    char *text = clmlp_allocate_zeroed(size, 1);
    json_parse_request request = {text, size};
    if (text)
        replace_nul_escapes(memcpy(text, bytes, size), size);
    bool has_memory = text && parse_json(&request);
    free(text);
    if (!has_memory)
        return CLMLP_NO_MEMORY(err, "the safetensors header");
    if (!(*out = request.value))
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "the safetensors header is corrupt: %s",
                          request.error.text);
    return CLMLP_OK;
}

clmlp_status clmlp_read_safetensors(const clmlp_model_source *source, clmlp_model **out,
                                    clmlp_error *err)
{
    uint64_t header_size;
    memcpy(&header_size, source->bytes, sizeof header_size);
    if (header_size > source->size - sizeof header_size)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "the file is truncated within its safetensors header");
    if (header_size > MAX_HEADER_BYTES)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "the safetensors header of %zu bytes exceeds the limit of %d",
                          (size_t)header_size, MAX_HEADER_BYTES);
    const uint8_t *text = source->bytes + sizeof header_size;
    json_t *header;
    CLMLP_TRY(parse_header(text, (size_t)header_size, &header, err));

    safetensors_reader r = {clmlp_builder_create(CLMLP_FLOAT32, err), header, json_object(),
                            text + header_size,
                            source->size - sizeof header_size - (size_t)header_size};
    if (clmlp_build_check_allocation(&r.b, r.parameter_indices) && r.b.status == CLMLP_OK)
        r.b.status = build_model(&r, &source->options);
    json_decref(header);
    json_decref(r.parameter_indices);
    return clmlp_build_finish(&r.b, out);
}
