/* Injects a failure into one of the library's allocations or OpenCL calls, and counts leaked
 * resources. The linker's --wrap option redirects those calls to the wrappers. */
#ifndef TESTS_INJECT_H
#define TESTS_INJECT_H

#include <stdbool.h>
#include <stddef.h>

extern struct injection {
    bool is_enabled;
    size_t calls_until_failure;       /* successful calls before the injected failure */
    const char *failed_function_name; /* name of the function that failed, or NULL */
    size_t live_allocation_count;     /* allocated while is_enabled, and not yet freed */
    long live_reference_count;        /* OpenCL object references not yet released */
    bool has_pending_commands;        /* a queued command may still access host memory */
} injection;

/* Counts one call to function_name, and returns true if that call must fail. */
static inline bool should_inject_failure(const char *function_name)
{
    if (!injection.is_enabled || injection.calls_until_failure--)
        return false;
    injection.failed_function_name = function_name;
    return true;
}

#endif
