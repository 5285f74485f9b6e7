#include "inject.h"

#include <errno.h>
#include <stdlib.h>

struct injection injection;

enum { MAX_ALLOCATION_COUNT = 1 << 16 };
static void *live_allocations[MAX_ALLOCATION_COUNT];

static void *track_allocation(void *allocation)
{
    if (injection.live_allocation_count == MAX_ALLOCATION_COUNT)
        abort();
    if (allocation && injection.is_enabled)
        live_allocations[injection.live_allocation_count++] = allocation;
    return allocation;
}

static bool untrack_allocation(void *allocation)
{
    for (size_t i = injection.live_allocation_count; i-- > 0;) {
        if (live_allocations[i] == allocation) {
            live_allocations[i] = live_allocations[--injection.live_allocation_count];
            return true;
        }
    }
    return false;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAP_ALLOCATOR(name, parameters, call)                                                     \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters                                                                 \
    {                                                                                              \
        if (!should_inject_failure(#name))                                                         \
            return track_allocation(call);                                                         \
        errno = ENOMEM;                                                                            \
        return NULL;                                                                               \
    }

WRAP_ALLOCATOR(malloc, (size_t size), __real_malloc(size))
WRAP_ALLOCATOR(calloc, (size_t count, size_t size), __real_calloc(count, size))
WRAP_ALLOCATOR(realloc, (void *allocation, size_t size),
               (untrack_allocation(allocation), __real_realloc(allocation, size)))
WRAP_ALLOCATOR(strdup, (const char *text), __real_strdup(text))
WRAP_ALLOCATOR(realpath, (const char *path, char *resolved_path),
               __real_realpath(path, resolved_path))

void __real_free(void *allocation);
void __wrap_free(void *allocation);
void __wrap_free(void *allocation)
{
    untrack_allocation(allocation);
    __real_free(allocation);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
