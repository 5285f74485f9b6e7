/* Interposes OpenCL and CLBlast functions to count calls and inject faults. The library looks
 * for them in the program first, so it finds the tests' definitions, which forward to the real
 * functions. */
#ifndef TESTS_SPY_H
#define TESTS_SPY_H

#include <dlfcn.h>
#include <stdatomic.h>

#define GET_REAL_FUNCTION(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

typedef enum fault_kind {
    FAULT_NONE,
    FAULT_INCORRECT_GEMM,
    FAULT_FAILED_GEMM,
    FAULT_BLOCKING_GEMM,
    FAULT_LOW_WORK_GROUP_LIMIT,
    FAULT_UNREPORTED_WORK_GROUP_LIMIT, /* the same limit, which only a launch reveals */
    FAULT_INVALID_SOURCE,
    FAULT_INVALID_FIRST_SOURCE,
    FAULT_INVALID_MATRIX_UNIT_SOURCE,
    FAULT_INCORRECT_MATRIX_UNIT_SOURCE, /* the lanes load the wrong weights */
    FAULT_SMALL_LOCAL_MEMORY,           /* a larger matrix kernel does not build */
    FAULT_INCORRECT_GRADIENT_SOURCE,    /* a weight gradient's operand has the wrong rows */
    FAULT_SLOW_LAUNCH,
    FAULT_NO_PLATFORM,
    FAULT_NO_DEVICE,
    FAULT_UNKNOWN_DRIVER,
    FAULT_EMBEDDED_PROFILE,
    FAULT_EMBEDDED_PROFILE_WITH_INT64
} fault_kind;

enum { SMALL_LOCAL_MEMORY_BYTES = 16 << 10 };

extern fault_kind injected_fault;

/* The counts include calls made by CLBlast. */
extern struct call_counts {
    atomic_size_t source_program_count;
    atomic_size_t binary_program_count;
    atomic_size_t launch_count;
    atomic_size_t buffer_count;                 /* excludes CL_MEM_USE_HOST_PTR buffers */
    atomic_size_t max_gradient_work_item_count; /* in one launch of clmlp_compute_weight_gradient */
} call_counts;

#endif
