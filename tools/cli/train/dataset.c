#include "dataset.h"

#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { INITIAL_CAPACITY_BYTES = 1 << 20, MIN_INDEX_COLUMN_ROW_COUNT = 5 };

static clmlp_status check_finite(const dataset *d, clmlp_error *err)
{
    for (size_t row = 0; row < d->row_count; row++)
        for (size_t column = 0; column < d->width; column++)
            if (!isfinite(dataset_get_value(d, row, column)))
                return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                                  "%s: row %s, value %zu is %g. Replace it with a finite value, or "
                                  "remove the row",
                                  d->reader->name, format_count(row + 1).text, column + 1,
                                  dataset_get_value(d, row, column));
    return CLMLP_OK;
}

const char *dataset_get_column_name(const dataset *d, size_t column)
{
    return d->reader->column_names ? d->reader->column_names[d->reader->column_indices[column]]
                                   : NULL;
}

/* An index column would be used as a feature, and in sorted data it leaks the target. */
static clmlp_status check_no_index_column(const dataset *d, clmlp_error *err)
{
    const reader *r = d->reader;
    bool is_index_column = reader_accepts_any_width(r) && r->detected_format.delimiter &&
                           !r->request.column_list && d->width > 1 &&
                           d->row_count >= MIN_INDEX_COLUMN_ROW_COUNT &&
                           (dataset_get_value(d, 0, 0) == 0 || dataset_get_value(d, 0, 0) == 1);
    for (size_t row = 1; is_index_column && row < d->row_count; row++)
        is_index_column = dataset_get_value(d, row, 0) == dataset_get_value(d, 0, 0) + (double)row;
    if (is_index_column)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "%s: column %zu looks like a row index. Pass --columns %zu- to exclude "
                          "it, or --columns %zu- to include it",
                          r->name, r->column_indices[0] + 1, r->column_indices[0] + 2,
                          r->column_indices[0] + 1);
    return CLMLP_OK;
}

clmlp_status dataset_read(const char *path, const reader_request *request, dataset *d,
                          clmlp_error *err)
{
    *d = (dataset){0};
    CLMLP_TRY(reader_open(path, request, &d->reader, err));
    d->type = d->reader->type;
    d->width = d->reader->column_count;
    size_t row_bytes = d->width * clmlp_get_type_size(d->type);
    for (size_t capacity = 0; d->row_count == capacity;) {
        capacity = clmlp_max(2 * capacity, clmlp_divide_up(INITIAL_CAPACITY_BYTES, row_bytes));
        char *values = realloc(d->values, clmlp_multiply_saturating(capacity, row_bytes));
        if (!values)
            return CLMLP_NO_MEMORY(err, d->reader->name);
        d->values = values;
        size_t row_count;
        CLMLP_TRY(reader_read_rows(d->reader, values + d->row_count * row_bytes,
                                   capacity - d->row_count, &row_count, err));
        d->row_count += row_count;
    }
    if (d->row_count == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "%s has no rows", d->reader->name);
    CLMLP_TRY(check_no_index_column(d, err));
    return check_finite(d, err);
}

void dataset_destroy(dataset *d)
{
    reader_close(d->reader);
    free(d->values);
}

void dataset_rescale(dataset *d, const double *shifts, const double *scales)
{
    for (size_t row = 0; row < d->row_count; row++)
        for (size_t column = 0; column < d->width; column++)
            clmlp_element_set(d->type, d->values, row * d->width + column,
                              (dataset_get_value(d, row, column) - shifts[column]) /
                                  (scales ? scales[column] : 1));
}

void dataset_convert_to_requested_type(dataset *d)
{
    if (d->type == d->reader->request.type)
        return;
    size_t value_count = d->row_count * d->width;
    for (size_t i = 0; i < value_count; i++) {
        float value = (float)clmlp_element_get(d->type, d->values, i);
        memcpy((char *)d->values + i * sizeof value, &value, sizeof value);
    }
    void *resized = realloc(d->values, clmlp_max(value_count, 1) * sizeof(float));
    d->values = resized ? resized : d->values;
    d->type = CLMLP_FLOAT32;
}

void dataset_compute_statistics(const dataset *d, double *means, double *standard_deviations)
{
    /* Accumulate differences from the first row, to avoid cancellation when the mean is large. */
    for (size_t row = 1; row < d->row_count; row++) {
        for (size_t column = 0; column < d->width; column++) {
            double difference = dataset_get_value(d, row, column) - dataset_get_value(d, 0, column);
            means[column] += difference;
            standard_deviations[column] += difference * difference;
        }
    }
    for (size_t column = 0; column < d->width; column++) {
        double difference = means[column] / (double)d->row_count;
        double variance =
            standard_deviations[column] / (double)d->row_count - difference * difference;
        means[column] = dataset_get_value(d, 0, column) + difference;
        standard_deviations[column] = sqrt(fmax(variance, 0));
    }
}
