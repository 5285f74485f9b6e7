#ifndef CLI_PLOT_PROJECTION_H
#define CLI_PLOT_PROJECTION_H

#include "plot/plot_data.h"

/* Projects row_count rows onto the first two principal components of the last pca_row_count rows.
 * class_indices is NULL, or holds the classes of those rows; the first component is then the
 * direction of maximum between-class variance. Returns false if allocation fails. */
bool project_rows_to_2d(const float *rows, size_t row_count, size_t width, size_t pca_row_count,
                        const size_t *class_indices, point *out);

#endif
