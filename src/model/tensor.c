#include "model/tensor.h"

#include "base/memory.h"

#include <stdlib.h>

clmlp_tensor *clmlp_tensor_adopt(clmlp_type type, size_t count, void *data)
{
    clmlp_tensor *tensor = data ? malloc(sizeof *tensor) : NULL;
    if (!tensor) {
        free(data);
        return NULL;
    }
    atomic_init(&tensor->reference_count, 1);
    tensor->type = type;
    tensor->count = count;
    tensor->data = data;
    tensor->is_unchanged_from_onnx = false;
    return tensor;
}

clmlp_tensor *clmlp_tensor_create(clmlp_type type, size_t count)
{
    return clmlp_tensor_adopt(type, count, clmlp_allocate_zeroed(count, clmlp_get_type_size(type)));
}

clmlp_tensor *clmlp_tensor_retain(clmlp_tensor *tensor)
{
    tensor->reference_count++;
    return tensor;
}

void clmlp_tensor_release(clmlp_tensor *tensor)
{
    if (tensor && --tensor->reference_count == 0) {
        free(tensor->data);
        free(tensor);
    }
}
