/* Products of int8 weights and quantised inputs. Each element of an operand holds the bits of four inputs.
 *
 * Defines  DOT_INSTRUCTION, and INPUT_INT8_OFFSET, which is subtracted from the inputs to make them int8.
 *          Follows common.cl.
 */

/* DOT_INSTRUCTION is the clmlp_matrix_unit_kind, since every GPU with such a unit has the instruction. */
INLINE int add_dot_product(int sum, int x, int weights)
{
#if DOT_INSTRUCTION == 1
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(weights));
    return sum;
#elif DOT_INSTRUCTION == 2
    return __builtin_amdgcn_sudot4(true, x, true, weights, sum, false);
#elif DOT_INSTRUCTION == 3
    return __builtin_amdgcn_sdot4(x, weights, sum, false);
#else
    /* Intel's compiler turns this form into one instruction. */
    const char4 a = as_char4(x), b = as_char4(weights);
    return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
#endif
}

INLINE int4 add_dot_products(int4 sums, real x, vec weights)
{
    const int4 w = as_int4(weights);
    return (int4)(add_dot_product(sums.x, as_int(x), w.x), add_dot_product(sums.y, as_int(x), w.y),
                  add_dot_product(sums.z, as_int(x), w.z), add_dot_product(sums.w, as_int(x), w.w));
}

/* Sets bit `nan_bit_index` of *nan_mask if one of the four inputs is NaN. */
INLINE real load_input_group(__global const real *x, size_t stride, uint *nan_mask, uint nan_bit_index)
{
    const vec inputs = (vec)(x[0], x[stride], x[2 * stride], x[3 * stride]) - (real)INPUT_INT8_OFFSET;
    *nan_mask |= (uint)any(inputs != inputs) << nan_bit_index;
    return as_float(convert_char4(convert_int4_sat(inputs)));
}
