/* Activations and norms composed of graph operations. Given a `group_count`, each group of width /
 * group_count adjacent columns is processed independently. */
#ifndef CLMLP_MODEL_COMPOSE_H
#define CLMLP_MODEL_COMPOSE_H

#include "model/builder.h"

clmlp_operand clmlp_build_column_slice(clmlp_builder *b, clmlp_operand x, size_t first_column,
                                       size_t width);

/* Broadcasts x, which has one column per group, to `width` columns. */
clmlp_operand clmlp_build_broadcast_groups(clmlp_builder *b, clmlp_operand x, size_t width);

clmlp_operand clmlp_build_softmax(clmlp_builder *b, clmlp_operand x, size_t group_count,
                                  bool is_log_softmax);

bool clmlp_is_part_of_softmax(const clmlp_op *op);
/* Returns the input value of the single-group softmax or log-softmax whose last operation is `op`,
 * or SIZE_MAX. */
size_t clmlp_find_softmax_input_op(const clmlp_model *model, const clmlp_op *op);

/* Builds layer norm if `subtract_mean`, and otherwise RMS norm, without scale and shift. */
clmlp_operand clmlp_build_normalization(clmlp_builder *b, clmlp_operand x, size_t group_count,
                                        bool subtract_mean, double epsilon);

/* A NULL parameter selects the default. */
clmlp_operand clmlp_build_activation(clmlp_builder *b, clmlp_operand x, clmlp_activation activation,
                                     const float *parameter);

#endif
