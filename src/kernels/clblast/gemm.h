/* The prologue of the clblast family. Each size of GEMM is verified before it is trusted. */
#ifndef CLMLP_KERNELS_CLBLAST_GEMM_H
#define CLMLP_KERNELS_CLBLAST_GEMM_H

#include "kernels/common/launch.h"

clmlp_status clmlp_enqueue_checked_gemm(const clmlp_stage_launch *launch, size_t row_count,
                                        clmlp_error *err);
clmlp_status clmlp_prepare_checked_gemm(const clmlp_stage_launch *launch, size_t min_row_count,
                                        size_t max_row_count, clmlp_error *err);
void clmlp_destroy_gemm_state(void *state);

#endif
