#ifndef CLMLP_MODEL_LAYERS_H
#define CLMLP_MODEL_LAYERS_H

#include "model/graph.h"

/* Returns, for each operation, the value index of its layer's activation h: the layer's first value
 * that is used outside the layer. Operations before the first layer have SIZE_MAX. Returns NULL
 * when out of memory; the caller frees the array. */
size_t *clmlp_find_activation_op_indices(const clmlp_model *model);

#endif
