/* The corners of a hash grid's cell. src/model/grid.h defines the encoding. The host compiles this as C,
 * and emit uses the functions of scalars.
 *
 * Defines  `real`, `uint`, CAST and INLINE.
 */
#define MAX_GRID_CORNERS 16

/* A CPU kernel locates a block of points at once, in loops that its compiler vectorises. That also lets
 * more of the table's cache misses overlap. */
#if defined(__OPENCL_VERSION__) && WORK_GROUP_SIZE == 1
#define GRID_BLOCK_SIZE LANES
#else
#define GRID_BLOCK_SIZE 1
#endif
#define FOR_EACH_GRID_POINT(point) for (uint point = 0; point < GRID_BLOCK_SIZE; point++)

/* Returns the derivative of that order of the interpolant at t. */
INLINE real evaluate_interpolant(real t, const bool is_smooth, uint order)
{
    if (!is_smooth)
        return order == 0u ? t : CAST(real, order == 1u);
    return order == 0u ? t * t * (3.0f - 2.0f * t) : order == 1u ? 6.0f * t * (1.0f - t) : order == 2u ? 6.0f - 12.0f * t : -12.0f;
}

/* A coordinate outside [0, 1] takes the nearest cell. */
INLINE int locate_cell(real x, real cell_count)
{
    const real position = x * cell_count;
    const real non_negative_position = position > 0.0f ? position : 0.0f;
    return CAST(int, non_negative_position < cell_count - 1.0f ? non_negative_position : cell_count - 1.0f);
}

/* Returns the derivative of that order of the weight of a cell's upper vertex, or NaN if x is NaN. */
INLINE real compute_upper_weight(real x, real cell_count, int cell, const bool is_smooth, uint order)
{
    const real scale = (order > 0u ? cell_count : 1.0f) * (order > 1u ? cell_count : 1.0f) * (order > 2u ? cell_count : 1.0f);
    const real t = x * cell_count - CAST(real, cell);
    return (evaluate_interpolant(t, is_smooth, order) + (order > 0u ? 0.0f * t : 0.0f)) * scale;
}

INLINE uint get_hash_multiplier(uint axis)
{
    return axis == 0u ? 1u : axis == 1u ? 2654435761u : axis == 2u ? 805459861u : 3674653429u;
}

/* Sets the table row and the weight of each corner, as [corner][GRID_BLOCK_SIZE]. x is [axis][GRID_BLOCK_SIZE], and
 * derivative_orders has a byte for each axis. */
INLINE void locate_corners(uint *row_indices, real *weights, const real *x, const uint axis_count, const bool is_smooth,
                           uint derivative_orders, uint resolution, uint first_row, uint hash_mask)
{
    const real cell_count = (real)(int)resolution;
    FOR_EACH_GRID_POINT(point) {
        row_indices[point] = 0;
        weights[point] = 1;
    }
    for (uint axis = 0, stride = 1; axis < axis_count; axis++, stride *= resolution + 1) {
        const uint order = derivative_orders >> 8 * axis & 255;
        const uint multiplier = hash_mask ? get_hash_multiplier(axis) : stride;
        real upper_weights[GRID_BLOCK_SIZE];
        uint terms[GRID_BLOCK_SIZE];
        FOR_EACH_GRID_POINT(point) {
            const int cell = locate_cell(x[axis * GRID_BLOCK_SIZE + point], cell_count);
            upper_weights[point] = compute_upper_weight(x[axis * GRID_BLOCK_SIZE + point], cell_count, cell, is_smooth, order);
            terms[point] = (uint)cell * multiplier;
        }
        for (uint corner = 0; corner < 1U << axis; corner++) {
            FOR_EACH_GRID_POINT(point) {
                const uint lower = corner * GRID_BLOCK_SIZE + point, upper = lower + (GRID_BLOCK_SIZE << axis);
                const uint index = row_indices[lower], term = terms[point];
                row_indices[upper] = hash_mask ? index ^ (term + multiplier) : index + term + multiplier;
                row_indices[lower] = hash_mask ? index ^ term : index + term;
                weights[upper] = weights[lower] * upper_weights[point];
                weights[lower] *= (order ? 0 : 1) - upper_weights[point];
            }
        }
    }
    for (uint i = 0; i < (uint)GRID_BLOCK_SIZE << axis_count; i++)
        row_indices[i] = first_row + (row_indices[i] & (hash_mask ? hash_mask : ~0U));
}
