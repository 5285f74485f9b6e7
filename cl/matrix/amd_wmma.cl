/* AMD RDNA 3's WMMA, in waves of 32. Follows block.cl, then emulation.cl or float16.cl.
 *
 * Layout   Lane 16h + r holds columns 8h to 8h + 7 of row r. A is the weights, and B is the
 *          activations, all 16 of which must be in both halves of the wave.
 */
#if IS_MATRIX_UNIT_EMULATED

/* Each half of the wave computes from its own copies of the operands. */
INLINE float8 multiply_16x16x16(uint8 a, uint8 b, float8 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    const uint half_wave_index = LANE_ID / 16;
    float d[8];
    EMULATION_BARRIER();
    if (LANE_ID % 2 == half_wave_index)
        vstore8(a, LANE_ID % 16, lane_exchange_buffer);
    vstore8(b, 16 + LANE_ID, lane_exchange_buffer);
    EMULATION_BARRIER();
    vstore8(c, 0, d);
    FOR_EACH(e, 8) d[e] = emulate_dot_product(lane_exchange_buffer, 2 * e + half_wave_index, 16 + LANE_ID, d[e], type);
    return vload8(0, d);
}

#else

INLINE float8 multiply_16x16x16(uint8 a, uint8 b, float8 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
#if IS_FOR_TRAINING
    if (type == OPERAND_BFLOAT16)
        return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(as_short16(a), as_short16(b), c);
#endif
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16(a), as_half16(b), c);
}

#define SCHEDULING_BARRIER() __builtin_amdgcn_sched_barrier(0)

/* lane_mask is always 16. */
INLINE float shuffle_xor(float value, const uint lane_mask, __local uint *lane_exchange_buffer)
{
    return as_float(__builtin_amdgcn_permlanex16(0, as_uint(value), 0x76543210, 0xfedcba98, false, false));
}

#endif

INLINE block multiply_accumulate(activation_operand_bits x, weight_operand_bits w, block sum, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    uint words[4];
    vstore4(x, 0, words);
    FOR_EACH(i, 4) words[i] = as_uint(shuffle_xor(as_float(words[i]), 16, lane_exchange_buffer));
    const uint4 other_half_wave_x = (uint4)(words[0], words[1], words[2], words[3]);
    const uint8 row = LANE_ID < 16 ? (uint8)(x, other_half_wave_x) : (uint8)(other_half_wave_x, x);
    const float8 result = multiply_16x16x16(w, row, (float8)(sum.vectors[0], sum.vectors[1]), type, lane_exchange_buffer);
    sum.vectors[0] = result.lo;
    sum.vectors[1] = result.hi;
    return sum;
}
