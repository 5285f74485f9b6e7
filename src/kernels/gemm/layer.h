/* How a work-group divides one layer, and what that costs. cl/gemm/dense.cl explains the terms. */
#ifndef CLMLP_KERNELS_GEMM_LAYER_H
#define CLMLP_KERNELS_GEMM_LAYER_H

#include "kernels/matrix/match.h"

typedef struct clmlp_layer_tiling {
    clmlp_warp_layout input_layout; /* zeros if it is streamed from a buffer */
    clmlp_warp_layout output_layout;
    size_t split_k;
    size_t blocks_per_chunk;
    size_t chunk_count; /* in one input partition */
    size_t prefetch_depth;
    size_t register_count;
} clmlp_layer_tiling;

clmlp_layer_tiling clmlp_choose_layer_tiling(const clmlp_model *model, const clmlp_matrix_config *c,
                                             size_t first_op, size_t dense_op_index);

clmlp_layer_estimator clmlp_estimate_gemm_layer_cost;

#endif
