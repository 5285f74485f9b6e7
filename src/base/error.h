#ifndef CLMLP_BASE_ERROR_H
#define CLMLP_BASE_ERROR_H

#include "base/compiler.h"

#include <clmlp/clmlp.h>

/* Evaluates `call` and returns its status from the calling function unless it is CLMLP_OK. */
#define CLMLP_TRY(call)                                                                            \
    do {                                                                                           \
        clmlp_status try_status = (call);                                                          \
        if (try_status != CLMLP_OK)                                                                \
            return try_status;                                                                     \
    } while (0)

/* Fills `err`, which may be NULL, and evaluates to `status`. It is a macro so that static analysers
 * can see the result. */
#define CLMLP_FAIL(err, status, ...) (clmlp_error_set(err, status, __VA_ARGS__), (status))

#define CLMLP_NO_MEMORY(err, description)                                                          \
    CLMLP_FAIL(err, CLMLP_ERROR_MEMORY, "out of memory for %s", description)

/* Returns CLMLP_ERROR_ARGUMENT from the calling function, naming it and `pointer`, if that is NULL.
 */
#define CLMLP_REQUIRE_NON_NULL(pointer, err)                                                       \
    do {                                                                                           \
        if (!(pointer))                                                                            \
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "%s: %s is NULL", __func__, #pointer);    \
    } while (0)

CLMLP_PRINTF(3)
void clmlp_error_set(clmlp_error *err, clmlp_status status, const char *format, ...);

/* Appends multi-line text, such as a driver's build log, below the one-line message. */
void clmlp_error_append_lines(clmlp_error *err, const char *lines);

/* Prepends "<context>: " to the message. */
CLMLP_PRINTF(2) void clmlp_error_add_prefix(clmlp_error *err, const char *format, ...);

/* Returns `status`, after copying `cause` to *err if that is a failure. */
static inline clmlp_status clmlp_forward_error(clmlp_status status, const clmlp_error *cause,
                                               clmlp_error *err)
{
    if (status != CLMLP_OK && err)
        *err = *cause;
    return status;
}

/* Copies `caller_options`, which may have been compiled against an older or a newer header. A
 * struct_size of 0 covers the fields through `last_field`, which must remain the last field of the
 * struct's first release. */
#define CLMLP_COPY_VERSIONED_OPTIONS(options, last_field, caller_options, err)                     \
    clmlp_read_options(options, sizeof *(options),                                                 \
                       (size_t)((char *)(&(options)->last_field + 1) - (char *)(options)),         \
                       caller_options, err)

clmlp_status clmlp_read_options(void *options, size_t size, size_t first_version_size,
                                const void *caller_options, clmlp_error *err);

#endif
