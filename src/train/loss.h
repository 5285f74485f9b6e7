/* The losses, as graphs. */
#ifndef CLMLP_TRAIN_LOSS_H
#define CLMLP_TRAIN_LOSS_H

#include "model/builder.h"

#include <clmlp/train.h>

typedef struct clmlp_objective_term {
    clmlp_loss loss;
    double huber_delta;
    size_t output_index;
    size_t loss_input_value_index; /* the value that the loss is computed from: the output, or its
                                      logits */
    bool has_implicit_first_class; /* a single logit stands for the two classes of a softmax */
    size_t target_width;
    size_t class_count; /* for the softmax cross-entropy, and otherwise 0 */
    double weight;
    size_t first_target_column;
    bool has_row_weights;
} clmlp_objective_term;

typedef struct clmlp_objective {
    clmlp_objective_term *terms; /* the owner frees them, even after a failure */
    size_t term_count;
    size_t target_width;
    size_t output_width;
} clmlp_objective;

clmlp_status clmlp_resolve_objective(const clmlp_model *model, const clmlp_trainer_options *options,
                                     clmlp_objective *objective, clmlp_error *err);

/* These give one value for each row. The builder's model starts with the objective's. */
clmlp_operand clmlp_build_loss(clmlp_builder *b, const clmlp_objective *objective,
                               clmlp_operand target);
clmlp_operand clmlp_build_accuracy(clmlp_builder *b, const clmlp_objective *objective,
                                   clmlp_operand target);

/* Returns the terms' outputs, side by side. */
clmlp_operand clmlp_build_trained_output(clmlp_builder *b, const clmlp_objective *objective,
                                         const clmlp_model *model);

/* A cross-entropy would silently accept an invalid target. */
clmlp_status clmlp_check_targets(const clmlp_objective *objective, const clmlp_examples *examples,
                                 clmlp_error *err);

#endif
