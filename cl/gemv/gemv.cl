/* A work-group's matrix-vector product for one row.
 *
 * Defines  UNROLL_COUNT. Follows columns_in_lanes.cl, compensated_sum.cl and apply_epilogue().
 * Split    A work-item accumulates one vector of outputs over every split_count-th pair of inputs.
 *          The work-group then reads adjacent weights, and a pair's products cancel as in one sum.
 *          The partial sums are added in a fixed order. No sub-group size is assumed.
 */

/* The arguments are as in rows_in_lanes.cl, except that y never overlaps x. */
INLINE void compute_dense(SCRATCH_ADDRESS_SPACE vec *y, uint output_width,
                          SCRATCH_ADDRESS_SPACE const vec *x, uint first_input, uint block_k,
                          __global const real *weights, const uint input_width, const uint tile_width,
                          const uint epilogue_id, SCRATCH_ADDRESS_SPACE vec *partial_sums)
{
    const uint vector_count = tile_width / LANES;
    const uint split_count =
        WORK_GROUP_SIZE / vector_count < MAX_SPLIT_K ? WORK_GROUP_SIZE / vector_count : MAX_SPLIT_K;
    const uint split_k_index = LOCAL_ID / vector_count, vector_index = REMAINDER(LOCAL_ID, vector_count);
#pragma unroll 1
    for (uint panel = 0; panel < DIVIDE_UP(output_width, tile_width); panel++) {
        __global const vec *bias =
            (__global const vec *)weights + (size_t)panel * COUNT_PANEL_ROWS(input_width) * vector_count;
        __global const weight_vector *w = (__global const weight_vector *)(bias + vector_count) +
                                          (size_t)(first_input + 2 * split_k_index) * vector_count + vector_index;
        SCRATCH_ADDRESS_SPACE vec *output = y + panel * vector_count + vector_index;
        vec accumulator = ZERO;
        uint k = split_k_index < split_count ? 2 * split_k_index : block_k;
#pragma unroll UNROLL_COUNT
        for (; k + 1 < block_k; k += 2 * split_count, w += 2 * split_count * vector_count) {
            accumulator = LOAD_WEIGHTS(w) * AS_SCALAR_POINTER(x)[k] + accumulator;
            accumulator = LOAD_WEIGHTS(w + vector_count) * AS_SCALAR_POINTER(x)[k + 1] + accumulator;
        }
        if (k < block_k)
            accumulator = LOAD_WEIGHTS(w) * AS_SCALAR_POINTER(x)[k] + accumulator;
        partial_sums[LOCAL_ID] = accumulator;
        SCRATCH_BARRIER();
        compensated_sum total = {accumulator, ZERO};
        for (uint other_split_k_index = 1; split_k_index == 0 && other_split_k_index < split_count; other_split_k_index++)
            total = add_compensated(total, partial_sums[other_split_k_index * vector_count + LOCAL_ID]);
        accumulator = round_compensated_sum(total);
        if (split_k_index == 0) {
            if (first_input)
                accumulator += *output;
            const uint clamped_output_vector_index = CLAMP_PADDED_INDEX(panel * vector_count + vector_index,
                                                   DIVIDE_UP(output_width, LANES), vector_count);
            *output = first_input + block_k == input_width
                          ? apply_epilogue(epilogue_id, accumulator + bias[vector_index], y + clamped_output_vector_index)
                          : accumulator;
        }
        /* It follows the store, because a compiler may widen the next panel's loads of x into y. */
        SCRATCH_BARRIER();
    }
}
