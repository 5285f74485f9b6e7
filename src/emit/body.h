#ifndef CLMLP_EMIT_BODY_H
#define CLMLP_EMIT_BODY_H

#include "emit/writer.h"

/* Writes the statements that compute the outputs of w->model, which is prepared. They call the
 * library's functions by their own names. */
clmlp_status clmlp_write_function_body(clmlp_function_writer *w, clmlp_error *err);

/* Returns a one-line description of an operation, for a comment. */
clmlp_snippet clmlp_describe_emitted_op(const clmlp_model *model, size_t op_index);

#endif
