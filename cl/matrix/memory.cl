/* Moves blocks between registers and global memory. Follows block.cl.
 *
 * Edges    Loads past the last row or column repeat the last one, so a value of width 1 fills all
 *          16 columns of its block. Stores there are skipped.
 */

/* An array's rows, from the first of a tile on. */
typedef struct {
    __global float *data;
    size_t row_stride, column_stride;
    uint row_count;     /* that exist; at least 1 */
    bool is_contiguous; /* and aligned for vectors, if the width is a multiple of 4 */
} tile_view;

/* `layout` is an offset, a row stride and a column stride. */
INLINE tile_view make_tile_view(__global const float *buffer, ulong4 layout, const uint width,
                                uint first_row, uint row_count)
{
    tile_view view;
    /* A tile past the last row reads that row. Its caller must not store. */
    view.data = (__global float *)buffer + layout.x + min(first_row, row_count - 1) * layout.y;
    view.row_stride = layout.y;
    view.column_stride = layout.z;
    view.row_count = row_count - min(first_row, row_count - 1);
    view.is_contiguous = layout.z == 1 && (width % 4 || ((size_t)view.data | layout.y * 4) % 16 == 0);
    return view;
}

/* A caller that branches on view.is_contiguous passes it as a constant. */
INLINE block load_block(tile_view view, const bool is_contiguous, const uint width, uint first_row,
                        uint first_column)
{
    block result;
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        __global const float *row = view.data + min(first_row + get_vector_row_offset(i), view.row_count - 1) * view.row_stride;
        const uint column = first_column + get_vector_column_offset(i);
        const size_t stride = is_contiguous ? 1 : view.column_stride;
        if (is_contiguous && width % 4 == 0)
            result.vectors[i] = *(__global const float4 *)(row + min(column, width - 4));
        else
            result.vectors[i] = (float4)(row[min(column, width - 1) * stride], row[min(column + 1, width - 1) * stride],
                                         row[min(column + 2, width - 1) * stride],
                                         row[min(column + 3, width - 1) * stride]);
    }
    return result;
}

INLINE void store_block(block values, tile_view view, const bool is_contiguous, const uint width,
                        uint first_row, uint first_column)
{
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        const uint row = first_row + get_vector_row_offset(i), column = first_column + get_vector_column_offset(i);
        const size_t stride = is_contiguous ? 1 : view.column_stride;
        __global float *address = view.data + row * view.row_stride + column * stride;
        const float elements[] = {values.vectors[i].x, values.vectors[i].y, values.vectors[i].z, values.vectors[i].w};
        if (is_contiguous && width % 4 == 0) {
            if (row < view.row_count && column < width)
                *(__global float4 *)address = values.vectors[i];
        } else {
            FOR_EACH_UNROLLED(e, 4)
                if (row < view.row_count && column + e < width)
                    address[e * stride] = elements[e];
        }
    }
}

/* `constants` has a value for each of `width` columns, padded to whole blocks. */
INLINE float4 load_column_constants(__global const float *constants, const uint width, uint first_column,
                                    uint vector_index)
{
    return *(__global const float4 *)(constants + min(first_column, (width - 1) / 16 * 16) + get_vector_column_offset(vector_index));
}

/* These loop over a value, which is block[column_block_count][ROW_BLOCK_COUNT] from first_column on. They are
 * macros because a loop is unrolled reliably only if its count is a literal. */
#define FOR_EACH_BLOCK(n, column_block_count, m) FOR_EACH(n, column_block_count) FOR_EACH(m, ROW_BLOCK_COUNT)

#define LOAD_VALUE(value, column_block_count, view, width, first_column)                                \
    if ((view).is_contiguous) {                                                                    \
        FOR_EACH_BLOCK(n, column_block_count, m)                                                        \
            (value)[n][m] = load_block(view, true, width, m * BLOCK_ROWS, (first_column) + n * 16); \
    } else {                                                                                       \
        FOR_EACH_BLOCK(n, column_block_count, m)                                                        \
            (value)[n][m] = load_block(view, false, width, m * BLOCK_ROWS, (first_column) + n * 16); \
    }

#define STORE_VALUE(value, column_block_count, view, width, first_column)                               \
    if ((view).is_contiguous) {                                                                    \
        FOR_EACH_BLOCK(n, column_block_count, m)                                                        \
            store_block((value)[n][m], view, true, width, m * BLOCK_ROWS, (first_column) + n * 16); \
    } else {                                                                                       \
        FOR_EACH_BLOCK(n, column_block_count, m)                                                        \
            store_block((value)[n][m], view, false, width, m * BLOCK_ROWS, (first_column) + n * 16); \
    }
