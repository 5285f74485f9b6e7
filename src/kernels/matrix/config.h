/* The configuration of a stage on the matrix units, whose values stay in registers. The mma and
 * gemm families share this form. */
#ifndef CLMLP_KERNELS_MATRIX_CONFIG_H
#define CLMLP_KERNELS_MATRIX_CONFIG_H

#include "kernels/matrix/units.h"
#include "plan/family.h"

/* The emulation's local memory for each warp: 48 rows of 16 float16 values. */
enum { LANE_EXCHANGE_BUFFER_WORDS = 48 * 8 };

/* The registers for addresses and loop counters. */
enum { BASE_REGISTER_COUNT = 24 };

enum { MAX_NARROW_LAYER_WIDTH = 128 };

/* Each of column_warp_count warps holds column_block_count adjacent blocks of a value's columns. */
typedef struct clmlp_warp_layout {
    size_t column_block_count;
    size_t column_warp_count;
} clmlp_warp_layout;

typedef struct clmlp_matrix_config {
    const clmlp_matrix_unit *unit;
    clmlp_arithmetic arithmetic;
    bool is_emulated;
    bool is_for_training;   /* the inputs' columns have no scales */
    size_t warp_count;      /* in a work-group */
    size_t warps_per_tile;  /* that divide the columns of one tile of rows: 1 or warp_count */
    size_t row_block_count; /* in a tile */
    size_t prefetch_depth;
    /* If not zeros, the stage is one layer and its pointwise operations, in slices this wide. */
    clmlp_warp_layout slice_layout;
    size_t input_partition_count;     /* above 1 only for a slice */
    size_t local_tile_bytes;          /* of local memory */
    size_t probe_local_padding_bytes; /* before them, in a probe */
} clmlp_matrix_config;

static inline const clmlp_matrix_config *clmlp_get_matrix_config(const clmlp_stage *stage)
{
    return stage->config;
}

static inline clmlp_warp_layout clmlp_get_warp_layout(const clmlp_matrix_config *c, size_t width)
{
    if (c->slice_layout.column_block_count && width > 1)
        return c->slice_layout;
    size_t block_count = clmlp_divide_up(width, MATRIX_BLOCK_WIDTH);
    size_t column_block_count = clmlp_max(clmlp_divide_up(block_count, c->warps_per_tile), 1);
    return (clmlp_warp_layout){column_block_count,
                               clmlp_divide_up(block_count, column_block_count)};
}

static inline size_t clmlp_get_matrix_work_group_size(const clmlp_matrix_config *c)
{
    return c->warp_count * c->unit->warp_size;
}

/* Returns a lane's registers for one block of float32 values. */
static inline size_t clmlp_count_registers_per_block(const clmlp_matrix_config *c)
{
    return c->unit->rows_per_lane * c->unit->vectors_per_lane_row * 4;
}

/* Returns the same for one block of weights. */
static inline size_t clmlp_count_registers_per_weight_block(const clmlp_matrix_config *c)
{
    return c->unit->weight_part_word_count * clmlp_get_operand_element_bytes(c->arithmetic) / 2;
}

static inline size_t clmlp_get_register_limit(const clmlp_model *model,
                                              const clmlp_matrix_config *c, const clmlp_op *op)
{
    bool is_wide =
        clmlp_max(op->width, clmlp_op_get_input_width(model, op)) > MAX_NARROW_LAYER_WIDTH;
    return c->warps_per_tile == 1 ? c->unit->unrolled_code_register_limit
           : is_wide              ? c->unit->wide_layer_register_limit
                                  : c->unit->narrow_layer_register_limit;
}

/* Whether a GATHER operation only repeats a value of width 1. */
static inline bool clmlp_is_broadcast(const clmlp_model *model, const clmlp_op *op)
{
    return op->kind == OP_GATHER && op->operand_count == 1 &&
           clmlp_op_get_input_width(model, op) == 1;
}

#endif
