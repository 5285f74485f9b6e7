/* Half of the mutations modify a field of the parsed file, because byte mutations rarely parse. */
#include "base/random.h"
#include "formats/onnx/lowering.h"
#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load_and_exercise_model(data, size, &(clmlp_load_options){.data_folder = "."});
    return 0;
}

typedef struct message_field {
    char *message;
    const ProtobufCFieldDescriptor *descriptor;
} message_field;

typedef struct mutator_state {
    uint64_t seed;
    message_field *fields;
    size_t field_count;
    clmlp_memory_pool pool; /* owns the parsed file, so that fields may alias */
} mutator_state;

static size_t draw_integer_below(mutator_state *m, size_t limit)
{
    return clmlp_draw_integer_below(&m->seed, limit);
}

static void *allocate_from_pool(void *context, size_t size)
{
    void *memory = clmlp_memory_pool_allocate(&((mutator_state *)context)->pool, size, 1);
    REQUIRE(memory);
    return memory;
}

static void ignore_free(void *context, void *memory)
{
    (void)context, (void)memory;
}

static bool is_pointer(message_field f)
{
    return f.descriptor->type == PROTOBUF_C_TYPE_MESSAGE ||
           f.descriptor->type == PROTOBUF_C_TYPE_STRING;
}

static size_t get_item_size(message_field f)
{
    if (f.descriptor->type == PROTOBUF_C_TYPE_BYTES)
        return sizeof(ProtobufCBinaryData);
    bool is_32_bit =
        f.descriptor->type == PROTOBUF_C_TYPE_FLOAT || f.descriptor->type == PROTOBUF_C_TYPE_INT32;
    return is_pointer(f) ? sizeof(void *) : is_32_bit ? 4 : 8;
}

static size_t *get_length_pointer(message_field f)
{
    bool is_repeated = f.descriptor->label == PROTOBUF_C_LABEL_REPEATED;
    return is_repeated ? (size_t *)(f.message + f.descriptor->quantifier_offset) : NULL;
}

static char *get_item(message_field f, size_t index)
{
    char *address = f.message + f.descriptor->offset;
    return get_length_pointer(f) ? *(char **)address + index * get_item_size(f) : address;
}

static size_t count_items(message_field f)
{
    return get_length_pointer(f) ? *get_length_pointer(f)
                                 : !is_pointer(f) || *(void **)get_item(f, 0);
}

static void collect_fields(mutator_state *m, ProtobufCMessage *message)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        message_field f = {(char *)message, &message->descriptor->fields[i]};
        message_field *new_field = CLMLP_APPEND_ZEROED(m->fields, m->field_count);
        REQUIRE(new_field);
        *new_field = f;
        for (size_t k = 0; f.descriptor->type == PROTOBUF_C_TYPE_MESSAGE && k < count_items(f); k++)
            collect_fields(m, *(ProtobufCMessage **)get_item(f, k));
    }
}

/* Returns a random operator name or attribute name. */
static char *draw_identifier(mutator_state *m, bool is_attribute)
{
    static const onnx_operator *const families[] = {
        clmlp_onnx_pointwise_operators, clmlp_onnx_shape_operators,
        clmlp_onnx_indexing_operators,  clmlp_onnx_matmul_operators,
        clmlp_onnx_reduction_operators, clmlp_onnx_norm_operators};
    const onnx_operator *family = families[draw_integer_below(m, CLMLP_ARRAY_LENGTH(families))];
    size_t operator_count = 0;
    while (family[operator_count].name)
        operator_count++;
    const onnx_operator *entry = &family[draw_integer_below(m, operator_count)];
    const char *identifier = clmlp_get_string_or_empty(
        draw_integer_below(m, 4) ? entry->name
                                 : clmlp_functions[draw_integer_below(m, FN_COUNT)].onnx_op_type);
    if (is_attribute && entry->supported_attributes) {
        identifier = entry->supported_attributes +
                     draw_integer_below(m, strlen(entry->supported_attributes));
        while (identifier > entry->supported_attributes && identifier[-1] != ' ')
            identifier--;
    }
    return memcpy(allocate_from_pool(m, strlen(identifier) + 1), identifier,
                  strcspn(identifier, " "));
}

