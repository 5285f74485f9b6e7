/* Operations as affine maps y = W x + b in float64, and their composition. */
#ifndef CLMLP_PASSES_AFFINE_H
#define CLMLP_PASSES_AFFINE_H

#include "model/graph.h"

typedef struct clmlp_affine {
    size_t input_op_index; /* of the operation that produces x */
    size_t input_width;
    size_t output_width; /* 0 if the operation is not affine in a single value */
    bool is_diagonal;
    double *weights; /* [output_width][input_width], or the diagonal; NULL until loaded */
    double *bias;
    /* For each weight w of an input x, the variance of the rounding error that x causes in the
     * original operations, in units of that of rounding w x once. See rounding_error.h. */
    float *error_variances;
    bool has_relu_input; /* x is the output of a layer with a ReLU */
} clmlp_affine;

/* Returns the shape of the map without loading its weights. */
clmlp_affine clmlp_affine_match_op(const clmlp_model *model, const clmlp_op *op);

/* These return false when out of memory. Call clmlp_affine_free on the result in either case. */
bool clmlp_affine_load_weights(const clmlp_model *model, const clmlp_op *op, clmlp_affine *map);
bool clmlp_affine_compose(const clmlp_affine *first, const clmlp_affine *second,
                          clmlp_affine *composed);

void clmlp_affine_free(clmlp_affine *map);

static inline size_t clmlp_affine_get_row_length(const clmlp_affine *map)
{
    return map->is_diagonal ? 1 : map->input_width;
}

#endif
