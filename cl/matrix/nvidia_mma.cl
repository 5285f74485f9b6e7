/* NVIDIA's mma.sync, from compute capability 8.0. Follows block.cl, and emulation.cl if IS_MATRIX_UNIT_EMULATED.
 *
 * Layout   Lane 4g + t holds columns 4t to 4t + 3 of rows g and g + 8. A is the activations, and B
 *          is eight outputs' weights, so a block takes two instructions.
 */
#if IS_MATRIX_UNIT_EMULATED

INLINE float4 multiply_m16n8k16(uint4 a, uint2 b, float4 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    const uint g = LANE_ID / 4, t = LANE_ID % 4;
    EMULATION_BARRIER();
    lane_exchange_buffer[g * 8 + t] = a.x;
    lane_exchange_buffer[(g + 8) * 8 + t] = a.y;
    lane_exchange_buffer[g * 8 + t + 4] = a.z;
    lane_exchange_buffer[(g + 8) * 8 + t + 4] = a.w;
    lane_exchange_buffer[(16 + g) * 8 + t] = b.x;
    lane_exchange_buffer[(16 + g) * 8 + t + 4] = b.y;
    EMULATION_BARRIER();
    return (float4)(emulate_dot_product(lane_exchange_buffer, g, 16 + 2 * t, c.x, type),
                    emulate_dot_product(lane_exchange_buffer, g, 17 + 2 * t, c.y, type),
                    emulate_dot_product(lane_exchange_buffer, g + 8, 16 + 2 * t, c.z, type),
                    emulate_dot_product(lane_exchange_buffer, g + 8, 17 + 2 * t, c.w, type));
}

#else

/* The instructions that involve other lanes are volatile, or the compiler could move them into a
 * divergent branch. */
INLINE float4 multiply_m16n8k16(uint4 a, uint2 b, float4 c, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    float d0 = c.x, d1 = c.y, d2 = c.z, d3 = c.w;
#define MMA_SYNC(operand_types)                                                                    \
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32." operand_types ".f32 "                \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"             \
                     : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)                                      \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
    if (IS_FOR_TRAINING && type == OPERAND_BFLOAT16)
        MMA_SYNC("bf16.bf16");
    else
        MMA_SYNC("f16.f16");
#undef MMA_SYNC
    return (float4)(d0, d1, d2, d3);
}

INLINE float shuffle_xor(float value, const uint lane_mask, __local uint *lane_exchange_buffer)
{
    float result;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=f"(result) : "f"(value), "r"(lane_mask));
    return result;
}

INLINE uint pack_float16_pair(float2 values)
{
    uint pair;
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values.y), "f"(values.x));
    return pair;
}

#define HAS_BFLOAT16_PACK
INLINE uint pack_bfloat16_pair(float2 values)
{
    uint pair;
    __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values.y), "f"(values.x));
    return pair;
}

#define HAS_SATURATING_PACK
INLINE uint pack_float16_pair_saturated(float2 values)
{
    uint pair;
    __asm__("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values.y), "f"(values.x));
    return pair;
}

INLINE float2 unpack_float16_pair(uint pair)
{
    float low, high;
    __asm__("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
            : "=f"(low), "=f"(high)
            : "r"(pair));
    return (float2)(low, high);
}

/* Overrides fn_relu: max.NaN is one instruction, where a comparison and a select are two. */
INLINE float compute_relu(float x)
{
    float y;
    __asm__("max.NaN.f32 %0, %1, 0f00000000;" : "=f"(y) : "f"(x));
    return y;
}

#define fn_relu(v) APPLY_TO_ELEMENTS(compute_relu, v)

/* The native_ functions would add instructions for denormals. */
#define HAS_APPROXIMATE_EXP2_AND_RECIPROCAL
INLINE float approximate_exp2(float x)
{
    float y;
    __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

INLINE float approximate_reciprocal(float x)
{
    float y;
    __asm__("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

#endif

INLINE block multiply_accumulate(activation_operand_bits x, weight_operand_bits w, block sum, const enum operand_element_type type, __local uint *lane_exchange_buffer)
{
    const float4 low_outputs = multiply_m16n8k16(x, w.lo, (float4)(sum.vectors[0].lo, sum.vectors[1].lo), type, lane_exchange_buffer);
    const float4 high_outputs = multiply_m16n8k16(x, w.hi, (float4)(sum.vectors[0].hi, sum.vectors[1].hi), type, lane_exchange_buffer);
    sum.vectors[0] = (float4)(low_outputs.lo, high_outputs.lo);
    sum.vectors[1] = (float4)(low_outputs.hi, high_outputs.hi);
    return sum;
}
