/* The gradient with respect to the weights, and copies of rows and weights. Every sum has a fixed order.
 *
 * Defines  TILE_HEIGHT x TILE_VECTOR_COUNT (a work-item's accumulators), and SPARSE_TILE_HEIGHT and
 *          SPARSE_TILE_VECTOR_COUNT for a single work-item that skips the zeros of a. Follows transpose.cl,
 *          gemm_table.cl and shuffle.cl.
 * Layout   The weights, their gradient and the optimiser's moments are flat arrays in one order, of
 *          vector_count vectors. The gradient has one more, for the loss and the gradient's norm.
 *          Tables follow the first dense_weight_vector_count vectors, and have no partial gradients. table_dirty_flags
 *          has a flag for each of their vectors, without which its gradient is 0.
 */

/* Distributes indices over the whole launch: strided on a GPU, in contiguous runs on a CPU. */
#if WORK_GROUP_SIZE > 1
#define PARALLEL_FOR(index, count)                                                           \
    for (uint index = GLOBAL_ID, end_index = (count); index < end_index; index += GROUP_COUNT * WORK_GROUP_SIZE)
#define PARALLEL_FOR_WORK_GROUPS(index, count) for (uint index = GROUP_ID, end_index = (count); index < end_index; index += GROUP_COUNT)
#define UNROLL_ON_GPU _Pragma("unroll")
#else
#define PARALLEL_FOR(index, count)                                                           \
    for (uint index = (ulong)(count)*GLOBAL_ID / GROUP_COUNT,                                      \
              end_index = (ulong)(count) * (GLOBAL_ID + 1) / GROUP_COUNT;                          \
         index < end_index; index++)
#define PARALLEL_FOR_WORK_GROUPS PARALLEL_FOR
#define UNROLL_ON_GPU _Pragma("unroll 1")
#endif

#define FOR_EACH_GRADIENT_VECTOR(i, j, tile_height)                                                \
    FOR_EACH_UNROLLED_BOUNDED(i, tile_height, TILE_HEIGHT) FOR_EACH_UNROLLED(j, TILE_VECTOR_COUNT)

/* Stores or adds the first `width` lanes. */
INLINE void store_strided_lanes(__global real *output, uint stride, vec sum, int width, bool accumulates)
{
    if (stride == 1 && width >= LANES) {
        VSTORE(accumulates ? VLOAD(output) + sum : sum, output);
        return;
    }
    real lanes[LANES];
    VSTORE(sum, lanes);
    UNROLL_ON_GPU
    for (int lane = 0; lane < LANES; lane++)
        if (lane < width)
            output[lane * stride] = accumulates ? output[lane * stride] + lanes[lane] : lanes[lane];
}

/* Reads past the edges of a and b, within the tape, and stores nothing of that. A tile_height of 1
 * is for a bias, whose a is 1. */
INLINE void compute_tile(__global real *output, const gemm_entry gemm, __global const real *a,
                         __global const real *b, uint height, uint width, uint row_count,
                         bool accumulates, const uint tile_height)
{
    vec accumulators[TILE_HEIGHT][TILE_VECTOR_COUNT];
    FOR_EACH_GRADIENT_VECTOR(i, j, tile_height) accumulators[i][j] = 0;
#pragma unroll 1
    for (uint row = 0; row < row_count; row++, a += gemm.a.row_stride, b += gemm.b.row_stride) {
        real a_elements[TILE_HEIGHT];
#pragma unroll
        for (uint i = 0; i < TILE_HEIGHT; i += WORK_GROUP_SIZE > 1 ? LANES : 1) {
            if (tile_height == 1)
                a_elements[i] = 1;
            else if (WORK_GROUP_SIZE > 1)
                VSTORE(*(__global const vec *)(a + i), a_elements + i);
            else
                a_elements[i] = a[i];
        }
        FOR_EACH_GRADIENT_VECTOR(i, j, tile_height)
            accumulators[i][j] = ((__global const vec *)b)[j] * a_elements[i] + accumulators[i][j];
    }
    FOR_EACH_GRADIENT_VECTOR(i, j, tile_height)
        if (i < height)
            store_strided_lanes(output + i * gemm.a.output_stride + j * LANES * gemm.b.output_stride,
                                  gemm.b.output_stride, accumulators[i][j], width - j * LANES, accumulates);
}

