#ifndef CLMLP_KERNELS_MATRIX_MATCH_H
#define CLMLP_KERNELS_MATRIX_MATCH_H

#include "kernels/matrix/config.h"
#include "plan/cost.h"

/* What a work-group needs for one layer. */
typedef struct clmlp_layer_cost {
    clmlp_work_group_cost work_group; /* register_count includes the layer's input and output */
    size_t local_bytes;
    size_t block_matmul_count;
} clmlp_layer_cost;

typedef clmlp_layer_cost clmlp_layer_estimator(const clmlp_stage_request *request,
                                               const clmlp_matrix_config *config,
                                               size_t dense_op_index);

bool clmlp_supports_matrix_units(const clmlp_profile *profile);

/* Fills the fields before warp_count. */
clmlp_matrix_config clmlp_make_matrix_config(const clmlp_profile *profile);

/* Returns what is left beside the emulation's buffer. */
size_t clmlp_get_local_memory_limit(const clmlp_profile *profile,
                                    const clmlp_matrix_config *config);

/* Returns false if the request rules the matrix units out. Otherwise fills the fields before
 * warp_count, and the stage's priority. */
bool clmlp_init_matrix_config(const clmlp_stage_request *request, clmlp_matrix_config *config,
                              clmlp_stage *stage);

/* Matches as many operations as fit the registers and local memory with this configuration, and
 * keeps the result in *best if it is better. Returns false when out of memory. */
bool clmlp_try_matrix_config(const clmlp_stage_request *request, clmlp_matrix_config config,
                             size_t max_layer_count, clmlp_layer_estimator *estimate_layer_cost,
                             clmlp_stage *best);

/* Returns the cycles that the matrix unit takes for that many products of two blocks. */
double clmlp_estimate_block_matmul_cycles(const clmlp_stage_request *request,
                                          const clmlp_matrix_config *config,
                                          size_t block_matmul_count);

/* Returns the cycles of that many instructions for each element of block_count blocks. */
double clmlp_estimate_elementwise_cycles(const clmlp_stage_request *request,
                                         const clmlp_matrix_config *config, size_t block_count,
                                         double instruction_count);

/* The instructions for an element of a layer's input, and of its output. */
static inline double clmlp_estimate_instructions_per_input(const clmlp_matrix_config *c)
{
    return c->arithmetic == ARITHMETIC_SPLIT_FLOAT16      ? 7
           : clmlp_arithmetic_uses_scaling(c->arithmetic) ? 3
                                                          : 1;
}

static inline double clmlp_estimate_instructions_per_output(const clmlp_matrix_config *c)
{
    return clmlp_arithmetic_uses_scaling(c->arithmetic) ? 2.5 : 1;
}

#endif
