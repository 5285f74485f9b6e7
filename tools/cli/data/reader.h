/* Reads rows of numbers from a .npy file or delimited text. The format is detected from the
 * contents. */
#ifndef CLI_DATA_READER_H
#define CLI_DATA_READER_H

#include "base/element.h"
#include "base/error.h"
#include "base/memory.h"

#include <math.h>
#include <stdio.h>

typedef enum header_mode { HEADER_UNKNOWN, HEADER_PRESENT, HEADER_ABSENT } header_mode;

/* A field that is zero is detected from the contents of the file. */
typedef struct text_format {
    char delimiter; /* a space matches any sequence of spaces and tabs */
    char decimal_mark;
    header_mode header;
    size_t header_line_count; /* the lines before the data; requires HEADER_PRESENT */
} text_format;

typedef struct reader_request {
    /* The required row shape. NULL accepts any width, and a single column may then hold labels. */
    const clmlp_port *port;
    clmlp_type type; /* element type of the returned values */
    text_format text_format;
    const char *column_list;
    /* If port is NULL, the number of leading array axes that index rows; 0 means 1. */
    size_t batch_axis_count;
    size_t max_label_count; /* if above 0, one extra column after the values may hold a label */
    /* The names that the model has for the values, or NULL. A header is matched with them. */
    const char *const *expected_names;
    size_t expected_name_count;
    bool preserves_file_precision; /* return float64 if `type` would round the file's values */
    bool requires_finite_values; /* reject missing values and labels, NaN and infinities in text */
    /* If a row joins several inputs, the input that each value belongs to; otherwise NULL. */
    const clmlp_port *const *ports_by_column;
} reader_request;

#define MAX_ARRAY_RANK 32

typedef struct array_shape {
    size_t rank;
    uint64_t sizes[MAX_ARRAY_RANK];
} array_shape;

typedef struct reader reader;

struct reader {
    const char *name;
    reader_request request;
    clmlp_type type;           /* request.type, or float64 for request.preserves_file_precision */
    clmlp_port any_width_port; /* replaces a request.port of NULL */
    FILE *file;
    uint64_t file_size; /* 0 when unknown */
    uint64_t bytes_read;
    char signature[8]; /* the first bytes of the file, read to detect its format */
    size_t signature_length;

    /* The axes that index rows. For text, the size is final only at the end of the file. */
    array_shape batch_shape;
    size_t column_count;             /* the port's width, plus 1 if there is a label column */
    size_t *column_indices;          /* source column of each value */
    const char *const *column_names; /* one per column of the file, or NULL */
    const char *expected_header_column_name; /* a name from --columns or the model that identifies
                                                the header */
    text_format detected_format;             /* all zero for .npy */
    const char **labels;                     /* in order of first occurrence */
    uint32_t *sorted_label_indices;
    size_t label_count;
    bool found_non_numeric_value; /* after an error, true if the cause is a value that is not a
                                     number */

    clmlp_memory_pool pool;
    void *format_state;
    clmlp_status (*read_rows)(reader *r, void *values, size_t capacity, size_t *row_count,
                              clmlp_error *err);
    void (*close)(reader *r);
};

/* A path of "-" is standard input. Call reader_close() even if this fails. */
clmlp_status reader_open(const char *path, const reader_request *request, reader **out,
                         clmlp_error *err);
/* *row_count is less than `capacity` only at the end of the file. */
clmlp_status reader_read_rows(reader *r, void *values, size_t capacity, size_t *row_count,
                              clmlp_error *err);
/* Returns the fraction of the file that has been read, or -1 if its size is unknown. */
double reader_get_progress(const reader *r);
void reader_close(reader *r);

/* Comparator for qsort: numeric labels in order of value, then text labels in strcmp order. */
int compare_labels(const void *a, const void *b);

/* ---- Used by npy_reader.c and text_reader.c ---- */

#define FORMAT_ERROR(err, ...) CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, __VA_ARGS__)
#define FAIL_AT_LINE(err, line_number, column, format, ...)                                        \
    FORMAT_ERROR(err, "line %s, column %zu: " format, format_count(line_number).text,              \
                 (size_t)(column) + 1, __VA_ARGS__)

clmlp_status npy_reader_open(reader *r, clmlp_error *err);
clmlp_status text_reader_open(reader *r, clmlp_error *err);

/* Reads the next bytes, starting after r->signature. *byte_count is less than `size` only at the
 * end of the file. */
clmlp_status reader_read_bytes(reader *r, void *data, size_t size, size_t *byte_count,
                               clmlp_error *err);
/* If rows of `width` values satisfy the request, sets r->column_count and returns true. */
bool reader_try_set_column_count(reader *r, size_t width);
static inline bool reader_accepts_any_width(const reader *r)
{
    return r->request.port == &r->any_width_port;
}
/* Returns true if the file may consist of labels alone. */
static inline bool reader_accepts_label_only_file(const reader *r)
{
    return reader_accepts_any_width(r) && r->request.max_label_count;
}
/* Returns true if `value` is finite but overflows r->request.type. */
static inline bool reader_value_overflows(const reader *r, double value)
{
    return isinf((float)value) && !isinf(value) && r->request.type == CLMLP_FLOAT32;
}
static inline const clmlp_port *reader_get_column_port(const reader *r, size_t value_index)
{
    return r->request.ports_by_column ? r->request.ports_by_column[value_index] : r->request.port;
}
/* Returns true if the row's values include strings. */
bool reader_has_string_columns(const reader *r);
/* Returns true if the input needs integers, and `value` is none or would be rounded. */
static inline bool reader_is_inexact_integer(const reader *r, size_t value_index, double value)
{
    return reader_get_column_port(r, value_index)->requires_exact_integers &&
           !clmlp_is_exact_integer_or_nan(r->request.type, value);
}
/* Returns why such a value is rejected, as the end of a sentence. */
const char *describe_inexact_integer(double value);
clmlp_status reader_intern_label(reader *r, const char *label, double *index, clmlp_error *err);

#endif
