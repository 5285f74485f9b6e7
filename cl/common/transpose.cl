/* Transposes a block of vectors in registers.
 *
 * Defines  Follows common.cl.
 */

/* Interleaving an array's halves log2(LANES) times converts [LANES][count] to [count][LANES], for
 * any count. Separating its even and odd elements as many times is the inverse. */
#define GET_HALF_VECTOR(block, index) ((index) % 2 ? (block)[(index) / 2].hi : (block)[(index) / 2].lo)
#define DEINTERLEAVE(block, count, index)                                                          \
    ((index) < (count) ? (block)[index].even : (block)[(index) - (count)].odd)

INLINE void transpose_block(vec *block, const uint count, const bool is_rows_to_columns)
{
#pragma unroll
    for (uint pass = 1; pass < LANES; pass *= 2) {
        vec next[LANES];
        FOR_EACH_UNROLLED_BOUNDED(j, count, LANES) {
            if (is_rows_to_columns) {
                next[j] = block[j];
                next[j].even = GET_HALF_VECTOR(block, j);
                next[j].odd = GET_HALF_VECTOR(block, j + count);
#if LANES == 16 && defined(__clang__)
            } else if (count == LANES) {
                /* From two halves, LLVM makes twice as many instructions. */
                const vec a = block[2 * j % LANES], b = block[2 * j % LANES + 1];
                next[j] = j < LANES / 2 ? __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30)
                                        : __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
#endif
            } else {
                next[j] = (vec)(DEINTERLEAVE(block, count, 2 * j), DEINTERLEAVE(block, count, 2 * j + 1));
            }
        }
        FOR_EACH_UNROLLED_BOUNDED(j, count, LANES) block[j] = next[j];
    }
}
