#include "model/grid.h"

#include <math.h>

/* Keeps a resolution that is an exact integer from rounding down on some machines. */
#define RESOLUTION_TOLERANCE 1e-6

size_t clmlp_compute_grid_levels(const clmlp_grid *grid, size_t axis_count,
                                 clmlp_grid_level *levels)
{
    size_t max_level_row_count = (size_t)1 << grid->log2_level_rows;
    size_t row_count = 0;
    for (size_t i = 0; i < grid->level_count; i++) {
        double exponent = i ? (double)i / (grid->level_count - 1) : 0;
        double resolution_scale =
            pow((double)grid->max_resolution / grid->min_resolution, exponent);
        uint32_t resolution =
            (uint32_t)(grid->min_resolution * resolution_scale + RESOLUTION_TOLERANCE);
        size_t vertex_count = 1;
        for (size_t axis = 0; axis < axis_count; axis++)
            vertex_count = clmlp_multiply_saturating(vertex_count, resolution + 1);
        levels[i] = (clmlp_grid_level){
            resolution, (uint32_t)row_count,
            vertex_count > max_level_row_count ? (uint32_t)max_level_row_count - 1 : 0};
        row_count += clmlp_min(vertex_count, max_level_row_count);
    }
    return row_count;
}

clmlp_status clmlp_check_grid(const clmlp_grid *grid, size_t axis_count, clmlp_error *err)
{
    const struct {
        const char *name;
        size_t value, min, max;
    } fields[] = {
        {"input width", axis_count, 1, GRID_MAX_AXES},
        {"level_count", grid->level_count, 1, GRID_MAX_LEVELS},
        {"feature_count", grid->feature_count, 1, GRID_MAX_FEATURES},
        {"log2_level_rows", grid->log2_level_rows, 1, GRID_MAX_LOG2_ROWS},
        {"min_resolution", grid->min_resolution, 1, GRID_MAX_RESOLUTION},
        {"max_resolution", grid->max_resolution, grid->min_resolution, GRID_MAX_RESOLUTION},
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(fields); i++)
        if (fields[i].value < fields[i].min || fields[i].value > fields[i].max)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "a hash grid's %s is %zu, expected %zu to %zu", fields[i].name,
                              fields[i].value, fields[i].min, fields[i].max);
    clmlp_grid_level levels[GRID_MAX_LEVELS];
    size_t value_count = clmlp_compute_grid_levels(grid, axis_count, levels) * grid->feature_count;
    if (value_count > INT32_MAX)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "a hash grid of %zu values exceeds the limit of 2^31", value_count);
    return CLMLP_OK;
}

clmlp_operand clmlp_build_grid(clmlp_builder *b, clmlp_operand x, clmlp_operand table,
                               const clmlp_grid *grid)
{
    return clmlp_build_op(b, &(clmlp_op){.kind = OP_GRID,
                                         .width = (size_t)grid->level_count * grid->feature_count,
                                         .operand_count = 2,
                                         .operands = {x, table},
                                         .composite_op_name = "hash_grid",
                                         .grid = *grid});
}
