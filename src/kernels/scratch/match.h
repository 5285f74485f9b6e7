/* Finds the longest scratch stage for a family's options. Each function replaces the stage's
 * previous match, leaves end_op at 0 if not even the first operation fits, and returns false when
 * out of memory. */
#ifndef CLMLP_KERNELS_SCRATCH_MATCH_H
#define CLMLP_KERNELS_SCRATCH_MATCH_H

#include "kernels/scratch/config.h"

/* The tuning table of scratch_bytes. */
#define SCRATCH_BYTES_DEFAULTS                                                                     \
    {                                                                                              \
        {"cpu", 256 * CLMLP_KIB}, {"nvidia", 47 * CLMLP_KIB}, {"generic", 16 * CLMLP_KIB},         \
        {                                                                                          \
            NULL, 40 * CLMLP_KIB                                                                   \
        }                                                                                          \
    }

/* Matches any operations on whole rows, including layers of up to max_fused_layer_bytes. With
 * allows_global_scratch, rows that do not fit scratch_bytes go through global memory. */
bool clmlp_match_fused_stage(const clmlp_stage_request *request,
                             const clmlp_scratch_options *options, bool allows_global_scratch,
                             clmlp_stage *stage);

/* Matches a dense layer and its pointwise operations, in slices of about slice_width outputs or at
 * least min_panel_count panels. */
bool clmlp_match_sliced_stage(const clmlp_stage_request *request,
                              const clmlp_scratch_options *options, size_t output_slice_width,
                              size_t min_panel_count, clmlp_stage *stage);

/* Completes a family's options for that layout. */
void clmlp_configure_rows_in_lanes(const clmlp_stage_request *request, clmlp_tile_shape shape,
                                   clmlp_scratch_options *options);

/* For columns in lanes, which can compute any operation. */
bool clmlp_match_columns_in_lanes_stage(const clmlp_stage_request *request,
                                        const clmlp_scratch_options *options,
                                        const clmlp_scratch_options *sliced_options,
                                        size_t output_slice_width, clmlp_stage *stage);

/* Returns a relative cost for computing output_width outputs, parallel_panel_count panels at a
 * time. tile_width is a multiple of `granularity`. */
size_t clmlp_estimate_tile_cost(size_t output_width, size_t tile_width, size_t granularity,
                                size_t parallel_panel_count);

/* Returns the tile width with the lowest such cost. */
size_t clmlp_choose_tile_width(size_t output_width, size_t granularity, size_t max_tile_width,
                               size_t parallel_panel_count);

#endif
