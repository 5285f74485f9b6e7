/* Copies a model one operation at a time. The copy has its inputs first and no dead operations, and
 * shares its tensors with the source. */
#ifndef CLMLP_PASSES_REWRITE_H
#define CLMLP_PASSES_REWRITE_H

#include "model/builder.h"

typedef struct clmlp_rewriter {
    clmlp_builder b;
    const clmlp_model *source_model;
    void *context;
    uint32_t *use_counts; /* for each of the source's values */
    clmlp_operand *mapped_op_results;
    clmlp_operand *mapped_parameters;
} clmlp_rewriter;

/* Builds the replacement of operation `index`, or returns CLMLP_NO_OPERAND to copy it unchanged. */
typedef clmlp_operand clmlp_rewrite_rule(clmlp_rewriter *r, size_t index);

/* If `rule` is NULL, only removes dead operations. */
clmlp_status clmlp_rewrite_model(const clmlp_model *source, clmlp_rewrite_rule *rule, void *context,
                                 clmlp_model **out, clmlp_error *err);

/* Calls clmlp_build_finish, then removes dead operations. */
clmlp_status clmlp_build_finish_and_prune(clmlp_builder *b, clmlp_model **out);

/* Maps an operand of the source model to the corresponding operand of the copy. */
clmlp_operand clmlp_rewriter_map_operand(clmlp_rewriter *r, clmlp_operand operand);

#endif
