/* The configuration of a stage that keeps a tile's values in scratch memory. Its kernel is a list
 * of steps, each of which reads and writes that memory. Several families share this form. */
#ifndef CLMLP_KERNELS_SCRATCH_CONFIG_H
#define CLMLP_KERNELS_SCRATCH_CONFIG_H

#include "plan/family.h"

enum {
    /* The most work-items that share one sum, with columns in lanes. */
    MAX_SPLIT_K = 32,
    /* Each step computes at least one operation or transfers one binding. A stage is scheduled
     * with up to one operation's bindings too many before it is rejected. */
    MAX_STEPS = STAGE_MAX_OPS + STAGE_MAX_BINDINGS + CLMLP_MAX_OPERANDS
};

/* The scratch offset of a value that stays in registers. */
#define NO_SCRATCH_OFFSET UINT32_MAX
/* Stands for the block of a streamed layer's input that is in scratch. */
#define STREAMED_INPUT_VALUE_INDEX UINT32_MAX

typedef enum clmlp_kernel_step_kind {
    STEP_LOAD,
    STEP_STORE,
    STEP_DENSE,
    STEP_DENSE_FROM_BUFFER, /* reads its input from the buffer */
    STEP_STREAMED_DENSE,    /* loads its input in blocks */
    STEP_GEMM_EPILOGUE,     /* loads the prologue's matrix product and adds the bias */
    STEP_MAPS,
    STEP_REDUCE,
    STEP_GATHER_COLUMNS,
    STEP_LOOKUP,
    STEP_GRID,
    STEP_RANDOM
} clmlp_kernel_step_kind;

typedef struct clmlp_kernel_step {
    clmlp_kernel_step_kind kind;
    size_t first_op; /* the operations [first_op, end_op), or the value to load or store */
    size_t end_op;
    size_t binding_index; /* for a step that accesses a buffer */

    /* The rest is for a dense layer, whose other operations are its epilogue. */
    size_t tile_width;       /* lanes in a row of a panel */
    size_t block_k;          /* inputs that a streamed layer loads at a time */
    size_t lanes_per_output; /* above 1 for a narrow layer */
    bool is_sparse;          /* it skips inputs that are 0 */
    bool may_overwrite_input;
} clmlp_kernel_step;

typedef struct clmlp_value_allocation {
    uint32_t value_index;
    uint32_t scratch_offset; /* in vectors */
} clmlp_value_allocation;

/* A tile with rows in lanes has row_work_item_count * row_vector_count vectors of rows. */
typedef struct clmlp_tile_shape {
    size_t row_work_item_count;
    size_t row_vector_count;
} clmlp_tile_shape;

/* What a family chooses. */
typedef struct clmlp_scratch_options {
    bool has_rows_in_lanes; /* or else columns */
    clmlp_tile_shape shape; /* with rows in lanes */
    size_t max_tile_rows;   /* with columns in lanes */
    size_t work_group_size;
    size_t scratch_bytes;
    size_t max_tile_width; /* outputs that a work-item accumulates at once */
    size_t unroll_count;   /* of the products' inner loops */
    size_t block_k;
    size_t accumulator_count; /* vectors that fit a CPU's registers */
    size_t max_layer_count;   /* build time grows faster than the number of layers */
    size_t max_fused_layer_bytes;
    clmlp_type weight_type;

    /* Chooses tile_width and the fields after it. It may also change the kind, which starts as
     * STEP_DENSE, or as STEP_STREAMED_DENSE in a sliced stage. */
    void (*configure_dense)(const clmlp_stage_request *request, const clmlp_stage *stage,
                            clmlp_kernel_step *step);
} clmlp_scratch_options;

typedef struct clmlp_scratch_config {
    clmlp_scratch_options options;
    size_t lane_count;
    bool has_scratch_in_local_memory;
    /* If not 0, the stage is one layer and its pointwise operations, in slices of the outputs. */
    size_t output_slice_width;
    size_t scratch_vector_count; /* with columns in lanes, for one row */
    clmlp_kernel_step steps[MAX_STEPS];
    size_t step_count;
    clmlp_value_allocation allocations[MAX_STEPS];
    size_t allocation_count;
} clmlp_scratch_config;

static inline clmlp_scratch_config *clmlp_get_scratch_config(const clmlp_stage *stage)
{
    return stage->config;
}

/* Returns NULL if the stage does not hold the value. */
static inline const clmlp_value_allocation *clmlp_find_allocation(const clmlp_scratch_config *c,
                                                                  size_t value_index)
{
    for (size_t i = c->allocation_count; i-- > 0;)
        if (c->allocations[i].value_index == value_index)
            return &c->allocations[i];
    return NULL;
}

/* Returns the vectors from one column of a value to the next, or with columns in lanes from one row
 * to the next. */
static inline size_t clmlp_get_scratch_pitch(const clmlp_scratch_config *c)
{
    /* An odd number of pairs of vectors spreads the rows over the cache's sets. */
    if (!c->options.has_rows_in_lanes)
        return (clmlp_divide_up(c->scratch_vector_count, 2) | 1) * 2;
    size_t vector_count = c->options.shape.row_work_item_count * c->options.shape.row_vector_count;
    return c->has_scratch_in_local_memory ? vector_count | 1 : vector_count;
}

/* Returns the vectors of scratch for a whole tile. */
static inline size_t clmlp_count_scratch_vectors(const clmlp_stage *stage)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    return !c->options.has_rows_in_lanes && stage->tile_rows > 1
               ? stage->tile_rows * clmlp_get_scratch_pitch(c)
               : c->scratch_vector_count;
}

#endif
