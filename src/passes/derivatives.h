/* The derivatives of the pointwise functions, as graphs of the same functions. */
#ifndef CLMLP_PASSES_DERIVATIVES_H
#define CLMLP_PASSES_DERIVATIVES_H

#include "model/builder.h"

/* A gradient g propagates as where(mask, g * factor, 0), so a zero mask also blocks NaN. Each
 * operand is a scalar if it is constant; a scalar mask of 0 means that there is no gradient. */
typedef struct clmlp_derivative {
    clmlp_operand factor;
    clmlp_operand mask;
} clmlp_derivative;

/* Builds the derivative of the MAP at `op_index` with respect to operand `operand_index`.
 * At non-differentiable points it follows PyTorch. */
clmlp_derivative clmlp_build_derivative(clmlp_builder *b, size_t op_index, size_t operand_index);

#endif
