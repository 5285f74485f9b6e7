/* Generates the OpenCL C of a scratch stage. */
#ifndef CLMLP_KERNELS_SCRATCH_SOURCE_H
#define CLMLP_KERNELS_SCRATCH_SOURCE_H

#include "kernels/common/source.h"
#include "kernels/scratch/config.h"

typedef struct clmlp_scratch_writer clmlp_scratch_writer;

struct clmlp_scratch_writer {
    clmlp_string_builder *source;
    const clmlp_model *model;
    const clmlp_stage *stage;
    /* The family's file of cl/. It precedes rows_in_lanes.cl, or follows columns_in_lanes.cl. */
    const char *family_source;
    /* Writes a step that computes a matrix product. Returns how many steps it wrote, since it may
     * include those that follow. NULL selects clmlp_write_dense_step with no extra arguments. */
    size_t (*write_dense)(const clmlp_scratch_writer *w, const clmlp_kernel_step *step);
    size_t
        base_op_index; /* epilogues are numbered from it, so that equal stages have equal source */
    bool family_defines_epilogue; /* family_source has apply_epilogue() */
};

/* Appends the whole program. base_op_index need not be set. */
void clmlp_write_scratch_kernel(clmlp_scratch_writer w);

/* Opens the kernel and its loop over tasks. The caller closes both. */
void clmlp_write_scratch_kernel_header(const clmlp_scratch_writer *w);

/* Appends the definitions and functions of the stage. */
void clmlp_write_scratch_library(const clmlp_scratch_writer *w);

/* Appends a call of compute_dense(), which ends in extra_arguments. A streamed step calls it in a
 * loop. */
void clmlp_write_dense_step(const clmlp_scratch_writer *w, const clmlp_kernel_step *step,
                            const char *extra_arguments);

/* These describe a step's operands, for the families that write calls of their own. */
size_t clmlp_get_scratch_offset(const clmlp_scratch_writer *w, size_t value_index);

typedef struct clmlp_address_and_strides {
    char address[160]; /* of the tile's first row, at `column` */
    char strides[64];  /* the row stride, then the column stride */
} clmlp_address_and_strides;

clmlp_address_and_strides clmlp_format_address_and_strides(const clmlp_scratch_writer *w,
                                                           size_t binding_index,
                                                           const char *column);

#endif
