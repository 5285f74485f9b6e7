/* AMD CDNA's MFMA, in waves of 64. Follows block.cl, then emulation.cl or float16.cl.
 *
 * Layout   Lane 16h + r holds columns 4h to 4h + 3 of row r. A is the weights, and B is the
 *          activations. In float32, instruction e multiplies the inputs 4h + e.
 */
#if IS_MATRIX_UNIT_EMULATED

/* This instruction rounds each multiply-add, as the FMA units do. */
INLINE float4 multiply_16x16x4(float a, float b, float4 c, __local uint *lane_exchange_buffer)
{
    const uint h = LANE_ID / 16, r = LANE_ID % 16;
    EMULATION_BARRIER();
    lane_exchange_buffer[h * 16 + r] = as_uint(a);
    lane_exchange_buffer[64 + h * 16 + r] = as_uint(b);
    EMULATION_BARRIER();
    FOR_EACH(k, 4) c = as_float4(vload4(k * 4 + h, lane_exchange_buffer)) * as_float(lane_exchange_buffer[64 + k * 16 + r]) + c;
    return c;
}

INLINE float4 multiply_16x16x16(uint2 a, uint2 b, float4 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    const uint h = LANE_ID / 16, r = LANE_ID % 16;
    EMULATION_BARRIER();
    vstore2(a, r * 4 + h, lane_exchange_buffer);
    vstore2(b, (16 + r) * 4 + h, lane_exchange_buffer);
    EMULATION_BARRIER();
    return (float4)(emulate_dot_product(lane_exchange_buffer, 4 * h, 16 + r, c.x, type),
                    emulate_dot_product(lane_exchange_buffer, 4 * h + 1, 16 + r, c.y, type),
                    emulate_dot_product(lane_exchange_buffer, 4 * h + 2, 16 + r, c.z, type),
                    emulate_dot_product(lane_exchange_buffer, 4 * h + 3, 16 + r, c.w, type));
}

#else

INLINE float4 multiply_16x16x4(float a, float b, float4 c, __local uint *lane_exchange_buffer)
{
    return __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, 0, 0, 0);
}

INLINE float4 multiply_16x16x16(uint2 a, uint2 b, float4 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
#if IS_FOR_TRAINING && !USES_FLOAT32_OPERANDS
    if (type == OPERAND_BFLOAT16)
        return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(as_short4(a), as_short4(b), c, 0, 0, 0);
#endif
    return __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(a), as_half4(b), c, 0, 0, 0);
}

INLINE float shuffle_xor(float value, const uint lane_mask, __local uint *lane_exchange_buffer)
{
    return as_float(__builtin_amdgcn_ds_bpermute((LANE_ID ^ lane_mask) * 4, as_int(value)));
}

#endif

INLINE block multiply_accumulate(activation_operand_bits x, weight_operand_bits w, block sum, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
#if USES_FLOAT32_OPERANDS
    const uint inputs[] = {x.x, x.y, x.z, x.w}, weights[] = {w.x, w.y, w.z, w.w};
    FOR_EACH(e, 4)
        sum.vectors[0] = multiply_16x16x4(as_float(weights[e]), as_float(inputs[e]), sum.vectors[0], lane_exchange_buffer);
#else
    sum.vectors[0] = multiply_16x16x16(w, x, sum.vectors[0], type, lane_exchange_buffer);
#endif
    return sum;
}
