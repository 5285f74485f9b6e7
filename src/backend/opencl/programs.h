/* A device's programs, from memory, the disk cache or the compiler. */
#ifndef CLMLP_BACKEND_OPENCL_PROGRAMS_H
#define CLMLP_BACKEND_OPENCL_PROGRAMS_H

#include "backend/device.h"
#include "backend/opencl/properties.h"

enum { PROGRAM_STORE_CAPACITY = 128 };

typedef struct clmlp_program_store {
    const clmlp_device *device;
    const clmlp_device_properties *properties;
    cl_context context;
    /* A ring buffer, guarded by the global mutex. */
    struct {
        char *source;
        cl_program program;
        bool is_unsaved;
    } entries[PROGRAM_STORE_CAPACITY];
    size_t insertion_count;
} clmlp_program_store;

/* Unless *program is NULL, release it even after a failure. The other parameters are as in
 * clmlp_kernel_create. */
clmlp_status clmlp_acquire_program(clmlp_program_store *store, const char *source,
                                   bool is_for_training, cl_program *program,
                                   bool *is_source_rejected, clmlp_error *err);

/* Writes those that are not yet in the disk cache. */
void clmlp_save_programs(clmlp_program_store *store);

void clmlp_release_programs(clmlp_program_store *store);

#endif
