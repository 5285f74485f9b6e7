#ifndef CLMLP_KERNELS_SIMD_COLUMNS_SOURCE_H
#define CLMLP_KERNELS_SIMD_COLUMNS_SOURCE_H

#include "plan/family.h"

/* A block of weights fills half of the L1 cache. In a sparse layer, each of its inputs has a bit in
 * one word. */
enum { WEIGHT_BLOCK_BYTES = 16384, NONZERO_MASK_BITS = 64 };

void clmlp_generate_simd_columns_source(const clmlp_model *model, const clmlp_stage *stage,
                                        clmlp_string_builder *source);

#endif
