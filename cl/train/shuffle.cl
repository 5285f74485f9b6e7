/* The order of a fit's rows, which each position computes on its own. This is also C, for examples that
 * stay in host memory.
 *
 * Defines  ulong and INLINE.
 */

/* A Feistel network permutes a range of 4^n, and is repeated until its result is below `count`. */
INLINE ulong permute_index(ulong index, ulong count, ulong seed)
{
    int half_bit_count = 2;
    while ((count - 1) >> half_bit_count >> half_bit_count)
        half_bit_count++;
    do {
        ulong high = index >> half_bit_count, low = index ^ high << half_bit_count;
        for (ulong round = 0; round < 6; round++) {
            ulong hash = (seed + (low << 3 | round)) * 0x9e3779b97f4a7c15UL;
            hash = (hash ^ hash >> 32) * 0xbf58476d1ce4e5b9UL;
            const ulong next_low = high ^ hash >> (64 - half_bit_count);
            high = low;
            low = next_low;
        }
        index = high << half_bit_count | low;
    } while (index >= count);
    return index;
}

/* The first training_row_count positions train, and the others are held out for every epoch_seed. */
INLINE ulong get_shuffled_row(ulong position, ulong row_count, ulong training_row_count, ulong validation_split_seed, ulong epoch_seed)
{
    if (position < training_row_count)
        position = permute_index(position, training_row_count, epoch_seed);
    return training_row_count < row_count ? permute_index(position, row_count, validation_split_seed) : position;
}