#if WORK_GROUP_SIZE == 1

/* A block of b takes half of a 32 KiB L1 cache. */
#define SPARSE_BLOCK_ROWS (sizeof(vec) > 32 ? 32 : 64)

/* Stores for each lane of a a bit for each of up to 32 rows, set unless the element is 0. */
INLINE void compute_nonzero_masks(uint *masks, __global const real *a, size_t row_stride, int row_count)
{
    VECTOR_NAME(uint) bits = 0;
    for (int row = min(row_count, 32) - 1; row >= 0; row--)
        bits = bits + bits -
               VECTOR_NAME(as_uint)(VECTOR_NAME(convert_int)(*(__global const vec *)(a + row * row_stride) != 0));
    VSTORE(bits, masks);
}

/* compute_tile where a has passed a ReLU. A block of b stays in cache for all columns of a. */
INLINE void compute_sparse_tile(__global real *output, const gemm_entry gemm, __global const real *a,
                                __global const real *b, uint height, uint width, uint row_count,
                                bool accumulates)
{
    vec totals[SPARSE_TILE_HEIGHT][SPARSE_TILE_VECTOR_COUNT];
    height = min(height, (uint)SPARSE_TILE_HEIGHT);
    for (uint i = 0; i < height; i++)
        FOR_EACH_UNROLLED(j, SPARSE_TILE_VECTOR_COUNT) totals[i][j] = 0;
    for (int remaining_row_count = row_count; remaining_row_count > 0; remaining_row_count -= SPARSE_BLOCK_ROWS,
             a += SPARSE_BLOCK_ROWS * gemm.a.row_stride, b += SPARSE_BLOCK_ROWS * gemm.b.row_stride) {
        uint low_masks[SPARSE_TILE_HEIGHT], high_masks[SPARSE_TILE_HEIGHT];
        for (uint i = 0; i < height; i += LANES) {
            compute_nonzero_masks(low_masks + i, a + i, gemm.a.row_stride, remaining_row_count);
            compute_nonzero_masks(high_masks + i, a + i + 32 * gemm.a.row_stride, gemm.a.row_stride,
                                  min(remaining_row_count, SPARSE_BLOCK_ROWS) - 32);
        }
#pragma unroll 1
        for (uint i = 0; i < height; i++) {
            vec accumulators[SPARSE_TILE_VECTOR_COUNT];
            FOR_EACH_UNROLLED(j, SPARSE_TILE_VECTOR_COUNT) accumulators[j] = totals[i][j];
            for (ulong mask = upsample(high_masks[i], low_masks[i]); mask; mask &= mask - 1) {
                const size_t row = popcount(~mask & (mask - 1));
                FOR_EACH_UNROLLED(j, SPARSE_TILE_VECTOR_COUNT)
                    accumulators[j] =
                        ((__global const vec *)(b + row * gemm.b.row_stride))[j] * a[row * gemm.a.row_stride + i] +
                        accumulators[j];
            }
            FOR_EACH_UNROLLED(j, SPARSE_TILE_VECTOR_COUNT) totals[i][j] = accumulators[j];
        }
    }
    for (uint i = 0; i < height; i++)
#pragma unroll 1
        for (uint j = 0; j < SPARSE_TILE_VECTOR_COUNT; j++)
            store_strided_lanes(output + i * gemm.a.output_stride + j * LANES * gemm.b.output_stride,
                                  gemm.b.output_stride, totals[i][j], width - j * LANES, accumulates);
}

#endif

/* On a GPU adjacent work-items share a, so that their reads of b coalesce. On a CPU consecutive tasks
 * share b, so that it stays in the L1 cache. */
