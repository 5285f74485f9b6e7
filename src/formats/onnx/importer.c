#include "formats/onnx/importer.h"

void clmlp_onnx_abort_import(onnx_importer *importer, clmlp_status status)
{
    importer->builder.status = status;
    if (importer->node)
        clmlp_error_add_prefix(importer->err, "%s node '%s'", importer->node->op_type,
                               clmlp_onnx_get_node_name(importer->node));
    longjmp(importer->abort_target, 1);
}

void *clmlp_onnx_allocate(onnx_importer *importer, clmlp_memory_pool *pool, size_t count,
                          size_t size)
{
    void *memory = clmlp_memory_pool_allocate(pool, count, size);
    if (!memory)
        clmlp_onnx_abort_import(importer, CLMLP_NO_MEMORY(importer->err, "the import"));
    return memory;
}

void clmlp_onnx_consume_constant_folding_budget(onnx_importer *importer, size_t element_count)
{
    if (element_count > importer->constant_folding_budget)
        ABORT_IMPORT(importer, CLMLP_ERROR_LIMIT,
                     "%zu more elements exceed the limit on constant folding and gather indices, "
                     "of which %zu remain",
                     element_count, importer->constant_folding_budget);
    importer->constant_folding_budget -= element_count;
}

clmlp_tensor *clmlp_onnx_create_tensor(onnx_importer *importer, clmlp_type type, size_t count)
{
    clmlp_onnx_consume_constant_folding_budget(importer, count);
    clmlp_tensor **entry = clmlp_array_append_zeroed(&importer->tensors, &importer->tensor_count,
                                                     sizeof(clmlp_tensor *));
    if (!entry || !(*entry = clmlp_tensor_create(type, count)))
        clmlp_onnx_abort_import(importer, CLMLP_NO_MEMORY(importer->err, "a constant"));
    return *entry;
}
