/* How a fused step on the matrix units adds a tile's part of the gradient. Each warp has one block of
 * the tile's rows in registers. The warps exchange those through local memory, divide the blocks of
 * the sum, and add them to their work-group's partial gradient.
 *
 * Split    A work-group has one tile. Around a loop over tiles, AMD's compiler would keep every address in a
 *          register. Follows outer_products.cl.
 */
#define TILE_ROWS (WARP_COUNT * BLOCK_ROWS)

/* The global fence orders the sums for a shared parameter, which other warps may continue. */
#define LOCAL_MATRIX_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define STORE_OUTER_PRODUCT_OPERAND(matrix, value, column_block_count, first_column, tile_row_count)             \
    FOR_EACH(n, column_block_count)                                                                    \
        store_outer_product_operand(matrix, (value)[n][0], WARP_ID * BLOCK_ROWS, (first_column) + n * 16, tile_row_count);

/* Omits the padding, which may hold NaN. */
INLINE float sum_squares_without_padding(block x, const uint height, const uint width, uint first_row, uint first_column)
{
    float sum = 0.0f;
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        const uint4 columns = (uint4)(0, 1, 2, 3) + (first_column + get_vector_column_offset(i));
        const float4 v = width % 16 == 0 ? x.vectors[i] : columns < width ? x.vectors[i] : 0.0f;
        sum += first_row + get_vector_row_offset(i) < height ? v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w : 0.0f;
    }
    return sum;
}

/* `sums` is [a_width][b_width], and aligned for vectors if is_aligned. With is_column_sum, a is one
 * column of ones. Sets the flag that fused_update.cl describes. */
INLINE void add_outer_products(__global float *sums, const bool is_aligned, bool accumulates, local_matrix matrix,
                               const uint a_column, const uint a_width, const uint b_column, const uint b_width,
                               const bool is_column_sum, __global float *overflow_flag, __local uint *lane_exchange_buffer)
{
    const uint a_block_count = DIVIDE_UP(a_width, BLOCK_ROWS), b_block_count = DIVIDE_UP(b_width, 16);
    /* Two blocks of a share each load of b, unless warps would be idle. */
    const uint blocks_per_task = a_block_count > 1 && a_block_count * b_block_count > WARP_COUNT ? 2 : 1;
    const uint task_count = DIVIDE_UP(a_block_count, blocks_per_task) * b_block_count;
    const tile_view view = {sums, b_width, 1, a_width, is_aligned};
#pragma unroll 1
    for (uint first_task = 0; first_task < task_count; first_task += WARP_COUNT) {
        /* Column sums start from the last warp, which has the fewest products. */
        const uint task = first_task + (is_column_sum ? WARP_COUNT - 1 - WARP_ID : WARP_ID);
        if (!IS_MATRIX_UNIT_EMULATED && task >= task_count)
            break;
        const uint first_a_block = task / b_block_count * blocks_per_task, j = REMAINDER(task, b_block_count) * 16;
        block previous_sums[2], tile_sums[2];
        FOR_EACH_UNROLLED_BOUNDED(m, blocks_per_task, 2) {
            previous_sums[m] = load_gradient_block(view, is_aligned, b_width, (first_a_block + m) * BLOCK_ROWS, j, accumulates);
            tile_sums[m] = fill_block(0.0f);
        }
#if IS_MATRIX_UNIT_EMULATED
#pragma unroll 1
#else
#pragma unroll 2
#endif
        for (uint k_step = 0; k_step < TILE_ROWS / 16; k_step++) {
            const weight_fragment b = load_right_operand(matrix, k_step, b_column + j);
            if (is_column_sum) {
                const activation_operand_bits ones = USES_FLOAT32_OPERANDS ? 0x3f800000u : 0x3f803f80u;
                FOR_EACH(t, HI_LO_PART_COUNT)
                    tile_sums[0] = multiply_accumulate(ones, b.hi_lo_parts[t], tile_sums[0], OPERAND_BFLOAT16, lane_exchange_buffer);
                continue;
            }
            FOR_EACH(m, 2) if (m < blocks_per_task) {
                const uint i = min(first_a_block + m, a_block_count - 1) * BLOCK_ROWS;
                tile_sums[m] = accumulate_outer_products(load_left_operand(matrix, k_step, a_column + i), b, tile_sums[m], lane_exchange_buffer);
            }
        }
        float sum_of_squares = 0.0f;
        FOR_EACH_UNROLLED_BOUNDED(m, blocks_per_task, 2) {
            const block total = add_blocks(previous_sums[m], tile_sums[m]);
            store_block(total, view, is_aligned, b_width, (first_a_block + m) * BLOCK_ROWS, j);
            sum_of_squares += sum_squares_without_padding(total, a_width, b_width, (first_a_block + m) * BLOCK_ROWS, j);
        }
        if (!isfinite(sum_of_squares))
            *overflow_flag = NAN;
    }
}

/* The loss is summed in float32. */
INLINE void add_losses(__global float *destination, bool accumulates, block losses, uint tile_row_count, __local float *row_losses)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    FOR_EACH_UNROLLED(lane_row, ROWS_PER_LANE) {
        const uint row = WARP_ID * BLOCK_ROWS + get_vector_row_offset(lane_row * VECTORS_PER_LANE_ROW);
        if (COLUMN_LANE_ID == 0)
            row_losses[row] = row < tile_row_count ? losses.vectors[lane_row * VECTORS_PER_LANE_ROW].x : 0.0f;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LOCAL_ID == 0) {
        float4 sums = 0.0f;
#pragma unroll 4
        for (uint i = 0; i < TILE_ROWS / 4; i++)
            sums += ((__local float4 *)row_losses)[i];
        *destination = (accumulates ? *destination : 0.0f) + (sums.x + sums.y + (sums.z + sums.w));
    }
}
