#ifndef CLMLP_PASSES_FOLD_CATEGORIES_H
#define CLMLP_PASSES_FOLD_CATEGORIES_H

#include "passes/rewrite.h"

/* A rewrite rule. Where some inputs of a layer are a one-hot encoding or a small embedding, their
 * products are computed in advance for each category, and a lookup replaces them. */
clmlp_operand clmlp_fold_categorical_inputs(clmlp_rewriter *r, size_t index);

#endif
