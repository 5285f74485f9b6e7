#include "npy_header.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PREAMBLE_BYTES = 10, MAX_HEADER_BYTES = 65536 };

static const char *const dtype_codes[] = {
    [CLMLP_FLOAT32] = "f4", [CLMLP_FLOAT64] = "f8", [CLMLP_FLOAT16] = "f2", [CLMLP_INT8] = "i1",
    [CLMLP_INT16] = "i2",   [CLMLP_INT32] = "i4",   [CLMLP_INT64] = "i8",   [CLMLP_UINT8] = "u1",
    [CLMLP_UINT16] = "u2",  [CLMLP_UINT32] = "u4",  [CLMLP_UINT64] = "u8",  [CLMLP_BOOL] = "b1"};

void format_shape(const array_shape *shape, char *text, size_t size)
{
    char list[MAX_ARRAY_RANK * 24] = "";
    for (size_t i = 0; i < shape->rank; i++)
        clmlp_append_list_item(list, sizeof list, "%" PRIu64, shape->sizes[i]);
    snprintf(text, size, "(%s%s)", list, shape->rank == 1 ? "," : "");
}

void npy_header_write(FILE *file, const npy_header *header)
{
    enum { DICTIONARY_BYTES = NPY_HEADER_BYTES - PREAMBLE_BYTES };
    char type[32];
    char shape[MAX_ARRAY_RANK * 24];
    char text[DICTIONARY_BYTES];
    if (header->type == CLMLP_STRING)
        snprintf(type, sizeof type, "U%zu", header->string_length);
    else
        snprintf(type, sizeof type, "%s", dtype_codes[header->type]);
    format_shape(&header->shape, shape, sizeof shape);
    snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': %s, }",
             header->type == CLMLP_BOOL ? '|' : '<', type, shape);
    fprintf(file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, DICTIONARY_BYTES % 256, DICTIONARY_BYTES / 256,
            DICTIONARY_BYTES - 1, text);
}

/* Returns the text after `key` and its colon in a Python dictionary literal, or "" if the key is
 * missing. */
static const char *find_dictionary_value(const char *text, const char *key)
{
    const char *match = strstr(text, key);
    match = match ? strchr(match, ':') : NULL;
    return match ? match + 1 + strspn(match + 1, " ") : "";
}

static clmlp_status parse_dtype(const char *value, npy_header *header, clmlp_error *err)
{
    if (*value == '[')
        return FORMAT_ERROR(err, "the array has named fields. Save a plain array of numbers");
    char type[16] = "";
    if (sscanf(value, "%*1['\"]%15[^'\"]", type) != 1)
        return FORMAT_ERROR(err, "the .npy header has no dtype ('descr')");
    header->big_endian = *type == '>';
    header->type = CLMLP_STRING;
    header->string_length = strncmp(type, "<U", 2) == 0 ? strtoull(type + 2, NULL, 10) : 0;
    if (header->string_length && header->string_length <= NPY_MAX_STRING_LENGTH)
        return CLMLP_OK;
    for (header->type = 0; header->type < CLMLP_ARRAY_LENGTH(dtype_codes); header->type++)
        if (dtype_codes[header->type] &&
            strcmp(dtype_codes[header->type], type + strspn(type, "<>|=")) == 0)
            return CLMLP_OK;
    return FORMAT_ERROR(err,
                        "the array has the unsupported dtype '%s'%s. Convert it with "
                        "array.astype(\"float32\") before "
                        "saving",
                        type, strchr(type, 'O') ? " (Python objects)" : "");
}

static bool parse_shape(const char *value, array_shape *shape)
{
    if (*value++ != '(')
        return false;
    for (;;) {
        value += strspn(value, " ,L");
        if (*value < '0' || *value > '9' || shape->rank == MAX_ARRAY_RANK)
            return *value == ')';
        char *end;
        shape->sizes[shape->rank++] = strtoull(value, &end, 10);
        value = end;
    }
}

clmlp_status npy_header_read(reader *r, npy_header *header, clmlp_error *err)
{
    *header = (npy_header){0};
    int version = r->signature_length == sizeof r->signature ? (unsigned char)r->signature[6] : 1;
    if (version < 1 || version > 3)
        return FORMAT_ERROR(err, "unsupported .npy format version %d: expected 1, 2 or 3", version);
    uint32_t length = 0;
    size_t byte_count;
    CLMLP_TRY(reader_read_bytes(r, &length, version == 1 ? 2 : 4, &byte_count, err));
    if (length > MAX_HEADER_BYTES)
        return FORMAT_ERROR(err,
                            "the .npy header length is %" PRIu32 " bytes, above the limit of %d",
                            length, MAX_HEADER_BYTES);
    char *text = clmlp_memory_pool_allocate(&r->pool, length + 1, 1);
    if (!text)
        return CLMLP_NO_MEMORY(err, "the header");
    CLMLP_TRY(reader_read_bytes(r, text, length, &byte_count, err));
    if (byte_count < length || length == 0)
        return FORMAT_ERROR(err, "the file is truncated within its header");
    CLMLP_TRY(parse_dtype(find_dictionary_value(text, "descr"), header, err));
    const char *order = find_dictionary_value(text, "fortran_order");
    header->fortran_order = *order == 'T';
    if ((*order != 'T' && *order != 'F') ||
        !parse_shape(find_dictionary_value(text, "shape"), &header->shape))
        return FORMAT_ERROR(
            err, "the .npy header is corrupt: 'fortran_order' or 'shape' is missing or invalid");
    return CLMLP_OK;
}
