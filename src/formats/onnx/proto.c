#include "formats/onnx/proto.h"

#include "base/os.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const int32_t type_codes[] = {
    [CLMLP_FLOAT32] = 1, [CLMLP_UINT8] = 2,    [CLMLP_INT8] = 3,     [CLMLP_UINT16] = 4,
    [CLMLP_INT16] = 5,   [CLMLP_INT32] = 6,    [CLMLP_INT64] = 7,    [CLMLP_STRING] = 8,
    [CLMLP_BOOL] = 9,    [CLMLP_FLOAT16] = 10, [CLMLP_FLOAT64] = 11, [CLMLP_UINT32] = 12,
    [CLMLP_UINT64] = 13, [CLMLP_BFLOAT16] = 16};

bool clmlp_onnx_decode_type(int64_t code, clmlp_type *type)
{
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(type_codes); i++) {
        if (type_codes[i] == code) {
            *type = (clmlp_type)i;
            return true;
        }
    }
    return false;
}

int32_t clmlp_onnx_encode_type(clmlp_type type)
{
    return type_codes[type];
}

/* A 2-byte protobuf field can cause an allocation of hundreds of bytes, so the parser's total
 * allocation is limited to remaining_bytes. */
typedef struct allocation_budget {
    size_t remaining_bytes;
    clmlp_status status;
} allocation_budget;

static void *allocate_within_budget(void *context, size_t size)
{
    allocation_budget *budget = context;
    void *memory = size <= budget->remaining_bytes ? malloc(size ? size : 1) : NULL;
    if (memory)
        budget->remaining_bytes -= size;
    else
        budget->status = size <= budget->remaining_bytes ? CLMLP_ERROR_MEMORY : CLMLP_ERROR_LIMIT;
    return memory;
}

static void free_allocation(void *context, void *memory)
{
    (void)context;
    free(memory);
}

void clmlp_onnx_free_model(onnx_model *model)
{
    clmlp_onnx__model__free_unpacked(
        model, &(ProtobufCAllocator){allocate_within_budget, free_allocation});
}

clmlp_status clmlp_onnx_parse_model(const clmlp_model_source *source, onnx_model **out,
                                    clmlp_error *err)
{
    size_t limit = clmlp_min(clmlp_multiply_saturating(source->size, 64) + ((size_t)1 << 20),
                             clmlp_multiply_saturating(source->size + ((size_t)64 << 20), 4));
    allocation_budget budget = {limit};
    ProtobufCAllocator allocator = {allocate_within_budget, free_allocation, &budget};
    *out = clmlp_onnx__model__unpack(&allocator, source->size, source->bytes);
    if (budget.status == CLMLP_ERROR_LIMIT)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "parsing this file of %zu bytes exceeds the memory limit of %zu bytes",
                          source->size, limit);
    if (budget.status != CLMLP_OK)
        return CLMLP_NO_MEMORY(err, "the ONNX file");
    if (*out && (*out)->graph && (*out)->n_opsets)
        return CLMLP_OK;
    /* Every writer begins with the IR version, which is field 1. */
    if (source->bytes[0] == 0x08)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "the ONNX file is truncated or corrupt (%zu bytes)", source->size);
    return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "this is neither an ONNX nor a safetensors file");
}

static const char *get_external_field(const onnx_tensor *message, const char *key)
{
    for (size_t i = 0; i < message->n_external_data; i++)
        if (strcmp(clmlp_get_string_or_empty(message->external_data[i]->key), key) == 0)
            return message->external_data[i]->value;
    return NULL;
}

static bool is_path_traversal(const char *location)
{
    for (const char *cursor = location; (cursor = strstr(cursor, "..")); cursor += 2)
        if ((cursor == location || strchr("/\\", cursor[-1])) && strchr("/\\", cursor[2]))
            return true;
    return *location == '/' || *location == '\\';
}

typedef struct data_file {
    FILE *stream;
    uint64_t size;
    char *resolved_path;
} data_file;

