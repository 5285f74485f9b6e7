/* A template for a dense layer whose input and output both stay in one warp's registers. With the
 * sizes as arguments instead, compilers unroll only partly, and the arrays go to the stack.
 *
 * Defines  FUNCTION_NAME, INPUT_WIDTH, OUTPUT_WIDTH and HAS_ONLY_INPUT_SCALES, which it undefines. Follows
 *          operands.cl.
 * Weights  Every warp reads all of them, through the L1 cache.
 */
INLINE void FUNCTION_NAME(block (*y)[ROW_BLOCK_COUNT], block (*x)[ROW_BLOCK_COUNT], __global const float *constants,
                          __local uint *lane_exchange_buffer)
{
    enum { INPUT_BLOCK_COUNT = DIVIDE_UP(INPUT_WIDTH, 16), OUTPUT_BLOCK_COUNT = DIVIDE_UP(OUTPUT_WIDTH, 16) };
    layer_constants layer = locate_layer_constants(constants, INPUT_WIDTH, OUTPUT_WIDTH);
#if HAS_ONLY_INPUT_SCALES
    layer.has_input_scales = USES_SCALES;
    layer.has_output_scales = false;
#endif
    activation_fragment inputs[INPUT_BLOCK_COUNT][ROW_BLOCK_COUNT];
    per_row_scalars inverse_scales[ROW_BLOCK_COUNT];
    FOR_EACH(m, ROW_BLOCK_COUNT) {
        block scaled_inputs[INPUT_BLOCK_COUNT];
        per_row_scalars maxima = {{0.0f}};
        FOR_EACH(k, INPUT_BLOCK_COUNT) {
            scaled_inputs[k] = scale_and_mask_input(x[k][m], layer, INPUT_WIDTH, k * 16, k * 16 + 16 > INPUT_WIDTH);
            maxima = update_max_magnitudes(maxima, scaled_inputs[k]);
        }
        const per_row_scalars scales = compute_row_scales(maxima, &inverse_scales[m], lane_exchange_buffer);
        FOR_EACH(k, INPUT_BLOCK_COUNT) inputs[k][m] = make_fragment(scaled_inputs[k], scales);
    }

    FOR_EACH(n, OUTPUT_BLOCK_COUNT) {
        block sums[ROW_BLOCK_COUNT];
        SCHEDULING_BARRIER();
        FOR_EACH(m, ROW_BLOCK_COUNT) sums[m] = fill_block(0.0f);
#if !USES_SPLIT_FLOAT16 || DIVIDE_UP(INPUT_WIDTH, 16) * WEIGHT_PART_WORDS > 32 || INPUT_WIDTH > 64
        /* A second accumulator takes fewer registers than the weights would, and shortens the chain
         * of dependent instructions. */
        block correction_sums[ROW_BLOCK_COUNT];
        FOR_EACH(m, ROW_BLOCK_COUNT) correction_sums[m] = fill_block(0.0f);
        FOR_EACH(k, INPUT_BLOCK_COUNT) {
            const weight_fragment w = load_weight_fragment(layer, INPUT_WIDTH, n, k);
            FOR_EACH(m, ROW_BLOCK_COUNT) {
                correction_sums[m] = accumulate_low_part_products(inputs[k][m], w, correction_sums[m], OPERAND_FLOAT16, lane_exchange_buffer);
                sums[m] = multiply_accumulate(inputs[k][m].hi_lo_parts[0], w.hi_lo_parts[0], sums[m], OPERAND_FLOAT16, lane_exchange_buffer);
            }
        }
        FOR_EACH(m, ROW_BLOCK_COUNT) FOR_EACH_UNROLLED(i, USES_SPLIT_FLOAT16 ? VECTORS_PER_LANE : 0) sums[m].vectors[i] += correction_sums[m].vectors[i];
#else
        weight_fragment w[INPUT_BLOCK_COUNT];
        FOR_EACH(k, INPUT_BLOCK_COUNT) {
            w[k] = load_weight_fragment(layer, INPUT_WIDTH, n, k);
            FOR_EACH(m, ROW_BLOCK_COUNT) sums[m] = accumulate_low_part_products(inputs[k][m], w[k], sums[m], OPERAND_FLOAT16, lane_exchange_buffer);
        }
        FOR_EACH_BLOCK(k, INPUT_BLOCK_COUNT, m)
            sums[m] = multiply_accumulate(inputs[k][m].hi_lo_parts[0], w[k].hi_lo_parts[0], sums[m], OPERAND_FLOAT16, lane_exchange_buffer);
#endif
        FOR_EACH(m, ROW_BLOCK_COUNT) {
            FOR_EACH_UNROLLED(i, USES_SCALES ? VECTORS_PER_LANE : 0)
                sums[m].vectors[i] *= inverse_scales[m].rows[i / VECTORS_PER_LANE_ROW];
            const block result = apply_scale_and_bias(sums[m], layer, OUTPUT_WIDTH, n * 16);
            /* Intel's compiler may unroll over n too late, and would put y on the stack if n indexed it. */
            FOR_EACH(index, OUTPUT_BLOCK_COUNT) if (index == n) y[index][m] = result;
        }
    }
}

#undef FUNCTION_NAME
#undef INPUT_WIDTH
#undef OUTPUT_WIDTH
#undef HAS_ONLY_INPUT_SCALES
