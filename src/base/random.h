#ifndef CLMLP_BASE_RANDOM_H
#define CLMLP_BASE_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* Derives the seed of a random stream. Adjacent seeds and streams are uncorrelated. */
static inline uint64_t clmlp_derive_seed(uint64_t seed, uint64_t stream_index)
{
    for (int round = 0; round < 4; round++) {
        seed = (seed + (round == 2 ? stream_index : 1)) * 0xbf58476d1ce4e5b9U;
        seed ^= seed >> 31;
    }
    return seed;
}

/* The value of a RANDOM operation: an odd multiple of 2^-24 between 0 and 1. row_seed is derived
 * from the seed and the row's index. cl/scratch/elements.cl has the same function. */
static inline double clmlp_compute_random_value(uint64_t row_seed, uint64_t counter)
{
    return (double)(int32_t)(clmlp_derive_seed(row_seed, counter) >> 40 | 1) * 0x1p-24;
}

/* Advances the generator's *state, and returns a uniform value in [-1, 1) that is exact in float32.
 */
static inline double clmlp_draw_signed_uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (double)(*state >> 40) * 0x1p-23 - 1;
}

/* Returns an integer in [0, limit), from 24 random bits. */
static inline size_t clmlp_draw_integer_below(uint64_t *state, size_t limit)
{
    return (size_t)((clmlp_draw_signed_uniform(state) + 1) / 2 * (double)limit);
}

#endif
