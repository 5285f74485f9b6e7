#ifndef CLMLP_BACKEND_HOST_INSTRUCTION_SETS_H
#define CLMLP_BACKEND_HOST_INSTRUCTION_SETS_H

#include "backend/host/kernels.h"
#include "base/error.h"

typedef struct clmlp_instruction_set {
    const char *name;
    const clmlp_host_kernel_table *float32_kernels;
    const clmlp_host_kernel_table *float64_kernels;
} clmlp_instruction_set;

/* Returns the sets that this processor supports, from the slowest, or NULL past the last. */
const clmlp_instruction_set *clmlp_get_instruction_set(size_t index);

/* Chooses the one that CLMLP_HOST_ISA names, or else the fastest. */
clmlp_status clmlp_choose_instruction_set(const clmlp_instruction_set **out, clmlp_error *err);

#endif
