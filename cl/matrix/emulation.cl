/* What the emulation of every vendor's instruction shares. Lanes exchange values through local
 * memory, so control flow must be uniform over the work-group.
 *
 * Defines  LANE_EXCHANGE_BUFFER_WORDS (for each warp). Follows block.cl.
 * Layout   An instruction's operands are written as rows of 16 elements, or 8 words.
 */
#define DECLARE_LANE_EXCHANGE_BUFFER(name)                                                                     \
    __local uint8 name##_rows[WORK_GROUP_SIZE / WARP_SIZE * LANE_EXCHANGE_BUFFER_WORDS / 8];                   \
    __local uint *const name = (__local uint *)name##_rows + WARP_ID * LANE_EXCHANGE_BUFFER_WORDS

/* See QUIRK_MISCOMPILES_MATRIX_EMULATION, in src/backend/opencl/quirks.h. */
#ifdef MISCOMPILES_EMULATION
#define EMULATION_ATTRIBUTES __attribute__((optnone, noinline))
#else
#define EMULATION_ATTRIBUTES
#endif

#define EMULATION_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)

INLINE float shuffle_xor(float value, const uint lane_mask, __local uint *lane_exchange_buffer)
{
    EMULATION_BARRIER();
    lane_exchange_buffer[LANE_ID] = as_uint(value);
    EMULATION_BARRIER();
    return as_float(lane_exchange_buffer[LANE_ID ^ lane_mask]);
}

INLINE uint pack_float16_pair(float2 values)
{
    uint pair;
    vstore_half2_rte(values, 0, (half *)&pair);
    return pair;
}

INLINE float2 unpack_float16_pair(uint pair)
{
    return vload_half2(0, (const half *)&pair);
}

static float8 load_operand_elements(__local const uint *lane_exchange_buffer, uint index, enum operand_element_type type)
{
    __local const ushort *elements = (__local const ushort *)lane_exchange_buffer;
    return IS_FOR_TRAINING && type == OPERAND_BFLOAT16 ? as_float8(convert_uint8(vload8(index, elements)) << 16)
                                                    : vload_half8(index, (__local const half *)elements);
}

/* Returns the accumulator plus the dot product of two rows. Like the hardware, it aligns the 17
 * terms to the largest, keeps 26 bits of each, and truncates their sum to float32. */
static float emulate_dot_product(__local const uint *lane_exchange_buffer, uint a_row, uint b_row, float accumulator,
                                 enum operand_element_type type)
{
    const float8 low = load_operand_elements(lane_exchange_buffer, 2 * a_row, type) * load_operand_elements(lane_exchange_buffer, 2 * b_row, type);
    const float8 high = load_operand_elements(lane_exchange_buffer, 2 * a_row + 1, type) * load_operand_elements(lane_exchange_buffer, 2 * b_row + 1, type);
    const uint8 max8 = max(as_uint8(low) & 0x7fffffffu, as_uint8(high) & 0x7fffffffu);
    const uint4 max4 = max(max8.lo, max8.hi);
    const uint exponent =
        max(max(max(max4.x, max4.y), max(max4.z, max4.w)), as_uint(fabs(accumulator))) >> 23;
    if (exponent == 255) {
        const float8 sums = low + high;
        const float4 sums4 = sums.lo + sums.hi;
        return accumulator + sums4.x + sums4.y + sums4.z + sums4.w;
    }
    const uint unit_exponent = max(exponent, 26u) - 25;
    const float scale = as_float((254 - unit_exponent) << 23);
    const int8 sums = convert_int8(low * scale) + convert_int8(high * scale);
    const int4 sums4 = sums.lo + sums.hi;
    const int sum = (int)(accumulator * scale) + sums4.x + sums4.y + sums4.z + sums4.w;
    const uint dropped_bit_count = 8 - min(clz(abs(sum)), 8u);
    const float magnitude = (float)(abs(sum) >> dropped_bit_count << dropped_bit_count) * as_float(unit_exponent << 23);
    return sum < 0 ? -magnitude : magnitude;
}
