/* The arrays in a stage's weight buffer, and how they are packed. */
#ifndef CLMLP_PLAN_CONSTANTS_H
#define CLMLP_PLAN_CONSTANTS_H

#include "model/graph.h"

/* Arrays start at a multiple of this many elements, which suits every vector width. */
#define CLMLP_CONSTANT_ALIGNMENT 16

typedef struct clmlp_constant clmlp_constant;

/* A buffer of packed values or, in training, of the index that each value is gathered from. */
typedef struct clmlp_pack_target {
    const clmlp_model *model;
    void *data;
    bool stores_source_indices; /* `data` is uint32_t, and gets offsets in the trainer's flat array
                                 */
} clmlp_pack_target;

typedef struct clmlp_constant_layout {
    size_t (*count_elements)(const clmlp_model *model, const clmlp_constant *constant);
    /* The target is zeroed beforehand. Returns false when out of memory. */
    bool (*pack)(const clmlp_pack_target *target, const clmlp_constant *constant);
} clmlp_constant_layout;

/* Two stages whose constants are equal byte for byte can share a buffer, so this struct must have
 * no padding. */
struct clmlp_constant {
    const clmlp_constant_layout *layout;
    size_t op_index;
    size_t operand_index;
    size_t first_output_column; /* the operation's columns that the array covers */
    size_t column_count;
    size_t offset; /* in elements of the model's precision */

    size_t tile_width;              /* columns in a panel */
    size_t interleaved_input_count; /* adjacent inputs that are stored side by side */
    size_t weight_type;             /* a clmlp_type */
    size_t has_trailing_bias;       /* the bias is a panel's last row, so its weights come first */

    size_t overflow_row_count; /* see backend/host/integer_weights.h */

    size_t matrix_unit; /* a clmlp_matrix_unit_kind */
    size_t arithmetic;
    size_t is_for_training;

    size_t operand_offsets[CLMLP_MAX_OPERANDS];
    size_t column_stride;

    /* Part of the stage's config, for a family's own layout. It is compared by content. */
    size_t family_data_bytes;
    const void *family_data;
};

/* A dense layer, as [panel][1 + input /
 * interleaved_input_count][tile_width][interleaved_input_count]. The first row of a panel is the
 * bias, which has the model's precision whatever weight_type is. */
extern const clmlp_constant_layout clmlp_panel_layout;

/* One value of operand `operand_index` for each column. */
extern const clmlp_constant_layout clmlp_column_layout;

/* For a GATHER operation, a uint32_t for each column: operand_offsets[operand] + column_stride *
 * (the column within that operand). */
extern const clmlp_constant_layout clmlp_gather_layout;

/* Four values for each level of a GRID: its resolution, the high and the low 16 bits of its first
 * row, and its hash mask. */
extern const clmlp_constant_layout clmlp_grid_level_layout;

/* The table of a GRID, or of a LOOKUP in its own type where kernels can read that. */
extern const clmlp_constant_layout clmlp_table_layout;

typedef enum clmlp_table_type {
    TABLE_MODEL_PRECISION,
    TABLE_FLOAT32,
    TABLE_FLOAT16,
    TABLE_INT8,
    TABLE_UINT8
} clmlp_table_type;
clmlp_table_type clmlp_get_table_type(const clmlp_model *model, const clmlp_op *op);

/* Returns the constant for the table of operation `index`. Lookups in one large table get equal
 * constants, so that they share a buffer. */
clmlp_constant clmlp_make_table_constant(const clmlp_model *model, size_t index);

/* Returns a panel's size in rows of the model's precision. */
size_t clmlp_count_panel_rows(size_t input_width, size_t interleaved_input_count,
                              clmlp_type weight_type);

#endif
