/* The host's kernels. operations.c, dense.c and integer_dense.c are compiled for each instruction
 * set and precision.
 */
#ifndef CLMLP_BACKEND_HOST_KERNELS_H
#define CLMLP_BACKEND_HOST_KERNELS_H

#include "model/grid.h"
#include "model/lookup.h"

#include <stdint.h>

/* A panel of weights has this many vectors of outputs, unless the layer has only one. */
enum { HOST_VECTORS_PER_PANEL = 2 };

/* A dense kernel computes up to this many rows at once. */
enum { HOST_MAX_ROWS_PER_GROUP = 6 };

/* The biases and the column sums precede an integer panel's weights. */
enum { INTEGER_PANEL_HEADER_ROWS = 2 };

/* Sizes are in vectors, to which every row is padded. The padding may hold anything. */
typedef struct clmlp_host_operand {
    bool is_constant;
    /* In the constants, or in scratch memory for each row of the tile. */
    size_t offset;
    size_t row_stride;
    size_t column_stride; /* 0 repeats one vector, whose lanes are equal */
} clmlp_host_operand;

/* `count` adjacent columns that are copied. Positions are in elements. */
typedef struct clmlp_column_run {
    uint32_t source_offset;
    uint32_t destination_offset;
    uint32_t count;
} clmlp_column_run;

typedef struct clmlp_host_tile {
    const void *constants;
    void *scratch;
    size_t row_count;
    /* Each of partition_count calls computes one partition of a layer's or a function's columns. */
    size_t partition_index;
    size_t partition_count;
    /* Packed rows of the caller's array that layers read without a copy. */
    const void *zero_copy_input;
    bool reverses_weight_panel_order; /* a single row takes a layer's panels from the last */
    clmlp_random_state random_state;  /* of the first row */
} clmlp_host_tile;

typedef struct clmlp_host_step clmlp_host_step;
typedef void clmlp_host_kernel(const clmlp_host_step *step, const clmlp_host_tile *tile);

struct clmlp_host_step {
    clmlp_host_kernel *kernel;
    size_t width; /* in elements, as is the next */
    size_t input_width;
    bool applies_relu;
    bool adds_to_result; /* of a lookup */
    bool reads_zero_copy_input;
    clmlp_host_operand result;
    clmlp_host_operand operands[CLMLP_MAX_ARITY];
    const clmlp_column_run *column_runs;
    size_t column_run_count;
    /* For a layer: itself and the functions after it, which may be divided into the same
     * partitions. */
    size_t fused_step_count;
    size_t overflow_row_count; /* of an integer layer's panels */
    clmlp_lookup_table table;  /* the program holds a reference to its tensor */
    uint64_t first_rng_counter;
    clmlp_grid grid;
    const clmlp_grid_level *grid_levels;
};

/* How the inputs that share a 32-bit lane are multiplied with int8 weights. */
typedef enum clmlp_dot_product_kind {
    DOT_PRODUCT_INT16, /* two inputs */
    DOT_PRODUCT_UINT8, /* four, but the sum of each pair saturates at 16 bits */
    DOT_PRODUCT_VNNI   /* four */
} clmlp_dot_product_kind;

/* Both are NULL if the processor lacks the instructions. */
typedef struct clmlp_host_integer_kernel {
    clmlp_host_kernel *convert_inputs; /* to a header vector, and then the groups */
    clmlp_host_kernel *dense;
} clmlp_host_integer_kernel;

typedef struct clmlp_host_kernel_table {
    size_t vector_bytes;
    clmlp_host_kernel *dense;
    clmlp_host_integer_kernel (*get_integer_kernel)(clmlp_dot_product_kind dot_product_kind);
    clmlp_host_kernel *copy_columns;
    clmlp_host_kernel *broadcast; /* each row's first element, to its whole vector */
    clmlp_host_kernel *argmax;
    clmlp_host_kernel *lookup;
    clmlp_host_kernel *grid;
    clmlp_host_kernel *random;
    clmlp_host_kernel *reductions[REDUCE_RMS + 1];
    clmlp_host_kernel *functions[FN_COUNT];
} clmlp_host_kernel_table;

#endif
