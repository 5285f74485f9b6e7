/* The rows of an entire file, held in memory. */
#ifndef CLI_TRAIN_DATASET_H
#define CLI_TRAIN_DATASET_H

#include "data/reader.h"

typedef struct dataset {
    reader *reader; /* owns the file name, column names and labels */
    clmlp_type type;
    void *values;
    size_t row_count;
    size_t width;
} dataset;

/* On success, every value is finite and row_count is at least 1. Call dataset_destroy() even if
 * this fails. */
clmlp_status dataset_read(const char *path, const reader_request *request, dataset *d,
                          clmlp_error *err);
void dataset_destroy(dataset *d);

static inline double dataset_get_value(const dataset *d, size_t row, size_t column)
{
    return clmlp_element_get(d->type, d->values, row * d->width + column);
}

/* Returns the column's name from the header, or NULL if there is no header. */
const char *dataset_get_column_name(const dataset *d, size_t column);

/* Replaces each value with (value - shift) / scale. `scales` may be NULL. */
void dataset_rescale(dataset *d, const double *shifts, const double *scales);
/* Rounds values that were read as float64 only because of reader_request.preserves_file_precision.
 */
void dataset_convert_to_requested_type(dataset *d);

/* Computes the mean and standard deviation of each column. Both arrays must be zeroed. */
void dataset_compute_statistics(const dataset *d, double *means, double *standard_deviations);

#endif
