/* What the public functions that extend a model in place have in common. */
#ifndef CLMLP_MODEL_SEQUENTIAL_H
#define CLMLP_MODEL_SEQUENTIAL_H

#include "model/builder.h"

/* Requires a model with one output, of real numbers. */
clmlp_status clmlp_check_can_append_layer(const clmlp_model *model, clmlp_error *err);

/* Removes what was appended after `snapshot` was copied from the builder's model, and returns the
 * builder's status. */
clmlp_status clmlp_roll_back_model(clmlp_builder *b, const clmlp_model *snapshot);

/* Binds `value` to the model's output, or rolls back if the builder recorded an error. */
clmlp_status clmlp_commit_output_or_roll_back(clmlp_builder *b, const clmlp_model *snapshot,
                                              clmlp_operand value);

#endif