static clmlp_status open_external_file(const char *location, const clmlp_model_source *source,
                                       data_file *file, clmlp_error *err)
{
    if (!source->data_directories[0])
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "its data is in the file '%s'. Set the data_folder option, or load the "
                          "model from its path",
                          location);
    clmlp_string_builder path = {0};
    clmlp_string_append(&path, "%s/%s", source->data_directories[0], location);
    if (path.is_out_of_memory)
        return CLMLP_NO_MEMORY(err, "a path");
    const char *resolved_path = file->resolved_path =
        is_path_traversal(location) ? NULL : clmlp_path_resolve(path.data);
    clmlp_status status;
    if (is_path_traversal(location) ||
        (resolved_path && !clmlp_path_is_inside(resolved_path, source->data_directories[0]) &&
         !clmlp_path_is_inside(resolved_path, source->data_directories[1])))
        status = CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                            "its data file '%s' is outside the model's directory", location);
    else if (!resolved_path)
        status =
            CLMLP_FAIL(err, CLMLP_ERROR_IO,
                       "its data file '%s' must be in the model's directory: cannot find %s: %s",
                       location, path.data, strerror(errno));
    else if ((status = clmlp_file_open(resolved_path, &file->stream, &file->size, err)) != CLMLP_OK)
        clmlp_error_add_prefix(err, "its data file '%s' must be in the model's directory",
                               location);
    free(path.data);
    return status;
}

/* An omitted field is 0. */
static bool parse_size(const char *text, uint64_t *size)
{
    *size = text ? strtoull(text, NULL, 10) : 0;
    return !text || (*text && text[strspn(text, "0123456789")] == '\0');
}

static clmlp_status read_external_data(const onnx_tensor *message, const data_file *file,
                                       json_t *bytes_read_by_path, size_t byte_count, void **data,
                                       clmlp_error *err)
{
    static const char lfs_signature[] = "version https://git-lfs";
    const char *location = get_external_field(message, "location");
    char header[sizeof lfs_signature] = "";
    uint64_t offset;
    uint64_t length;
    if (clmlp_file_read(file->stream, 0, header, sizeof header - 1, NULL) == CLMLP_OK &&
        strcmp(header, lfs_signature) == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "'%s' is a Git LFS pointer. Fetch it with `git lfs pull`", location);
    /* As in ONNX Runtime, a length of 0 is equivalent to an omitted one. */
    if (!parse_size(get_external_field(message, "offset"), &offset) ||
        !parse_size(get_external_field(message, "length"), &length) ||
        (length && length != byte_count))
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "its offset or length in '%s' is invalid or does not match its shape",
                          location);
    if (offset > file->size || byte_count > file->size - offset)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "its data file '%s' is truncated, at %zu bytes",
                          location, (size_t)file->size);

    const char *key = clmlp_get_string_or_empty(file->resolved_path);
    uint64_t total_bytes =
        (uint64_t)json_integer_value(json_object_get(bytes_read_by_path, key)) + byte_count;
    if (total_bytes > 4 * file->size + ((uint64_t)64 << 20))
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "the total size of the tensors in '%s' exceeds the limit of 4 times the "
                          "file size plus 64 MiB",
                          location);
    if (json_object_set_new_nocheck(bytes_read_by_path, key,
                                    json_integer((json_int_t)total_bytes)) != 0 ||
        !(*data = clmlp_allocate_zeroed(byte_count, 1)))
        return CLMLP_NO_MEMORY(err, "its data");
    return clmlp_file_read(file->stream, offset, *data, byte_count, err);
}

static clmlp_status extract_external_data(const onnx_tensor *message,
                                          const clmlp_model_source *source,
                                          json_t *bytes_read_by_path, size_t byte_count,
                                          void **data, clmlp_error *err)
{
    const char *location = get_external_field(message, "location");
    if (!location || !*location)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "its data is external, but has no location");
    data_file file = {0};
    clmlp_status status = open_external_file(location, source, &file, err);
    if (status == CLMLP_OK) {
        status = read_external_data(message, &file, bytes_read_by_path, byte_count, data, err);
        fclose(file.stream);
    }
    free(file.resolved_path);
    return status;
}

/* Each element type has one repeated field. Narrow types are stored widened, so only the low bytes
 * of each element are kept. */
