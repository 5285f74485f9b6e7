/* The statements of each kind of operation. */
#ifndef CLMLP_EMIT_OPERATIONS_H
#define CLMLP_EMIT_OPERATIONS_H

#include "emit/writer.h"

void clmlp_emit_dense(clmlp_function_writer *w, size_t op_index);
/* For a layer for which clmlp_is_int8_dense_layer holds, in C with its weights in the source. */
void clmlp_emit_integer_dense(clmlp_function_writer *w, size_t op_index);
/* Writes one loop for this MAP and those after it that can share it. Returns the index after them.
 */
size_t clmlp_emit_pointwise_loop(clmlp_function_writer *w, size_t op_index);
void clmlp_emit_reduction(clmlp_function_writer *w, size_t op_index);
void clmlp_emit_argmax(clmlp_function_writer *w, size_t op_index);
void clmlp_emit_gather(clmlp_function_writer *w, size_t op_index);
void clmlp_emit_lookup(clmlp_function_writer *w, size_t op_index);
void clmlp_emit_grid(clmlp_function_writer *w, size_t op_index);

#endif
