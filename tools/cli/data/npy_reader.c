/* Reads rows from a .npy file, one block at a time. */
#include "base/os.h"
#include "base/text.h"
#include "columns.h"
#include "npy_header.h"
#include "terminal.h"
#include "utf8.h"

#include <errno.h>
#include <string.h>

enum { BLOCK_BYTES = 8 << 20, MAX_ROW_BYTES = 128 << 20 };

typedef struct npy_reader {
    npy_header header;
    size_t element_size;      /* in bytes */
    size_t file_column_count; /* elements per row in the file */
    uint64_t row_count;
    uint64_t next_row_index;
    uint64_t data_offset;
    char *block;         /* rows in C order */
    char *column_buffer; /* for Fortran order: one column of the block */
    size_t block_capacity;
    size_t block_row_count;
    size_t block_row_index;
} npy_reader;

static size_t count_elements(const array_shape *shape, size_t first_axis, size_t end_axis)
{
    size_t element_count = 1;
    for (size_t i = first_axis; i < end_axis; i++)
        element_count = clmlp_multiply_saturating(element_count, shape->sizes[i]);
    return element_count;
}

/* Returns true if the axes from first_axis onwards equal the port's row shape, ignoring axes of
 * size 1. */
static bool matches_port_row_shape(const array_shape *shape, size_t first_axis,
                                   const clmlp_port *port)
{
    size_t axis = port->row_axes;
    for (size_t i = first_axis;; i++, axis++) {
        while (i < shape->rank && shape->sizes[i] == 1)
            i++;
        while (axis < port->rank && port->shape[axis] == 1)
            axis++;
        if (i == shape->rank || axis == port->rank)
            return i == shape->rank && axis == port->rank;
        if (shape->sizes[i] != (uint64_t)port->shape[axis])
            return false;
    }
}

/* Returns the number of leading axes that index rows, or SIZE_MAX if `shape` does not match the
 * port. */
static size_t count_batch_axes(reader *r, const array_shape *shape)
{
    const clmlp_port *port = r->request.port;
    size_t rank = shape->rank;
    size_t requested_axis_count = clmlp_max(clmlp_min(r->request.batch_axis_count, rank), 1);
    if (reader_accepts_any_width(r))
        return rank && reader_try_set_column_count(
                           r, count_elements(shape, requested_axis_count, rank))
                   ? requested_axis_count
                   : SIZE_MAX;
    size_t default_axis_count = clmlp_min(rank, clmlp_max(port->row_axes, 1));
    if (matches_port_row_shape(shape, default_axis_count, port))
        return default_axis_count;
    if (rank && reader_try_set_column_count(r, shape->sizes[rank - 1]))
        return rank - 1;
    for (size_t first_axis = 0; port->width > 1 && first_axis < rank; first_axis++)
        if (matches_port_row_shape(shape, first_axis, port))
            return first_axis;
    /* Flatten images only for a port with flat rows. If the port has several axes, a different
     * shape with the same element count is probably transposed. */
    array_shape flat_shape = {1, {port->width}};
    if (rank > 2 && matches_port_row_shape(&flat_shape, 0, port) &&
        count_elements(shape, 1, rank) == port->width)
        return 1;
    return SIZE_MAX;
}

static clmlp_status report_shape_mismatch(const reader *r, const array_shape *shape,
                                          clmlp_error *err)
{
    const clmlp_port *port = r->request.port;
    array_shape port_shape = {0};
    for (size_t i = port->row_axes; i < port->rank; i++)
        port_shape.sizes[port_shape.rank++] = (uint64_t)port->shape[i];
    char actual[256];
    char expected[256];
    format_shape(shape, actual, sizeof actual);
    format_shape(&port_shape, expected, sizeof expected);
    if (reader_accepts_any_width(r))
        return FORMAT_ERROR(err, "the array's shape is %s, which has no rows of values", actual);
    return FORMAT_ERROR(
        err, "the array's shape is %s, but input '%s' expects rows of %zu value%s, with shape %s%s",
        actual, port->name, port->width, get_plural_suffix(port->width), expected,
        shape->rank == 2 && shape->sizes[0] == port->width ? ". Is it transposed?" : "");
}

static clmlp_status report_truncation(const npy_reader *n, uint64_t byte_count, clmlp_error *err)
{
    char shape[256];
    format_shape(&n->header.shape, shape, sizeof shape);
    return FORMAT_ERROR(err, "the file is truncated: %s bytes are too few for %s of shape %s",
                        format_count(byte_count).text, clmlp_type_name(n->header.type), shape);
}

/* Reading Fortran order requires seeking, so a pipe is first copied to a temporary file. */
static clmlp_status copy_to_temporary_file(reader *r, npy_reader *n, clmlp_error *err)
{
    FILE *copy = tmpfile();
    clmlp_status status = CLMLP_OK;
    char buffer[1 << 16];
    for (size_t byte_count = 1; copy && byte_count && status == CLMLP_OK;) {
        status = reader_read_bytes(r, buffer, sizeof buffer, &byte_count, err);
        fwrite(buffer, 1, byte_count, copy);
    }
    if (r->file != stdin)
        fclose(r->file);
    r->file = copy;
    if (!copy || fflush(copy) != 0 || ferror(copy))
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot copy the input to a temporary file: %s",
                          strerror(errno));
    r->file_size = r->bytes_read - n->data_offset;
    r->bytes_read = n->data_offset = 0;
    return status;
}

