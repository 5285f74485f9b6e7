/* The functions that an emitted network may call. src/emit/library.c selects those that it needs, so
 * after preprocessing there must be only function definitions, each before its first use. */
#include "dialect.cl"

#if IS_SHADER
INLINE float copysign(float magnitude, float x)
{
    return AS_VEC((AS_BITS(magnitude) & 0x7fffffffu) | (AS_BITS(x) & 0x80000000u));
}
#endif

#include "../math/elementary.cl"
#if IS_SHADER
#include "shader_math.cl"
#endif
#include "../math/functions.cl"
#include "../math/grid.cl"
#include "../math/reduce.cl"

INLINE bool is_nan(real x)
{
    return IS_NAN(x);
}

INLINE real square(real x)
{
    return x * x;
}

#if !FLOAT64
INLINE bool is_large_angle(float x)
{
    return IS_LARGE_ANGLE(x);
}
#endif

/* Returns a row of the table for any index. A negative index counts from the end. */
INLINE int locate_table_row(real index, int row_count)
{
    const int integer = CAST(int, fabs(index) <= CAST(real, row_count) ? index : ZERO);
    const int row = integer < 0 ? integer + row_count : integer;
    return row >= 0 && row < row_count ? row : 0;
}

/* Returns NaN if the index is invalid, and otherwise 0. */
INLINE real check_table_index(real index, int row_count)
{
    const bool is_in_range = index >= -CAST(real, row_count) && index < CAST(real, row_count);
    return is_in_range && floor(index) == index ? ZERO : NAN;
}

/* Combines a vertex's coordinates into its row within a grid's level, from the last axis to the first. */
INLINE uint add_grid_axis(uint row, uint axis, int coordinate, real cell_count, uint hash_mask)
{
    const uint hash = row ^ CAST(uint, coordinate) * get_hash_multiplier(axis);
    return hash_mask != 0u ? hash & hash_mask : row * (CAST(uint, cell_count) + 1u) + CAST(uint, coordinate);
}
