/* The geometry of a GRID operation, which is the multiresolution hash encoding of Müller et al.
 * (2022). Each level interpolates the table rows at the corners of the cell that contains x. A
 * level with more vertices than max_level_row_count hashes them. */
#ifndef CLMLP_MODEL_GRID_H
#define CLMLP_MODEL_GRID_H

#include "model/builder.h"

enum {
    GRID_MAX_AXES = 4,
    GRID_MAX_LEVELS = 32,
    GRID_MAX_FEATURES = 8,
    GRID_MAX_LOG2_ROWS = 24,
    GRID_MAX_RESOLUTION = 1 << 20
};

typedef struct clmlp_grid_level {
    uint32_t resolution; /* cells along each axis */
    uint32_t first_row;
    uint32_t hash_mask; /* 0 if each vertex has its own row */
} clmlp_grid_level;

/* Fills grid->level_count levels, and returns the table's row count. */
size_t clmlp_compute_grid_levels(const clmlp_grid *grid, size_t axis_count,
                                 clmlp_grid_level *levels);

/* Rejects fields beyond the limits above. */
clmlp_status clmlp_check_grid(const clmlp_grid *grid, size_t axis_count, clmlp_error *err);

static inline uint32_t clmlp_get_derivative_order(const clmlp_grid *grid, size_t axis)
{
    return grid->derivative_orders >> 8 * axis & 255;
}

/* Higher derivatives along one axis are 0. */
static inline uint32_t clmlp_get_max_derivative_order(const clmlp_grid *grid)
{
    return grid->uses_smoothstep ? 3 : 1;
}

/* The table has the model's precision, or float32 in a float64 model. */
clmlp_operand clmlp_build_grid(clmlp_builder *b, clmlp_operand x, clmlp_operand table,
                               const clmlp_grid *grid);

#endif
