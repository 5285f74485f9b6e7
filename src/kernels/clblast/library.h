/* Every call into CLBlast. */
#ifndef CLMLP_KERNELS_CLBLAST_LIBRARY_H
#define CLMLP_KERNELS_CLBLAST_LIBRARY_H

#include "backend/backend.h"

/* y[row_count][output_width] = x[row_count][input_width] * weights[input_width][weight_pitch]. */
typedef struct clmlp_gemm {
    clmlp_device *device;
    clmlp_queue *queue;
    clmlp_type precision;
    size_t input_width;
    size_t output_width;
    clmlp_memory_object *weights;
    size_t weight_pitch;
    clmlp_memory_object *y;
    bool *is_clblast_compiled; /* starts false, and is shared by GEMMs of one queue and precision */
} clmlp_gemm;

/* How CLBlast computes a GEMM of one size. */
typedef struct clmlp_gemm_method {
    bool uses_indirect_kernel; /* it uses the kernel for large sizes, on copies of the matrices if
                                * necessary
                                */
    size_t scratch_bytes;
} clmlp_gemm_method;

/* Must have succeeded before the functions that take a clmlp_gemm. */
clmlp_status clmlp_load_clblast(clmlp_error *err);

/* Whether the environment gives CLBlast's compiler extra options. */
bool clmlp_clblast_has_build_options(void);

/* Fails if the GEMM could access memory out of bounds. The application may change CLBlast's tuning
 * at any time, so call this before each clmlp_clblast_enqueue_gemm. */
clmlp_status clmlp_clblast_query_method(const clmlp_gemm *gemm, size_t row_count,
                                        clmlp_gemm_method *method, clmlp_error *err);
clmlp_status clmlp_clblast_enqueue_gemm(const clmlp_gemm *gemm, clmlp_memory_object *x,
                                        clmlp_memory_object *scratch, size_t row_count,
                                        clmlp_error *err);

#endif
