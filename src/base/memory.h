/* Size arithmetic, dynamic arrays, sorting and memory pools. */
#ifndef CLMLP_BASE_MEMORY_H
#define CLMLP_BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CLMLP_ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t clmlp_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t clmlp_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t clmlp_divide_up(size_t a, size_t b)
{
    return a / b + (a % b != 0);
}

static inline size_t clmlp_round_up(size_t a, size_t multiple)
{
    return clmlp_divide_up(a, multiple) * multiple;
}

/* `value` is at least 1. */
static inline size_t clmlp_ceil_log2(size_t value)
{
    size_t exponent = 0;
    for (value--; value; value /= 2)
        exponent++;
    return exponent;
}

/* Saturates at SIZE_MAX, which no limit or allocation accepts. */
static inline size_t clmlp_multiply_saturating(size_t a, size_t b)
{
    return b && a > SIZE_MAX / b ? SIZE_MAX : a * b;
}

/* Allocates `count` zeroed items; `count` may be 0. Returns NULL when out of memory. */
void *clmlp_allocate_zeroed(size_t count, size_t item_size);

/* Appends a zeroed item to a heap array that only this function has resized. `array` is the address
 * of the array's pointer. Returns the item, or NULL with the array unchanged. */
void *clmlp_array_append_zeroed(void *array, size_t *count, size_t item_size);
#define CLMLP_APPEND_ZEROED(array, count)                                                          \
    clmlp_array_append_zeroed(&(array), &(count), sizeof *(array))

void clmlp_sort_doubles(double *values, size_t count);

typedef struct clmlp_memory_pool {
    void **blocks;
    size_t count;
} clmlp_memory_pool;

/* These return NULL when out of memory, in which case clmlp_memory_pool_adopt frees `block`. */
void *clmlp_memory_pool_adopt(clmlp_memory_pool *pool, void *block);
void *clmlp_memory_pool_allocate(clmlp_memory_pool *pool, size_t count, size_t item_size);
char *clmlp_memory_pool_copy_string(clmlp_memory_pool *pool, const char *text);
void clmlp_memory_pool_free(clmlp_memory_pool *pool);

#endif