/* A block consists of complete slices along axis 0. That axis is contiguous in the file, so each
 * element of a slice needs one read for the entire block. */
static clmlp_status read_fortran_block(reader *r, npy_reader *n, clmlp_error *err)
{
    const array_shape *shape = &n->header.shape;
    size_t slice_element_count = count_elements(shape, 1, shape->rank);
    size_t slice_count = n->block_row_count * n->file_column_count / slice_element_count;
    uint64_t first_slice_index = n->next_row_index * n->file_column_count / slice_element_count;
    for (size_t fortran_index = 0; fortran_index < slice_element_count; fortran_index++) {
        size_t c_order_index = 0;
        for (size_t axis = 1, remaining_index = fortran_index; axis < shape->rank;
             remaining_index /= shape->sizes[axis++])
            c_order_index =
                c_order_index * shape->sizes[axis] + remaining_index % shape->sizes[axis];
        CLMLP_TRY(
            clmlp_file_read(r->file,
                            n->data_offset + (fortran_index * shape->sizes[0] + first_slice_index) *
                                                 n->element_size,
                            n->column_buffer, slice_count * n->element_size, err));
        for (size_t i = 0; i < slice_count; i++)
            memcpy(n->block + (i * slice_element_count + c_order_index) * n->element_size,
                   n->column_buffer + i * n->element_size, n->element_size);
    }
    r->bytes_read += slice_count * slice_element_count * n->element_size;
    return CLMLP_OK;
}

static clmlp_status read_raw_rows(reader *r, npy_reader *n, char *destination, size_t row_count,
                                  clmlp_error *err)
{
    size_t size = row_count * n->file_column_count * n->element_size;
    size_t byte_count;
    CLMLP_TRY(reader_read_bytes(r, destination, size, &byte_count, err));
    return byte_count == size ? CLMLP_OK : report_truncation(n, r->bytes_read, err);
}

static clmlp_status fill_block(reader *r, npy_reader *n, clmlp_error *err)
{
    n->block_row_index = 0;
    n->block_row_count = clmlp_min(n->block_capacity, n->row_count - n->next_row_index);
    CLMLP_TRY(n->column_buffer ? read_fortran_block(r, n, err)
                               : read_raw_rows(r, n, n->block, n->block_row_count, err));
    for (size_t i = 0; n->header.big_endian && i < n->block_row_count * n->file_column_count; i++) {
        for (char *a = n->block + i * n->element_size, *b = a + n->element_size - 1; a < b;
             a++, b--) {
            char byte = *a;
            *a = *b;
            *b = byte;
        }
    }
    return CLMLP_OK;
}

static clmlp_status convert_next_row(reader *r, npy_reader *n, void *values, size_t row,
                                     clmlp_error *err)
{
    const char *source = n->block + n->block_row_index++ * n->file_column_count * n->element_size;
    char label[4 * NPY_MAX_STRING_LENGTH + 1];
    for (size_t i = 0; i < r->column_count; i++) {
        size_t column = r->column_indices ? r->column_indices[i] : i;
        double value = clmlp_element_get(n->header.type, source, column);
        if (i == r->request.port->width) {
            if (n->header.type == CLMLP_STRING)
                convert_ucs4_to_utf8(source + column * n->element_size, n->header.string_length,
                                     label);
            else
                snprintf(label, sizeof label, n->header.type == CLMLP_FLOAT32 ? "%.9g" : "%.17g",
                         value);
            CLMLP_TRY(reader_intern_label(r, label, &value, err));
        } else if (n->header.type == CLMLP_STRING) {
            const clmlp_port *port = reader_get_column_port(r, i);
            convert_ucs4_to_utf8(source + column * n->element_size, n->header.string_length, label);
            value = (double)clmlp_find_sorted_string(port->labels, port->label_count, label);
        } else if (reader_is_inexact_integer(r, i, value)) {
            return FORMAT_ERROR(err, "row %s, column %zu: %.17g %s",
                                format_count(n->next_row_index + 1).text, column + 1, value,
                                describe_inexact_integer(value));
        } else if (n->header.type == CLMLP_FLOAT64 && reader_value_overflows(r, value)) {
            return FORMAT_ERROR(err, "row %s, column %zu: %g is too large for float32",
                                format_count(n->next_row_index + 1).text, column + 1, value);
        }
        clmlp_element_set(r->type, values, row * r->column_count + i, value);
    }
    n->next_row_index++;
    return CLMLP_OK;
}

