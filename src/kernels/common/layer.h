/* Helpers for a stage that is one dense layer, at the request's first_op, and its epilogue. */
#ifndef CLMLP_KERNELS_COMMON_LAYER_H
#define CLMLP_KERNELS_COMMON_LAYER_H

#include "plan/family.h"

/* Returns the end of the pointwise operations that follow the layer and have its width. */
size_t clmlp_find_epilogue_end_op(const clmlp_stage_request *request);

/* Returns how many columns one buffer holds, as a multiple of `granularity`. It may be 0. */
size_t clmlp_get_max_columns_per_buffer(const clmlp_stage_request *request, size_t granularity);

/* Returns the model's precision, or the 8- or 16-bit type of the layer's weights. With few rows,
 * reading the weights is all of the time. */
clmlp_type clmlp_get_stored_weight_type(const clmlp_stage_request *request);

/* Interleaved parts of a sum cancel differently from the whole. With fewer of them, their rounding
 * errors are too often more than twice those of the sum in order. */
enum { MIN_INTERLEAVED_SPLIT_K = 8 };

#endif
