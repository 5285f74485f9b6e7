#ifndef CLMLP_KERNELS_FMA_GEMM_SOURCE_H
#define CLMLP_KERNELS_FMA_GEMM_SOURCE_H

#include "plan/family.h"

/* A stage's configuration. cl/fma_gemm/fma_gemm.cl explains the terms. */
typedef struct clmlp_fma_tile {
    size_t lane_count;
    size_t register_tile_vector_count;
    size_t row_work_item_count;
    size_t column_work_item_count;
    size_t split_k;
    size_t block_k;
    size_t unroll_count;
    size_t input_width; /* in groups of four inputs, if it uses integer dot products */
    bool uses_integer_dot;
    clmlp_matrix_unit_kind dot_instruction; /* MATRIX_UNIT_NONE selects portable code */
} clmlp_fma_tile;

void clmlp_generate_fma_gemm_source(const clmlp_model *model, const clmlp_stage *stage,
                                    clmlp_string_builder *source);

#endif
