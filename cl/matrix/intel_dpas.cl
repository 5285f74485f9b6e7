/* Intel's DPAS, in sub-groups of 8, as on Arc A. Follows block.cl, then emulation.cl or float16.cl.
 *
 * Layout   Lane r holds all 16 columns of row r. A is eight outputs' weights, with the inputs 2r
 *          and 2r + 1 in lane r, so a block takes two instructions. B is the activations.
 */
#if IS_MATRIX_UNIT_EMULATED

INLINE float8 multiply_m8k16(uint8 a, uint8 b, float8 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    uint a_rows[8];
    float d[8];
    vstore8(a, 0, a_rows);
    vstore8(c, 0, d);
    EMULATION_BARRIER();
    FOR_EACH(e, 8) lane_exchange_buffer[e * 8 + LANE_ID] = a_rows[e];
    vstore8(b, 8 + LANE_ID, lane_exchange_buffer);
    EMULATION_BARRIER();
    FOR_EACH(e, 8) d[e] = emulate_dot_product(lane_exchange_buffer, e, 8 + LANE_ID, d[e], type);
    return vload8(0, d);
}

#else

/* Older compilers do not declare these. */
float8 __attribute__((overloadable)) intel_sub_group_f16_f16_matrix_mad_k16(int8 a, int8 b, float8 c);
float8 __attribute__((overloadable)) intel_sub_group_bf16_bf16_matrix_mad_k16(int8 a, int8 b, float8 c);

INLINE float8 multiply_m8k16(uint8 a, uint8 b, float8 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
#if IS_FOR_TRAINING
    if (type == OPERAND_BFLOAT16)
        return intel_sub_group_bf16_bf16_matrix_mad_k16(as_int8(a), as_int8(b), c);
#endif
    return intel_sub_group_f16_f16_matrix_mad_k16(as_int8(a), as_int8(b), c);
}

/* A row is in one lane, so lane_mask is always 0. */
INLINE float shuffle_xor(float value, const uint lane_mask, __local uint *lane_exchange_buffer)
{
    return value;
}

#endif

INLINE block multiply_accumulate(activation_operand_bits x, weight_operand_bits w, block sum, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    const float8 low_outputs = multiply_m8k16(w.lo, x, (float8)(sum.vectors[0], sum.vectors[1]), type, lane_exchange_buffer);
    const float8 high_outputs = multiply_m8k16(w.hi, x, (float8)(sum.vectors[2], sum.vectors[3]), type, lane_exchange_buffer);
    sum.vectors[0] = low_outputs.lo;
    sum.vectors[1] = low_outputs.hi;
    sum.vectors[2] = high_outputs.lo;
    sum.vectors[3] = high_outputs.hi;
    return sum;
}
