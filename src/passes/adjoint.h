/* Reverse-mode differentiation, which appends the gradient operations to the same graph. */
#ifndef CLMLP_PASSES_ADJOINT_H
#define CLMLP_PASSES_ADJOINT_H

#include "passes/derivatives.h"

/* Covers the values that exist at clmlp_adjoint_init. `derivatives` is cached across sweeps. */
typedef struct clmlp_adjoint {
    clmlp_builder *b;
    size_t op_count;
    bool *requires_gradient;  /* set by the caller for each independent variable */
    clmlp_operand *gradients; /* a gradient of width 1 is broadcast to every column */
    clmlp_derivative (*derivatives)[CLMLP_MAX_ARITY];
    clmlp_operand dummy_input_column;
} clmlp_adjoint;

/* Returns false after an error, which `b` records. Call clmlp_adjoint_destroy in either case. */
bool clmlp_adjoint_init(clmlp_builder *b, clmlp_adjoint *a);
void clmlp_adjoint_destroy(clmlp_adjoint *a);

/* For each reverse sweep: clear, seed the output gradients, sweep, then read the gradients. */
void clmlp_adjoint_clear_gradients(clmlp_adjoint *a);
void clmlp_adjoint_add_gradient(clmlp_adjoint *a, size_t op_index, clmlp_operand gradient);
void clmlp_adjoint_backpropagate(clmlp_adjoint *a);

static inline bool clmlp_adjoint_has_gradient(const clmlp_adjoint *a, size_t op_index)
{
    return a->gradients[op_index].kind != OPERAND_NONE;
}

/* Returns the gradient broadcast to the width of operation `op_index`; zeros if the sweep did not
 * reach it. */
clmlp_operand clmlp_adjoint_get_gradient(clmlp_adjoint *a, size_t op_index);

/* After a sweep, returns each row's gradient for a parameter of the MAP at `op_index`, or
 * CLMLP_NO_OPERAND if it is zero. */
clmlp_operand clmlp_adjoint_get_parameter_gradient(clmlp_adjoint *a, size_t op_index,
                                                   size_t operand_index);

/* Converts `constant` to a value. The value has a formal dependency on an input, so that the model
 * of a constant derivative still has a used input. */
clmlp_operand clmlp_adjoint_attach_constant_to_input(clmlp_adjoint *a, clmlp_operand constant);

#endif