static clmlp_status extract_inline_data(onnx_tensor *message, clmlp_type type, size_t count,
                                        void **data, clmlp_error *err)
{
    size_t element_size = clmlp_get_type_size(type);
    size_t stored_element_size = element_size;
    size_t stored_count = 0;
#define MOVE_FIELD(field, length, item_size)                                                       \
    (*data = (field), stored_count = (length), stored_element_size = (item_size), (field) = NULL,  \
     (length) = 0)
    if (type == CLMLP_STRING) {
        stored_count = message->n_string_data;
        if ((*data = clmlp_allocate_zeroed(stored_count, element_size)) && stored_count)
            memcpy(*data, message->string_data, stored_count * element_size);
    } else if (message->has_raw_data) {
        MOVE_FIELD(message->raw_data.data, message->raw_data.len, element_size);
        stored_count = stored_count % element_size ? SIZE_MAX : stored_count / element_size;
    } else if (type == CLMLP_FLOAT32) {
        MOVE_FIELD(message->float_data, message->n_float_data, element_size);
    } else if (type == CLMLP_FLOAT64) {
        MOVE_FIELD(message->double_data, message->n_double_data, element_size);
    } else if (type == CLMLP_INT64) {
        MOVE_FIELD(message->int64_data, message->n_int64_data, element_size);
    } else if (type == CLMLP_UINT32 || type == CLMLP_UINT64) {
        MOVE_FIELD(message->uint64_data, message->n_uint64_data, sizeof(uint64_t));
    } else {
        MOVE_FIELD(message->int32_data, message->n_int32_data, sizeof(int32_t));
    }
    if (stored_count != count || count == SIZE_MAX)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "its data does not contain the %zu elements that its shape requires",
                          count);
    for (size_t i = 0; stored_element_size != element_size && i < count; i++)
        memmove((char *)*data + i * element_size, (char *)*data + i * stored_element_size,
                element_size);
    if (count == 0 && !*data)
        *data = clmlp_allocate_zeroed(0, element_size);
    return CLMLP_OK;
}

static clmlp_status extract_tensor_data(onnx_tensor *message, const clmlp_model_source *source,
                                        json_t *bytes_read_by_path, clmlp_tensor **out,
                                        clmlp_error *err)
{
    clmlp_type type;
    if (!clmlp_onnx_decode_type(message->data_type, &type))
        return CLMLP_FAIL(
            err, CLMLP_ERROR_UNSUPPORTED, "ONNX element type %d is not supported%s",
            message->data_type,
            message->data_type > 16 ? ". Export float8, 4-bit and 2-bit tensors as int8" : "");
    if (message->n_dims > CLMLP_MAX_RANK)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT, "its rank %zu exceeds the limit of %d",
                          message->n_dims, CLMLP_MAX_RANK);
    size_t count = 1;
    for (size_t i = 0; i < message->n_dims; i++) {
        if (message->dims[i] < 0 || message->dims[i] > INT32_MAX)
            return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "it has an invalid axis size of %lld",
                              (long long)message->dims[i]);
        count = clmlp_multiply_saturating(count, (size_t)message->dims[i]);
    }
    void *data = NULL;
    clmlp_status status =
        message->data_location == ONNX_DATA_LOCATION_EXTERNAL && type != CLMLP_STRING
            ? extract_external_data(message, source, bytes_read_by_path,
                                    clmlp_multiply_saturating(count, clmlp_get_type_size(type)),
                                    &data, err)
            : extract_inline_data(message, type, count, &data, err);
    if (status != CLMLP_OK) {
        free(data);
        return status;
    }
    *out = clmlp_tensor_adopt(type, count, data);
    return *out ? CLMLP_OK : CLMLP_NO_MEMORY(err, "its data");
}

clmlp_status clmlp_onnx_extract_tensor(onnx_tensor *message, const clmlp_model_source *source,
                                       json_t *bytes_read_by_path, clmlp_tensor **out,
                                       clmlp_error *err)
{
    clmlp_status status = extract_tensor_data(message, source, bytes_read_by_path, out, err);
    if (status != CLMLP_OK)
        clmlp_error_add_prefix(err, "tensor '%s'", clmlp_get_string_or_empty(message->name));
    return status;
}
