/* Generates the OpenCL C of a stage on the matrix units. */
#ifndef CLMLP_KERNELS_MATRIX_SOURCE_H
#define CLMLP_KERNELS_MATRIX_SOURCE_H

#include "kernels/common/source.h"
#include "kernels/matrix/config.h"

typedef struct clmlp_matrix_writer clmlp_matrix_writer;

struct clmlp_matrix_writer {
    clmlp_string_builder *source;
    const clmlp_model *model;
    const clmlp_stage *stage;
    const char *family_source; /* follows the shared files */

    /* Instantiates the family's template, whose FUNCTION_NAME, INPUT_WIDTH and OUTPUT_WIDTH are
     * already defined. */
    void (*write_dense_function)(const clmlp_matrix_writer *w, size_t dense_op_index);
    /* Writes the arguments of its call that follow the result. */
    void (*write_dense_arguments)(const clmlp_matrix_writer *w, size_t dense_op_index);
    bool streams_inputs;               /* a layer reads an earlier stage's value from its buffer */
    bool scales_trainable_weight_rows; /* of the matrices that train; see weights.h */
};

typedef struct clmlp_source_expression {
    char text[96];
} clmlp_source_expression;

/* Returns the name of the array that holds a value, for an operation that reads it. */
clmlp_source_expression clmlp_format_value_name(const clmlp_matrix_writer *w, size_t value_index);

/* Returns the first column that a warp holds of a value of that width. */
clmlp_source_expression clmlp_format_warp_first_column(const clmlp_matrix_writer *w, size_t width);

/* The kernel declares view<i> for each binding, and local memory: `local_operands` for activations,
 * and `lane_exchange_buffer` for an emulated matrix unit. */
void clmlp_write_matrix_kernel(const clmlp_matrix_writer *w);

/* ---- The parts of that kernel, for training ---- */

/* Appends the files of cl/matrix. */
void clmlp_write_matrix_library(clmlp_string_builder *source, const clmlp_matrix_config *config);

/* Appends those files and the stage's layers and reductions. */
void clmlp_write_matrix_functions(const clmlp_matrix_writer *w);

/* Declares view<i> from buffer<i>, layout<i>, first_row and row_count. */
void clmlp_write_tile_views(const clmlp_matrix_writer *w);

/* Adjacent MAP operations of one width are one step. Returns the step's end. */
size_t clmlp_write_next_matrix_op_group(const clmlp_matrix_writer *w, size_t first_op);

/* Declares and loads an earlier stage's value. */
void clmlp_write_value_load(const clmlp_matrix_writer *w, size_t value_index);

#endif
