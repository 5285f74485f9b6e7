/* Converts blocks to a matrix instruction's operands, and its sums back. Follows memory.cl and a
 * vendor's file.
 *
 * Layout   A layer's constants are as src/kernels/matrix/weights.h describes.
 * Scales   The inputs are multiplied by their columns' scales, and each row by the power of two
 *          that brings its largest magnitude into [2^14, 2^15). The packed weights are scaled
 *          likewise. Three products of float16 parts then keep about 22 bits; the fourth, of the two
 *          error parts, is below float32's rounding and is omitted.
 */
/* Keeps a compiler from moving so many later loads up that it spills. */
#ifndef SCHEDULING_BARRIER
#define SCHEDULING_BARRIER()
#endif

#define LANES_PER_WEIGHT_BLOCK ((USES_FLOAT32_OPERANDS ? 256 : 128) / WEIGHT_PART_WORDS)
#define PAD_INPUT_WIDTH(width) (DIVIDE_UP(width, 32) * 32)
#define PAD_OUTPUT_WIDTH(width) (DIVIDE_UP(width, 16) * 16)

typedef struct {
    __global const weight_operand_bits *weights; /* this lane's */
    __global const float *biases, *output_scales, *input_scales;
    bool has_output_scales, has_input_scales; /* constant after inlining */
} layer_constants;

INLINE layer_constants locate_layer_constants(__global const float *base, const uint input_width,
                                              const uint output_width)
{
    layer_constants layer;
    layer.weights = (__global const weight_operand_bits *)base + LANE_ID % LANES_PER_WEIGHT_BLOCK;
    layer.biases = base + (size_t)PAD_INPUT_WIDTH(input_width) * PAD_OUTPUT_WIDTH(output_width) * HI_LO_PART_COUNT /
                          (USES_FLOAT32_OPERANDS ? 1 : 2);
    layer.output_scales = layer.biases + PAD_OUTPUT_WIDTH(output_width);
    layer.input_scales = layer.output_scales + PAD_OUTPUT_WIDTH(output_width);
    layer.has_output_scales = USES_SCALES;
    layer.has_input_scales = IS_FOR_TRAINING ? false : USES_SCALES;
    return layer;
}

INLINE weight_fragment load_weight_fragment(layer_constants layer, const uint input_width, uint output_block,
                                            uint input_block)
{
    __global const weight_operand_bits *address =
        layer.weights + (output_block * (PAD_INPUT_WIDTH(input_width) / 16) + input_block) * HI_LO_PART_COUNT * LANES_PER_WEIGHT_BLOCK;
    weight_fragment result;
    FOR_EACH_UNROLLED(t, HI_LO_PART_COUNT) result.hi_lo_parts[t] = address[t * LANES_PER_WEIGHT_BLOCK];
    return result;
}

/* Zeroes the padding, which may hold NaN, and applies the columns' scales. */
INLINE block scale_and_mask_input(block x, layer_constants layer, const uint width, uint first_column,
                           const bool may_have_padding)
{
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        if (layer.has_input_scales)
            x.vectors[i] *= load_column_constants(layer.input_scales, width, first_column, i);
        if (may_have_padding)
            x.vectors[i] = (uint4)(0, 1, 2, 3) + (first_column + get_vector_column_offset(i)) < width ? x.vectors[i] : 0.0f;
    }
    return x;
}

INLINE per_row_scalars update_max_magnitudes(per_row_scalars maxima, block x)
{
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        const float4 m = fabs(x.vectors[i]);
        maxima.rows[i / VECTORS_PER_LANE_ROW] = fmax(fmax(fmax(fmax(maxima.rows[i / VECTORS_PER_LANE_ROW], m.x), m.y), m.z), m.w);
    }
    return maxima;
}

/* Converts each lane's maxima to the rows' scales. *inverse_scales undoes those and the 2^14 of the
 * weights, and must not be denormal, which bounds the scale of a tiny row. */
INLINE per_row_scalars compute_row_scales(per_row_scalars maxima, per_row_scalars *inverse_scales, __local uint *lane_exchange_buffer)
{
    per_row_scalars scales = maxima;
    *inverse_scales = maxima;
    FOR_EACH(lane_row, USES_SCALES ? ROWS_PER_LANE : 0) {
        float maximum = maxima.rows[lane_row];
        FOR_EACH(step, COLUMN_LANE_COUNT / 2)
            maximum = fmax(maximum, shuffle_xor(maximum, COLUMN_LANE_STRIDE << step, lane_exchange_buffer));
        const uint exponent = max(as_uint(maximum) & 0x7f800000u, 29u << 23);
        scales.rows[lane_row] = as_float((268u << 23) - exponent);
        inverse_scales->rows[lane_row] = as_float(exponent - (28u << 23));
    }
    return scales;
}

#ifndef HAS_SATURATING_PACK
INLINE uint pack_float16_pair_saturated(float2 values)
{
    return pack_float16_pair(fmin(fmax(values, -65504.0f), 65504.0f));
}
#endif

/* The first part saturates, which leaves an infinity in the second. It then meets only a weight's
 * first part, which has the weight's sign, so the sum is what float32 gives. */
INLINE activation_fragment make_fragment(block x, per_row_scalars scales)
{
    activation_fragment result;
#if USES_FLOAT32_OPERANDS
    result.hi_lo_parts[0] = as_uint4(x.vectors[0]);
#else
    uint words[HI_LO_PART_COUNT][ACTIVATION_PART_WORDS];
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) FOR_EACH_UNROLLED(pair_index, 2) {
        const uint lane_row = i / VECTORS_PER_LANE_ROW, word = (i % VECTORS_PER_LANE_ROW * 2 + pair_index) * ROWS_PER_LANE + lane_row;
        const float2 pair = pair_index ? x.vectors[i].hi : x.vectors[i].lo;
#if USES_SPLIT_FLOAT16
        const float2 scaled = pair * scales.rows[lane_row];
        words[0][word] = pack_float16_pair_saturated(scaled);
        words[1][word] = pack_float16_pair(scaled - unpack_float16_pair(words[0][word]));
#else
        words[0][word] = pack_float16_pair(USES_SCALES ? pair * scales.rows[lane_row] : pair);
#endif
    }
    FOR_EACH_UNROLLED(t, HI_LO_PART_COUNT) result.hi_lo_parts[t] = JOIN(vload, ACTIVATION_PART_WORDS)(0, words[t]);
#endif
    return result;
}

/* The matrix unit truncates its accumulator after each instruction, so callers add these products
 * first, while the sum is still small. */
INLINE block accumulate_low_part_products(activation_fragment x, weight_fragment w, block sum, const enum operand_element_type type,
                                    __local uint *lane_exchange_buffer)
{
    FOR_EACH(t, USES_SPLIT_FLOAT16 ? 2 : 0) sum = multiply_accumulate(x.hi_lo_parts[t], w.hi_lo_parts[HI_LO_PART_COUNT - 1 - t], sum, type, lane_exchange_buffer);
    return sum;
}

/* Applies the outputs' scales and adds the bias. */
INLINE block apply_scale_and_bias(block sum, layer_constants layer, const uint width, uint first_column)
{
    FOR_EACH_UNROLLED(i, VECTORS_PER_LANE) {
        const float4 bias = load_column_constants(layer.biases, width, first_column, i);
        sum.vectors[i] = layer.has_output_scales
                             ? sum.vectors[i] * load_column_constants(layer.output_scales, width, first_column, i) + bias
                             : sum.vectors[i] + bias;
    }
    return sum;
}
