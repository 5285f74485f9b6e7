/* Chooses between rows and columns in the vector lanes. Columns suit few rows, and let a row skip
 * the inputs that a ReLU has made 0. */
#ifndef CLMLP_KERNELS_SIMD_COLUMNS_SELECTION_H
#define CLMLP_KERNELS_SIMD_COLUMNS_SELECTION_H

#include "plan/family.h"

typedef struct clmlp_sparsity_analysis {
    bool prefers_columns_in_lanes; /* for many rows too */
    bool is_sparse[]; /* for each operation: whether it is a layer that can skip zeros */
} clmlp_sparsity_analysis;

/* sparse_cost_percent is a sparse layer's cost relative to one with rows in lanes. The caller frees
 * the result, which is NULL when out of memory. */
clmlp_sparsity_analysis *clmlp_analyze_sparsity(const clmlp_model *model,
                                                const clmlp_profile *profile,
                                                size_t sparse_cost_percent);

/* Returns default_row_limit, raised where this model loses little by having columns in lanes. */
size_t clmlp_choose_simd_columns_row_limit(const clmlp_model *model, const clmlp_profile *profile,
                                           size_t sparse_cost_percent,
                                           size_t large_layer_threshold_bytes,
                                           size_t default_row_limit);

#endif
