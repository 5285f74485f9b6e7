/* Reference-counted flat arrays. They are immutable once filled, so models and nets share them. */
#ifndef CLMLP_MODEL_TENSOR_H
#define CLMLP_MODEL_TENSOR_H

#include "base/element.h"
#include <stdatomic.h>

typedef struct clmlp_tensor {
    atomic_size_t reference_count;
    clmlp_type type;
    size_t count;
    void *data;
    bool is_unchanged_from_onnx; /* its values are those of an ONNX file */
} clmlp_tensor;

/* Both return NULL when out of memory, in which case clmlp_tensor_adopt frees `data`. */
clmlp_tensor *clmlp_tensor_create(clmlp_type type, size_t count);
clmlp_tensor *clmlp_tensor_adopt(clmlp_type type, size_t count, void *data);
clmlp_tensor *clmlp_tensor_retain(clmlp_tensor *tensor);
void clmlp_tensor_release(clmlp_tensor *tensor);

static inline double clmlp_tensor_get(const clmlp_tensor *tensor, size_t index)
{
    return clmlp_element_get(tensor->type, tensor->data, index);
}

static inline void clmlp_tensor_set(clmlp_tensor *tensor, size_t index, double value)
{
    clmlp_element_set(tensor->type, tensor->data, index, value);
}

#endif
