/* Assigns each value a slot of scratch memory, and reuses the slots of dead values. */
#ifndef CLMLP_BASE_SLOTS_H
#define CLMLP_BASE_SLOTS_H

#include "base/memory.h"

/* Starts zeroed. Slots have sizes of powers of two, with a list of the free ones for each. */
typedef struct clmlp_slot_allocator {
    size_t total_size;
    struct clmlp_free_slots {
        size_t *offsets;
        size_t count;
    } free_slots[32];
} clmlp_slot_allocator;

/* Returns the slot's offset. */
size_t clmlp_allocate_slot(clmlp_slot_allocator *allocator, size_t size);
/* Returns false when out of memory. */
bool clmlp_free_slot(clmlp_slot_allocator *allocator, size_t offset, size_t size);
void clmlp_slot_allocator_destroy(clmlp_slot_allocator *allocator);

#endif
