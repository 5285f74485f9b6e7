/* Principal component analysis by power iteration. */
#include "plot/projection.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { POWER_ITERATION_COUNT = 40 };

typedef struct point_cloud {
    const float *rows;
    size_t row_count;
    size_t width;
    double *mean;
} point_cloud;

static double project_onto_direction(const point_cloud *data, const float *row,
                                     const double *direction)
{
    double sum = 0;
    for (size_t k = 0; k < data->width; k++)
        sum += (row[k] - data->mean[k]) * direction[k];
    return sum;
}

static void compute_mean(point_cloud *data)
{
    for (size_t i = 0; i < data->row_count * data->width; i++)
        data->mean[i % data->width] +=
            isfinite(data->rows[i]) ? data->rows[i] / (double)data->row_count : 0;
}

/* Makes `direction` a unit vector orthogonal to `other`, which is a unit vector or zero. */
static void orthonormalise(double *direction, const double *other, size_t width)
{
    double dot_product = 0;
    double squared_norm = 0;
    for (size_t k = 0; k < width; k++)
        dot_product += direction[k] * other[k];
    for (size_t k = 0; k < width; k++) {
        direction[k] -= dot_product * other[k];
        squared_norm += direction[k] * direction[k];
    }
    for (size_t k = 0; squared_norm > 0 && k < width; k++)
        direction[k] /= sqrt(squared_norm);
}

/* Multiplies `direction` by the covariance matrix of the rows or, if class_indices is not NULL, by
 * that of the class means. */
static void multiply_by_covariance(const point_cloud *data, const size_t *class_indices,
                                   const double *direction, double *result)
{
    double class_sums[MAX_LABEL_COUNT] = {0};
    double class_sizes[MAX_LABEL_COUNT] = {0};
    for (size_t i = 0; class_indices && i < data->row_count; i++) {
        double coordinate = project_onto_direction(data, data->rows + i * data->width, direction);
        class_sums[class_indices[i]] += isfinite(coordinate) ? coordinate : 0;
        class_sizes[class_indices[i]]++;
    }
    memset(result, 0, data->width * sizeof *result);
    for (size_t i = 0; i < data->row_count; i++) {
        const float *row = data->rows + i * data->width;
        double coordinate = project_onto_direction(data, row, direction);
        double weight = class_indices ? class_sums[class_indices[i]] / class_sizes[class_indices[i]]
                                      : coordinate;
        /* Adding a small multiple of the total covariance keeps the direction defined when the
         * class means are equal. */
        weight += 1e-3 * coordinate;
        for (size_t k = 0; isfinite(coordinate) && k < data->width; k++)
            result[k] += weight * (row[k] - data->mean[k]);
    }
}

bool project_rows_to_2d(const float *rows, size_t row_count, size_t width, size_t pca_row_count,
                        const size_t *class_indices, point *out)
{
    double *workspace = clmlp_allocate_zeroed(4 * width, sizeof *workspace);
    if (!workspace)
        return false;
    point_cloud data = {rows + (row_count - pca_row_count) * width, pca_row_count, width,
                        workspace};
    double *directions[] = {workspace + width, workspace + 2 * width};
    double *next_direction = workspace + 3 * width;
    compute_mean(&data);
    uint64_t random_state = 1;
    for (size_t axis = 0; axis < 2; axis++) {
        for (size_t k = 0; k < width; k++)
            directions[axis][k] = clmlp_draw_signed_uniform(&random_state);
        for (size_t i = 0; i < POWER_ITERATION_COUNT; i++) {
            multiply_by_covariance(&data, class_indices, directions[axis], next_direction);
            orthonormalise(next_direction, directions[!axis], width);
            memcpy(directions[axis], next_direction, width * sizeof *next_direction);
        }
    }
    for (size_t i = 0; i < row_count; i++)
        out[i] = (point){project_onto_direction(&data, rows + i * width, directions[0]),
                         project_onto_direction(&data, rows + i * width, directions[1])};
    free(workspace);
    return true;
}
