#include "base/slots.h"

#include <stdlib.h>

size_t clmlp_allocate_slot(clmlp_slot_allocator *allocator, size_t size)
{
    size_t size_class = clmlp_ceil_log2(size);
    struct clmlp_free_slots *list = &allocator->free_slots[size_class];
    if (list->count)
        return list->offsets[--list->count];
    size_t offset = allocator->total_size;
    allocator->total_size += (size_t)1 << size_class;
    return offset;
}

bool clmlp_free_slot(clmlp_slot_allocator *allocator, size_t offset, size_t size)
{
    struct clmlp_free_slots *list = &allocator->free_slots[clmlp_ceil_log2(size)];
    size_t *entry = CLMLP_APPEND_ZEROED(list->offsets, list->count);
    if (entry)
        *entry = offset;
    return entry != NULL;
}

void clmlp_slot_allocator_destroy(clmlp_slot_allocator *allocator)
{
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(allocator->free_slots); i++)
        free(allocator->free_slots[i].offsets);
}