static int64_t draw_integer(mutator_state *m)
{
    static const int64_t boundary_values[] = {255,       4096,      1 << 24,          (1 << 24) + 1,
                                              INT32_MAX, INT32_MIN, (int64_t)1 << 32, INT64_MAX,
                                              INT64_MIN};
    return draw_integer_below(m, 8)
               ? (int64_t)draw_integer_below(m, draw_integer_below(m, 2) ? 8 : 28) - 3
               : boundary_values[draw_integer_below(m, CLMLP_ARRAY_LENGTH(boundary_values))];
}

/* Returns a random string or message of the field's type from the file, or NULL. */
static void *draw_existing_item(mutator_state *m, message_field f)
{
    for (size_t attempt = 0; attempt < 4 * m->field_count; attempt++) {
        message_field other = m->fields[draw_integer_below(m, m->field_count)];
        if (other.descriptor->type == f.descriptor->type &&
            other.descriptor->descriptor == f.descriptor->descriptor && count_items(other))
            return *(void **)get_item(other, draw_integer_below(m, count_items(other)));
    }
    return NULL;
}

static void mutate_item(mutator_state *m, message_field f, char *item)
{
    int64_t number = draw_integer(m);
    bool is_in_attribute =
        ((ProtobufCMessage *)f.message)->descriptor == &clmlp_onnx__attribute__descriptor;
    if (f.descriptor->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = (ProtobufCBinaryData *)item;
        if (bytes->len >= sizeof number)
            memcpy(bytes->data + draw_integer_below(m, bytes->len / sizeof number) * sizeof number,
                   &number, sizeof number);
    } else if (f.descriptor->type == PROTOBUF_C_TYPE_MESSAGE) {
        ProtobufCMessage *message = draw_existing_item(m, f);
        const ProtobufCMessageDescriptor *descriptor = f.descriptor->descriptor;
        if (!message)
            protobuf_c_message_init(descriptor,
                                    message = allocate_from_pool(m, descriptor->sizeof_message));
        *(void **)item = message;
    } else if (f.descriptor->type == PROTOBUF_C_TYPE_STRING) {
        bool is_identifier = is_in_attribute || strcmp(f.descriptor->name, "op_type") == 0;
        char *text = is_identifier ? NULL : draw_existing_item(m, f);
        *(char **)item = text ? text : draw_identifier(m, is_in_attribute);
    } else {
        clmlp_type type =
            f.descriptor->type == PROTOBUF_C_TYPE_FLOAT ? CLMLP_FLOAT32 : CLMLP_FLOAT64;
        if (f.descriptor->type == PROTOBUF_C_TYPE_FLOAT ||
            f.descriptor->type == PROTOBUF_C_TYPE_DOUBLE)
            clmlp_element_set(type, item, 0, (double)number / 2);
        else
            memcpy(item, &number, get_item_size(f));
        if (!get_length_pointer(f))
            *(protobuf_c_boolean *)(f.message + f.descriptor->quantifier_offset) = true;
    }
}

static void mutate_field(mutator_state *m, message_field f)
{
    size_t *length = get_length_pointer(f);
    size_t size = get_item_size(f);
    size_t index = length ? draw_integer_below(m, *length + 1) : 0;
    if (length && index == *length) {
        char *resized_items = allocate_from_pool(m, ++*length * size);
        if (index)
            memcpy(resized_items, get_item(f, 0), index * size);
        *(char **)(f.message + f.descriptor->offset) = resized_items;
    } else if (length && draw_integer_below(m, 4) == 0) {
        memmove(get_item(f, index), get_item(f, index + 1), (--*length - index) * size);
        return;
    }
    mutate_item(m, f, get_item(f, index));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    mutator_state m = {clmlp_derive_seed(seed, 0)};
    onnx_model *file =
        seed % 2 ? clmlp_onnx__model__unpack(
                       &(ProtobufCAllocator){allocate_from_pool, ignore_free, &m}, size, data)
                 : NULL;
    if (file) {
        collect_fields(&m, &file->base);
        for (size_t mutation_count = 1 + draw_integer_below(&m, 3); mutation_count;
             mutation_count--)
            mutate_field(&m, m.fields[draw_integer_below(&m, m.field_count)]);
    }
    if (file && clmlp_onnx__model__get_packed_size(file) <= capacity)
        size = clmlp_onnx__model__pack(file, data);
    else
        size = LLVMFuzzerMutate(data, size, capacity);
    free(m.fields);
    clmlp_memory_pool_free(&m.pool);
    return size;
}
