/* One buffer for a chunk of rows of all the ports of a training graph. */
#ifndef CLMLP_TRAIN_TAPE_H
#define CLMLP_TRAIN_TAPE_H

#include "model/builder.h"
#include "train/kernels.h"

typedef struct clmlp_tape {
    const clmlp_model *model;
    clmlp_buffer buffer;
    size_t row_capacity;
    clmlp_buffer_view *port_views; /* of each input, then each output */
} clmlp_tape;

/* These return the index of a port of the builder's model that holds the value. */
size_t clmlp_add_tape_output(clmlp_builder *b, clmlp_operand value);
size_t clmlp_find_or_add_tape_port(clmlp_builder *b, clmlp_operand value);

/* Returns the value that a port holds, or SIZE_MAX for that port_index. */
static inline size_t clmlp_get_port_value_index(const clmlp_model *model, size_t port_index)
{
    return port_index == SIZE_MAX ? SIZE_MAX : clmlp_get_port_binding(model, port_index)->op_index;
}

/* Destroy the tape even after a failure. */
clmlp_status clmlp_tape_create(const clmlp_train_context *context, const clmlp_model *model,
                               size_t max_row_count, clmlp_tape *tape, clmlp_error *err);
void clmlp_tape_destroy(clmlp_tape *tape);

/* Enqueues the copy of an input from host_array, or of an output to it, from its first_row on.
 * allows_zero_copy allows a buffer over host_array. */
clmlp_status clmlp_tape_enqueue_host_transfer(clmlp_train_context *context, const clmlp_tape *tape,
                                              size_t port_index, const void *host_array,
                                              size_t first_row, size_t row_count,
                                              bool allows_zero_copy, clmlp_error *err);

#endif
