/* The weight gradient from the tape, on the matrix units. A work-group computes one tile of a sum.
 *
 * Defines  B_BLOCK_COUNT (2 or 4; a warp has this times ROW_BLOCK_COUNT accumulators), K_STEPS_PER_CHUNK (a chunk has
 *          16 rows for each) and LOCAL_VECTOR_COUNT. Follows outer_products.cl and gemm_table.cl.
 * Split    The warps form a grid of two columns. Each takes every n-th block, so that they share a small
 *          layer evenly, and skip the same steps.
 * Chunks   The matrix unit truncates its accumulator, so each chunk's sum is added outside it.
 */
#define A_BLOCK_COUNT ROW_BLOCK_COUNT
#define A_WARP_COUNT (WARP_COUNT / 2)
#define TILE_HEIGHT (A_WARP_COUNT * A_BLOCK_COUNT * BLOCK_ROWS)
#define TILE_WIDTH (2 * B_BLOCK_COUNT * 16)
#define CHUNK_ROWS (K_STEPS_PER_CHUNK * 16)
#define CHUNK_ROW_BLOCK_COUNT (CHUNK_ROWS / BLOCK_ROWS)
/* A warp loads this many blocks of a chunk: first those of a, then those of b. */
#define A_LOAD_COUNT (CHUNK_ROW_BLOCK_COUNT * TILE_HEIGHT / 16 / WARP_COUNT)
#define LOAD_COUNT (A_LOAD_COUNT + CHUNK_ROW_BLOCK_COUNT * TILE_WIDTH / 16 / WARP_COUNT)
/* For the next chunk, and for all of a warp's operands from a. */
#define HAS_REGISTERS_FOR_PREFETCH (VECTORS_PER_LANE <= 2)

/* Returns the row and the column in its operand of a block that this warp loads. */
INLINE uint2 locate_loaded_block(uint load_index)
{
    const uint index = (load_index < A_LOAD_COUNT ? load_index : load_index - A_LOAD_COUNT) * WARP_COUNT + WARP_ID;
    return (uint2)(index % CHUNK_ROW_BLOCK_COUNT * BLOCK_ROWS, index / CHUNK_ROW_BLOCK_COUNT * 16);
}

/* The tape's rows are aligned, and padded to whole vectors. */
INLINE void load_chunk(block *blocks, tile_view a, tile_view b, uint height, uint width, uint first_row)
{
    FOR_EACH_UNROLLED(k, LOAD_COUNT) {
        const uint2 position = locate_loaded_block(k);
        if (k < A_LOAD_COUNT)
            blocks[k] = load_block(a, true, (height + 3) & ~3u, first_row + position.x, position.y);
        else
            blocks[k] = load_block(b, true, (width + 3) & ~3u, first_row + position.x, position.y);
    }
}

INLINE void store_sums(block sums, tile_view output, uint width, uint i, uint j, bool accumulates)
{
    store_block(add_blocks(sums, load_gradient_block(output, output.is_contiguous, width, i, j, accumulates)), output,
                output.is_contiguous, width, i, j);
}

