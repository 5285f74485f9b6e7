#include "base/memory.h"

#include "base/os.h"

#include <stdlib.h>
#include <string.h>

void *clmlp_allocate_zeroed(size_t count, size_t item_size)
{
    void *memory = calloc(count ? count : 1, item_size);
    clmlp_prefer_huge_pages(memory, count * item_size);
    return memory;
}

void *clmlp_array_append_zeroed(void *array, size_t *count, size_t item_size)
{
    char *items;
    memcpy(&items, array, sizeof items);
    /* The capacity is the next power of two, so it need not be stored. */
    if ((*count & (*count - 1)) == 0) {
        items = realloc(items, clmlp_multiply_saturating(*count ? 2 * *count : 1, item_size));
        if (!items)
            return NULL;
        memcpy(array, &items, sizeof items);
    }
    return memset(items + (*count)++ * item_size, 0, item_size);
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void clmlp_sort_doubles(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
}

void *clmlp_memory_pool_adopt(clmlp_memory_pool *pool, void *block)
{
    void **entry = block ? CLMLP_APPEND_ZEROED(pool->blocks, pool->count) : NULL;
    if (!entry) {
        free(block);
        return NULL;
    }
    *entry = block;
    return block;
}

void *clmlp_memory_pool_allocate(clmlp_memory_pool *pool, size_t count, size_t item_size)
{
    return clmlp_memory_pool_adopt(pool, clmlp_allocate_zeroed(count, item_size));
}

char *clmlp_memory_pool_copy_string(clmlp_memory_pool *pool, const char *text)
{
    return clmlp_memory_pool_adopt(pool, strdup(text));
}

void clmlp_memory_pool_free(clmlp_memory_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        free(pool->blocks[i]);
    free(pool->blocks);
    *pool = (clmlp_memory_pool){0};
}