KERNEL void clmlp_compute_weight_gradient(WEIGHT_GRADIENT_PARAMETERS)
{
    PARALLEL_FOR(launch_task_index, launch_task_count) {
        const gemm_task task = find_gemm_task(entries + first_entry_index, entry_count, first_task_index + launch_task_index);
        const gemm_entry gemm = task.gemm;
        const uint tile_height = gemm.is_sparse ? SPARSE_TILE_HEIGHT : TILE_HEIGHT;
        const uint tile_width = (gemm.is_sparse ? SPARSE_TILE_VECTOR_COUNT : TILE_VECTOR_COUNT) * LANES;
        const uint inner_count =
            WORK_GROUP_SIZE > 1 ? DIVIDE_UP(gemm.b.width, tile_width) : DIVIDE_UP(gemm.a.width, tile_height);
        const uint outer = task.tile_index / inner_count, inner = REMAINDER_FROM_QUOTIENT(task.tile_index, outer, inner_count);
        const uint i = (WORK_GROUP_SIZE > 1 ? outer : inner) * tile_height;
        const uint j = (WORK_GROUP_SIZE > 1 ? inner : outer) * tile_width;
        const size_t row = task.partition * rows_per_partition;
        __global real *output = locate_gradient(partial_gradients, dense_weight_vector_count, task, i, j);
        __global const real *a = locate_tape_row(tape, row_capacity, gemm.a, row) + i;
        __global const real *b = locate_tape_row(tape, row_capacity, gemm.b, row) + j;
        const uint valid_row_count = min(rows_per_partition, row_count - (uint)row);
#if WORK_GROUP_SIZE == 1
        if (gemm.is_sparse) {
            compute_sparse_tile(output, gemm, a, b, gemm.a.width - i, gemm.b.width - j, valid_row_count,
                                accumulates);
            continue;
        }
#endif
        if (gemm.a.row_stride)
            compute_tile(output, gemm, a, b, gemm.a.width - i, gemm.b.width - j, valid_row_count,
                         accumulates, TILE_HEIGHT);
        else
            compute_tile(output, gemm, a, b, 1, gemm.b.width - j, valid_row_count, accumulates, 1);
    }
}

/* Returns the sum of x over every stride-th work-item from this one on, to the first `stride` work-items.
 * Every work-item must call it. */
INLINE vec sum_over_work_group(vec x, uint stride, __local vec *reduction_buffer)
{
#if WORK_GROUP_SIZE > 1
    barrier(CLK_LOCAL_MEM_FENCE);
    reduction_buffer[LOCAL_ID] = x;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = LOCAL_ID + stride; LOCAL_ID < stride && i < WORK_GROUP_SIZE; i += stride)
        x += reduction_buffer[i];
#endif
    return x;
}

/* Adds the partitions' gradients, unless there are none, and stores each work-group's sum of squares.
 * split_count work-items, a power of two, divide the partitions of a vector. */
KERNEL void clmlp_reduce_partial_gradients(__global vec *gradient, uint vector_count, uint dense_weight_vector_count,
                                           __global const vec *partial_gradients, uint partition_count, uint split_count,
                                           __global const uchar *table_dirty_flags, real scale, __global vec *sums_of_squares)
{
    __local vec reduction_buffer[WORK_GROUP_SIZE];
    /* A work-group may have shrunk since split_count was chosen. */
    split_count = min(split_count, (uint)WORK_GROUP_SIZE);
    const uint vectors_per_group = WORK_GROUP_SIZE / split_count, split_index = LOCAL_ID / vectors_per_group;
    vec total = 0;
    PARALLEL_FOR_WORK_GROUPS(group_index, DIVIDE_UP(dense_weight_vector_count + 1, vectors_per_group)) {
        const uint i = group_index * vectors_per_group + (LOCAL_ID & (vectors_per_group - 1));
        vec sum = 0;
        for (uint partition = split_index; i <= dense_weight_vector_count && partition < partition_count; partition += split_count)
            sum += partial_gradients[(size_t)partition * (dense_weight_vector_count + 1) + i];
        sum = sum_over_work_group(sum, vectors_per_group, reduction_buffer) * scale;
        /* The loss follows the tables. */
        __global vec *result = gradient + (i < dense_weight_vector_count ? i : vector_count);
        if (split_index == 0 && i <= dense_weight_vector_count && partition_count)
            *result = sum;
        if (split_index == 0 && i < dense_weight_vector_count)
            total = *result * *result + total;
    }
    PARALLEL_FOR(i, vector_count - dense_weight_vector_count)
        if (table_dirty_flags[i])
            total = gradient[dense_weight_vector_count + i] * gradient[dense_weight_vector_count + i] + total;
    total = sum_over_work_group(total, 1, reduction_buffer);
    if (LOCAL_ID == 0)
        sums_of_squares[GROUP_ID] = total;
}