INLINE void compute_outer_product_tile(tile_view output, tile_view a, tile_view b, uint height, uint width, bool accumulates,
                             __local uint *words, __local uint *lane_exchange_buffer)
{
    const local_matrix matrix = {words, TILE_HEIGHT + TILE_WIDTH};
    const uint first_i = WARP_ID / 2 * BLOCK_ROWS, first_j = WARP_ID % 2 * 16;
    block sums[B_BLOCK_COUNT][A_BLOCK_COUNT], blocks[LOAD_COUNT];
    FOR_EACH(n, B_BLOCK_COUNT) FOR_EACH(m, A_BLOCK_COUNT) sums[n][m] = fill_block(0.0f);
    if (HAS_REGISTERS_FOR_PREFETCH)
        load_chunk(blocks, a, b, height, width, 0);
#pragma unroll 1
    for (uint row = 0; row < b.row_count; row += CHUNK_ROWS) {
        if (!HAS_REGISTERS_FOR_PREFETCH)
            load_chunk(blocks, a, b, height, width, row);
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_EACH_UNROLLED(k, LOAD_COUNT) {
            const uint2 position = locate_loaded_block(k);
            store_outer_product_operand(matrix, blocks[k], position.x, position.y + (k < A_LOAD_COUNT ? 0 : TILE_HEIGHT), b.row_count - row);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (HAS_REGISTERS_FOR_PREFETCH)
            load_chunk(blocks, a, b, height, width, row + CHUNK_ROWS);
        activation_fragment left[A_BLOCK_COUNT][K_STEPS_PER_CHUNK];
        FOR_EACH(m, A_BLOCK_COUNT) FOR_EACH(k_step, HAS_REGISTERS_FOR_PREFETCH * K_STEPS_PER_CHUNK)
            left[m][k_step] = load_left_operand(matrix, k_step, first_i + m * A_WARP_COUNT * BLOCK_ROWS);
        FOR_EACH(n, B_BLOCK_COUNT) if (n * 32 < width) {
            weight_fragment right[K_STEPS_PER_CHUNK];
            FOR_EACH(k_step, K_STEPS_PER_CHUNK) right[k_step] = load_right_operand(matrix, k_step, TILE_HEIGHT + first_j + n * 32);
            FOR_EACH(m, A_BLOCK_COUNT) if (m * A_WARP_COUNT * BLOCK_ROWS < height) {
                FOR_EACH(k_step, !HAS_REGISTERS_FOR_PREFETCH * K_STEPS_PER_CHUNK)
                    left[m][k_step] = load_left_operand(matrix, k_step, first_i + m * A_WARP_COUNT * BLOCK_ROWS);
                block chunk_sum = fill_block(0.0f);
                FOR_EACH(k_step, K_STEPS_PER_CHUNK) chunk_sum = accumulate_outer_products(left[m][k_step], right[k_step], chunk_sum, lane_exchange_buffer);
                sums[n][m] = add_blocks(sums[n][m], chunk_sum);
            }
        }
    }
#define STORE_SUMS(n)                                                                                  \
    REPEAT_FOR_ROW_BLOCKS(store_sums(sums[n][m], output, width, first_i + m * A_WARP_COUNT * BLOCK_ROWS, first_j + n * 32, accumulates))
    STORE_SUMS(0) STORE_SUMS(1)
#if B_BLOCK_COUNT == 4
    STORE_SUMS(2) STORE_SUMS(3)
#endif
}

/* Biases and the loss are summed in float32. Each work-item takes every n-th row of one vector. */
INLINE void compute_column_sums(__global float *output, tile_view b, uint width, bool accumulates, __local float4 *partial_sums)
{
    enum { VECTOR_COUNT = TILE_WIDTH / 4, ROW_SPLIT_COUNT = WORK_GROUP_SIZE / VECTOR_COUNT };
    const uint column = LOCAL_ID % VECTOR_COUNT * 4;
    float4 sum = 0.0f;
#pragma unroll 4
    for (uint row = LOCAL_ID / VECTOR_COUNT; column < width && row < b.row_count; row += ROW_SPLIT_COUNT)
        sum += *(__global const float4 *)(b.data + row * b.row_stride + column);
    partial_sums[LOCAL_ID] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint j = LOCAL_ID; j < width; j += WORK_GROUP_SIZE) {
        float total = accumulates ? output[j] : 0.0f;
        FOR_EACH_UNROLLED(split_index, ROW_SPLIT_COUNT) total += ((__local float *)partial_sums)[split_index * TILE_WIDTH + j];
        output[j] = total;
    }
}

MATRIX_KERNEL_ATTRIBUTES KERNEL void clmlp_compute_matrix_gradient(WEIGHT_GRADIENT_PARAMETERS)
{
    DECLARE_LANE_EXCHANGE_BUFFER(lane_exchange_buffer);
    __local uint4 local_memory[LOCAL_VECTOR_COUNT];
    const gemm_task task = find_gemm_task(entries + first_entry_index, entry_count, first_task_index + (uint)GROUP_ID);
    const gemm_entry gemm = task.gemm;
    const uint column_tile_count = DIVIDE_UP(gemm.b.width, TILE_WIDTH), row_tile_index = task.tile_index / column_tile_count;
    const uint i = row_tile_index * TILE_HEIGHT, j = REMAINDER_FROM_QUOTIENT(task.tile_index, row_tile_index, column_tile_count) * TILE_WIDTH;
    const uint height = min(gemm.a.width - i, (uint)TILE_HEIGHT), width = min(gemm.b.width - j, (uint)TILE_WIDTH);
    const uint row = task.partition * rows_per_partition, valid_row_count = min(rows_per_partition, row_count - row);
    const tile_view a = {(__global float *)locate_tape_row(tape, row_capacity, gemm.a, row) + i, gemm.a.row_stride, 1, valid_row_count, true};
    const tile_view b = {(__global float *)locate_tape_row(tape, row_capacity, gemm.b, row) + j, gemm.b.row_stride, 1, valid_row_count, true};
    const tile_view output = {locate_gradient(partial_gradients, dense_weight_vector_count, task, i, j), gemm.a.output_stride, gemm.b.output_stride,
                              height, gemm.b.output_stride == 1 && (gemm.output_offset | gemm.a.output_stride) % 4 == 0};
    if (gemm.a.row_stride)
        compute_outer_product_tile(output, a, b, height, width, accumulates, (__local uint *)local_memory, lane_exchange_buffer);
    else
        compute_column_sums(output.data, b, width, accumulates, (__local float4 *)local_memory);
}
