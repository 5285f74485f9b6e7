/* A model as a list of kernel calls, with its packed weights. It is immutable, so clones share it.
 */
#ifndef CLMLP_BACKEND_HOST_PROGRAM_H
#define CLMLP_BACKEND_HOST_PROGRAM_H

#include "backend/host/cost.h"

/* Sizes are in vectors, as in kernels.h. */
typedef struct clmlp_host_program {
    atomic_size_t reference_count;
    clmlp_host_cost cost;
    size_t vector_bytes;
    clmlp_host_step *steps;
    size_t step_count;
    clmlp_host_operand *port_operands; /* each input, then each output */
    size_t zero_copy_port_index;       /* the input that is not copied to its slot, or SIZE_MAX */
    void *constants;
    size_t scratch_vectors_per_row; /* for each row */
    size_t max_rows_per_tile;
    size_t min_partition_bytes; /* of weights times rows, for a thread's partition of a layer */
    clmlp_memory_pool pool;
} clmlp_host_program;

/* `model` has been through clmlp_pass_lower_for_execution, and need not outlive the program. */
clmlp_status clmlp_host_program_create(const clmlp_model *model,
                                       const clmlp_host_kernel_table *kernels,
                                       clmlp_host_program **out, clmlp_error *err);

/* Both accept NULL. */
clmlp_host_program *clmlp_host_program_retain(clmlp_host_program *program);
void clmlp_host_program_release(clmlp_host_program *program);

/* Returns zeroed memory with the alignment of any vector, which `pool` owns, or NULL. */
void *clmlp_allocate_aligned_vectors(clmlp_memory_pool *pool, size_t count, size_t vector_bytes);

#endif
