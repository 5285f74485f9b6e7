/* Checks, before a run on host arrays, the indices that a model takes from its inputs. A kernel
 * could only make such a row NaN. */
#ifndef CLMLP_RUNTIME_INDEX_CHECK_H
#define CLMLP_RUNTIME_INDEX_CHECK_H

#include "backend/host/executor.h"

typedef struct clmlp_index_check clmlp_index_check;

/* *out is NULL if no index needs checking. `model` is prepared, and must outlive the check. */
clmlp_status clmlp_index_check_create(const clmlp_model *model,
                                      const clmlp_host_kernel_table *kernels,
                                      clmlp_index_check **out, clmlp_error *err);

/* A NaN is a missing value, and passes. A message counts the rows from first_row. This makes no
 * allocation. */
clmlp_status clmlp_index_check_run(clmlp_index_check *check, const clmlp_host_array *inputs,
                                   size_t first_row, size_t row_count,
                                   clmlp_random_state random_state, clmlp_error *err);

/* Accepts NULL. */
void clmlp_index_check_destroy(clmlp_index_check *check);

#endif
