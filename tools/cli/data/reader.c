#include "reader.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define NPY_MAGIC "\x93NUMPY"

clmlp_status reader_read_bytes(reader *r, void *data, size_t size, size_t *byte_count,
                               clmlp_error *err)
{
    *byte_count = fread(data, 1, size, r->file);
    r->bytes_read += *byte_count;
    if (ferror(r->file))
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot read the file: %s", strerror(errno));
    return CLMLP_OK;
}

static bool file_starts_with(const reader *r, const char *magic)
{
    return r->signature_length >= strlen(magic) && memcmp(r->signature, magic, strlen(magic)) == 0;
}

static clmlp_status detect_and_open_format(reader *r, clmlp_error *err)
{
    struct stat file_status;
    if (!r->file || fstat(fileno(r->file), &file_status) != 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot open the file: %s", strerror(errno));
    r->file_size = S_ISREG(file_status.st_mode) ? (uint64_t)file_status.st_size : 0;
    CLMLP_TRY(reader_read_bytes(r, r->signature, sizeof r->signature, &r->signature_length, err));
    if (file_starts_with(r, "PK\3\4"))
        return FORMAT_ERROR(err,
                            "the file is a zip archive, such as .npz or .xlsx. Save one array with "
                            "numpy.save, or the sheet as CSV");
    if (file_starts_with(r, "\x1f\x8b"))
        return FORMAT_ERROR(err, "the file is gzip-compressed. Decompress it into a pipe: zcat "
                                 "FILE | clmlp run MODEL -");
    return file_starts_with(r, NPY_MAGIC) ? npy_reader_open(r, err) : text_reader_open(r, err);
}

static clmlp_status prefix_error_with_name(const reader *r, clmlp_status status, clmlp_error *err)
{
    if (status != CLMLP_OK)
        clmlp_error_add_prefix(err, "%s", r->name);
    return status;
}

clmlp_status reader_open(const char *path, const reader_request *request, reader **out,
                         clmlp_error *err)
{
    reader *r = *out = calloc(1, sizeof *r);
    if (!r)
        return CLMLP_NO_MEMORY(err, "a reader");
    bool is_stdin = strcmp(path, "-") == 0;
    r->name = is_stdin ? "standard input" : path;
    r->request = *request;
    r->type = request->preserves_file_precision ? CLMLP_FLOAT64 : request->type;
    r->any_width_port = (clmlp_port){"input", .rank = 1, .row_axes = 1};
    r->request.port = request->port ? request->port : &r->any_width_port;
    r->column_count = r->request.port->width;
    r->labels = clmlp_memory_pool_allocate(&r->pool, request->max_label_count, sizeof *r->labels);
    r->sorted_label_indices = clmlp_memory_pool_allocate(&r->pool, request->max_label_count,
                                                         sizeof *r->sorted_label_indices);
    if (!r->labels || !r->sorted_label_indices)
        return CLMLP_NO_MEMORY(err, "a reader");
    r->file = is_stdin ? stdin : fopen(path, "rb");
    return prefix_error_with_name(r, detect_and_open_format(r, err), err);
}

clmlp_status reader_read_rows(reader *r, void *values, size_t capacity, size_t *row_count,
                              clmlp_error *err)
{
    *row_count = 0;
    return prefix_error_with_name(r, r->read_rows(r, values, capacity, row_count, err), err);
}

double reader_get_progress(const reader *r)
{
    return r->file_size ? fmin(1, (double)r->bytes_read / (double)r->file_size) : -1;
}

void reader_close(reader *r)
{
    if (!r)
        return;
    if (r->close)
        r->close(r);
    if (r->file && r->file != stdin)
        fclose(r->file);
    clmlp_memory_pool_free(&r->pool);
    free(r);
}

bool reader_try_set_column_count(reader *r, size_t width)
{
    if (reader_accepts_any_width(r))
        r->any_width_port.width = width == 1 && r->request.max_label_count ? 0 : width;
    size_t expected_width = r->request.port->width;
    if (!width ||
        (width != expected_width && !(r->request.max_label_count && width == expected_width + 1)))
        return false;
    r->column_count = width;
    return true;
}

bool reader_has_string_columns(const reader *r)
{
    for (size_t i = 0; i < (r->request.ports_by_column ? r->request.port->width : 1); i++)
        if (reader_get_column_port(r, i)->type == CLMLP_STRING)
            return true;
    return false;
}

const char *describe_inexact_integer(double value)
{
    return clmlp_is_exact_integer_or_nan(CLMLP_FLOAT64, value)
               ? "would be rounded in float32. Pass --precision float64"
               : "is not an integer below 2^53, which this input needs";
}

clmlp_status reader_intern_label(reader *r, const char *label, double *index, clmlp_error *err)
{
    size_t low = 0;
    for (size_t high = r->label_count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = strcmp(label, r->labels[r->sorted_label_indices[middle]]);
        *index = r->sorted_label_indices[middle];
        if (order == 0)
            return CLMLP_OK;
        *(order < 0 ? &high : &low) = middle + (order > 0);
    }
    if (r->label_count == r->request.max_label_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "the last column has more than %zu distinct labels", r->label_count);
    if (!(r->labels[r->label_count] = clmlp_memory_pool_copy_string(&r->pool, label)))
        return CLMLP_NO_MEMORY(err, "a label");
    memmove(r->sorted_label_indices + low + 1, r->sorted_label_indices + low,
            (r->label_count - low) * sizeof *r->sorted_label_indices);
    *index = r->sorted_label_indices[low] = (uint32_t)r->label_count++;
    return CLMLP_OK;
}

int compare_labels(const void *a, const void *b)
{
    const char *texts[] = {*(const char *const *)a, *(const char *const *)b};
    double values[2];
    for (size_t i = 0; i < 2; i++) {
        char *end;
        values[i] = strtod(texts[i], &end);
        values[i] = *end || isnan(values[i]) ? INFINITY : values[i];
    }
    return values[0] == values[1] ? strcmp(texts[0], texts[1]) : values[0] < values[1] ? -1 : 1;
}
