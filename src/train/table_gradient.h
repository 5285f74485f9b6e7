/* The gradient of a table, which is added only to the rows that a batch used. */
#ifndef CLMLP_TRAIN_TABLE_GRADIENT_H
#define CLMLP_TRAIN_TABLE_GRADIENT_H

#include "train/tape.h"

/* The caller sets the fields up to table_offset. */
typedef struct clmlp_table_gradient {
    const clmlp_op *op; /* a LOOKUP or a GRID of the trainer's model */
    size_t input_port_index;
    size_t gradient_port_index;
    uint32_t table_offset; /* in the flat array */

    clmlp_kernel *kernel;
    clmlp_buffer levels;
    bool uses_atomics;
    uint32_t task_count;
    uint32_t table_row_count; /* for a lookup */
} clmlp_table_gradient;

/* Reads `op` and uses_atomics. The caller frees the result, which is NULL when out of memory. */
char *clmlp_generate_table_gradient_source(const clmlp_train_context *context,
                                           const clmlp_table_gradient *table_gradient,
                                           size_t input_width, size_t table_width);

/* Destroy it even after a failure. */
clmlp_status clmlp_table_gradient_build(const clmlp_train_context *context,
                                        const clmlp_model *model, bool is_reproducible,
                                        clmlp_table_gradient *table_gradient, clmlp_error *err);
void clmlp_table_gradient_destroy(clmlp_table_gradient *table_gradient);

/* Adds `scale` times the gradient of the tape's first row_count rows. An overflow is flagged in
 * partial_gradients, as cl/train/fused_update.cl describes. */
clmlp_status clmlp_table_gradient_enqueue(const clmlp_train_context *context,
                                          const clmlp_table_gradient *table_gradient,
                                          const clmlp_tape *tape, size_t row_count, double scale,
                                          const clmlp_buffer *gradient,
                                          const clmlp_buffer *partial_gradients, clmlp_error *err);

#endif