static clmlp_status read_npy_rows(reader *r, void *values, size_t capacity, size_t *row_count,
                                  clmlp_error *err)
{
    npy_reader *n = r->format_state;
    *row_count = clmlp_min(capacity, n->row_count - n->next_row_index);
    if (*row_count == 0 && !n->column_buffer && fgetc(r->file) != EOF)
        return FORMAT_ERROR(err, "more data follows the array. Save one array per file");
    if (!n->block) {
        n->next_row_index += *row_count;
        return read_raw_rows(r, n, values, *row_count, err);
    }
    for (size_t row = 0; row < *row_count; row++) {
        if (n->block_row_index == n->block_row_count)
            CLMLP_TRY(fill_block(r, n, err));
        CLMLP_TRY(convert_next_row(r, n, values, row, err));
    }
    return CLMLP_OK;
}

static clmlp_status allocate_block(reader *r, npy_reader *n, bool needs_transpose, clmlp_error *err)
{
    if (!needs_transpose && !n->header.big_endian && !r->column_indices &&
        !r->request.port->requires_exact_integers && n->header.type == r->request.type &&
        r->column_count == r->request.port->width)
        return CLMLP_OK;
    const array_shape *shape = &n->header.shape;
    size_t rows_per_slice = !needs_transpose      ? 1
                            : r->batch_shape.rank ? count_elements(shape, 1, r->batch_shape.rank)
                                                  : 1;
    size_t slice_count = clmlp_divide_up(
        BLOCK_BYTES, clmlp_max(rows_per_slice * n->file_column_count * n->element_size, 1));
    n->block_capacity = slice_count * rows_per_slice;
    n->block = clmlp_memory_pool_allocate(&r->pool, n->block_capacity * n->file_column_count,
                                          n->element_size);
    if (needs_transpose)
        n->column_buffer = clmlp_memory_pool_allocate(
            &r->pool, clmlp_min(shape->sizes[0], n->block_capacity * n->file_column_count),
            n->element_size);
    return n->block && (n->column_buffer || !needs_transpose)
               ? CLMLP_OK
               : CLMLP_NO_MEMORY(err, "a block of rows");
}

clmlp_status npy_reader_open(reader *r, clmlp_error *err)
{
    npy_reader *n = r->format_state = clmlp_memory_pool_allocate(&r->pool, 1, sizeof *n);
    if (!n)
        return CLMLP_NO_MEMORY(err, "a reader");
    r->read_rows = read_npy_rows;
    CLMLP_TRY(npy_header_read(r, &n->header, err));
    if (n->header.type == CLMLP_UINT16 && r->request.port->type == CLMLP_BFLOAT16)
        return FORMAT_ERROR(err, "dtype uint16 is ambiguous for a bfloat16 input: it could hold "
                                 "values or bit patterns. Save the array as float32");
    if (n->header.type == CLMLP_FLOAT32 || clmlp_get_type_size(n->header.type) <= 2)
        r->type = r->request.type;
    array_shape *shape = &n->header.shape;
    if (reader_accepts_any_width(r) && shape->rank == 1)
        shape->sizes[shape->rank++] = 1;
    r->batch_shape = *shape;
    if (r->request.column_list && shape->rank) {
        r->batch_shape.rank--;
    } else if ((r->batch_shape.rank = count_batch_axes(r, shape)) == SIZE_MAX) {
        return report_shape_mismatch(r, shape, err);
    }
    /* The row width needs its own limit: the file size does not bound it for a pipe, or for an
     * array without rows. */
    n->file_column_count = count_elements(shape, r->batch_shape.rank, shape->rank);
    n->element_size = n->header.type == CLMLP_STRING ? 4 * n->header.string_length
                                                     : clmlp_get_type_size(n->header.type);
    if (n->file_column_count > MAX_ROW_BYTES / clmlp_max(n->element_size, sizeof(double)))
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "a row of %zu values exceeds the limit of 2^24 values or 128 MiB",
                          n->file_column_count);
    if (r->request.column_list && shape->rank)
        CLMLP_TRY(select_listed_columns(r, n->file_column_count, err));
    r->found_non_numeric_value = n->header.type == CLMLP_STRING;
    if (reader_has_string_columns(r) && (r->request.ports_by_column || !r->found_non_numeric_value))
        return FORMAT_ERROR(err, "the model has an input of strings. Pass an array of strings for "
                                 "that input, or one CSV file for all inputs");
    if (r->found_non_numeric_value && r->request.port->width && !reader_has_string_columns(r))
        return FORMAT_ERROR(
            err,
            "the array contains strings. Convert it with array.astype(\"float32\") before saving");
    n->row_count = count_elements(shape, 0, r->batch_shape.rank);
    n->data_offset = r->bytes_read;
    if (n->file_column_count == 0)
        return report_shape_mismatch(r, shape, err);

    bool needs_transpose = n->header.fortran_order && shape->rank > 1 && n->row_count > 0;
    if (needs_transpose && !r->file_size)
        CLMLP_TRY(copy_to_temporary_file(r, n, err));
    if ((r->file_size || needs_transpose) &&
        clmlp_multiply_saturating(n->row_count, n->file_column_count * n->element_size) >
            r->file_size - n->data_offset)
        return report_truncation(n, r->file_size, err);
    return allocate_block(r, n, needs_transpose, err);
}