/* Clears the dirty vectors of the tables' gradient, or with marks_all_dirty marks every vector. */
KERNEL void clmlp_reset_table_gradient(__global vec *gradient, uint vector_count, uint dense_weight_vector_count,
                                       __global uchar *table_dirty_flags, uint marks_all_dirty)
{
    PARALLEL_FOR(i, vector_count - dense_weight_vector_count) {
        if (table_dirty_flags[i] && !marks_all_dirty)
            gradient[dense_weight_vector_count + i] = 0;
        table_dirty_flags[i] = marks_all_dirty;
    }
}

/* A layout is (offset, row stride, column stride). Row i is from row first_source_index + i of the source, or
 * with has_row_indices from the row at that index. */
KERNEL void clmlp_copy_rows(__global real *destination, ulong4 destination_layout, __global const real *source,
                            ulong4 source_layout, __global const uint *row_indices, uint has_row_indices,
                            ulong first_source_index, uint row_count, uint width)
{
    const uint tasks_per_row = WORK_GROUP_SIZE > 1 ? width : 1;
    PARALLEL_FOR(i, row_count * tasks_per_row) {
        const uint row = WORK_GROUP_SIZE > 1 ? i / width : i;
        const ulong source_row = has_row_indices ? row_indices[first_source_index + row] : first_source_index + row;
        __global const real *x = source + source_layout.x + source_row * source_layout.y;
        __global real *y = destination + destination_layout.x + row * destination_layout.y;
#if WORK_GROUP_SIZE > 1
        const uint column = REMAINDER_FROM_QUOTIENT(i, row, width);
        y[column * destination_layout.z] = x[column * source_layout.z];
#else
        uint column = 0;
        for (; source_layout.z * destination_layout.z == 1 && column + LANES <= width; column += LANES)
            VSTORE(VLOAD(x + column), y + column);
#pragma unroll 1
        for (; column < width; column++)
            y[column * destination_layout.z] = x[column * source_layout.z];
#endif
    }
}

KERNEL void clmlp_shuffle_rows(__global uint *row_indices, uint row_count, uint training_row_count, ulong validation_split_seed,
                               ulong epoch_seed)
{
    PARALLEL_FOR(i, row_count)
        row_indices[i] = (uint)get_shuffled_row(i, row_count, training_row_count, validation_split_seed, epoch_seed);
}

/* src/train/gather_plan.h describes it. */
typedef struct {
    uint destination_vector_index, destination_stride, source_offset, source_stride, is_transposed;
} gather_square_tile;

/* Gathers the weights into a stage's buffer. Only a CPU has square tiles. The stage's other constants have the
 * index UINT_MAX, and keep their values. */
KERNEL void clmlp_repack_weights(__global vec *packed, __global const real *weights, __global const gather_square_tile *square_tiles,
                                 uint square_tile_count, __global const uint *vector_indices,
                                 __global const VECTOR_NAME(uint) *gather_indices, uint vector_count)
{
#if WORK_GROUP_SIZE == 1
    PARALLEL_FOR(i, square_tile_count) {
        const gather_square_tile square_tile = square_tiles[i];
        vec rows[LANES];
        FOR_EACH_UNROLLED(j, LANES) rows[j] = VLOAD(weights + square_tile.source_offset + (size_t)j * square_tile.source_stride);
        if (square_tile.is_transposed)
            transpose_block(rows, LANES, false);
        FOR_EACH_UNROLLED(j, LANES) packed[square_tile.destination_vector_index + (size_t)j * square_tile.destination_stride] = rows[j];
    }
#endif
    PARALLEL_FOR(i, vector_count) {
        __global vec *destination = packed + vector_indices[i];
        uint indices[LANES];
        real lanes[LANES];
        VSTORE(gather_indices[i], indices);
        FOR_EACH_UNROLLED(lane, LANES)
            lanes[lane] = *(indices[lane] == UINT_MAX ? (__global const real *)destination + lane : weights + indices[lane]);
        *destination = VLOAD(lanes);
    }
}
