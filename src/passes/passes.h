/* Graph rewriting passes. None modifies its input model. */
#ifndef CLMLP_PASSES_PASSES_H
#define CLMLP_PASSES_PASSES_H

#include "model/graph.h"

/* Removes dead operations, fuses biases into dense layers, and replaces decomposed activations with
 * single functions. */
clmlp_status clmlp_pass_simplify(const clmlp_model *model, clmlp_model **out, clmlp_error *err);

/* Like clmlp_model_collapse, but skips merges that would exceed multiply_add_budget multiply-adds
 * in total. */
clmlp_status clmlp_pass_collapse(const clmlp_model *model, const clmlp_collapse_options *options,
                                 double multiply_add_budget, clmlp_model **out, clmlp_error *err);

/* Computes equal pointwise operations once, and fuses products into the sums that use them. It
 * takes quadratic time in the operations. */
clmlp_status clmlp_pass_merge_pointwise(const clmlp_model *model, clmlp_model **out,
                                        clmlp_error *err);

clmlp_status clmlp_choose_precision(const clmlp_model *model, clmlp_precision requested,
                                    clmlp_type *precision, clmlp_error *err);

/* Produces the graph that a net executes: in `precision`, collapsed if `collapse`, with numerically
 * stable norms, and with a distinct non-input operation for each output. */
clmlp_status clmlp_pass_lower_for_execution(const clmlp_model *model, clmlp_type precision,
                                            bool collapse, clmlp_model **out, clmlp_error *err);

#endif
