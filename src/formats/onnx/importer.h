/* The state of one attempt to lower a graph.
 *
 * ABORT_IMPORT does not return: it calls longjmp to the start of the attempt. The importer
 * therefore owns all memory, and no function on the call stack may own any. */
#ifndef CLMLP_FORMATS_ONNX_IMPORTER_H
#define CLMLP_FORMATS_ONNX_IMPORTER_H

#include "formats/onnx/symbol_table.h"
#include "model/builder.h"

#include <setjmp.h>

typedef struct onnx_importer {
    const clmlp_model_source *source;
    const onnx_model *model_proto;
    onnx_symbol_table symbol_table;
    json_t *bytes_read_by_path;
    int64_t opset;
    clmlp_error *err;

    /* The leading input axes that index rows: their count, and declared sizes (0: dynamic). */
    size_t batch_axis_count;
    size_t declared_batch_axis_sizes[CLMLP_MAX_RANK];
    bool is_recurrent; /* the graph has an RNN, a GRU or an LSTM */

    clmlp_builder builder;
    const onnx_node *node;
    const onnx_node *failed_node; /* of the last attempt, or NULL */
    size_t
        constant_folding_budget; /* remaining elements, for folded constants and gather indices */
    clmlp_memory_pool persistent_pool;
    clmlp_memory_pool scratch_pool; /* freed after each node */
    clmlp_tensor **tensors;
    size_t tensor_count;
    const struct symbolic_tensor *vocabulary; /* NULL until it is needed */
    bool has_int32_or_wider_input; /* one of over 16 bits, which is not only cast to floats */
    bool has_invalid_tensor;       /* another attempt would fail in the same way */
    jmp_buf abort_target;
} onnx_importer;

_Noreturn void clmlp_onnx_abort_import(onnx_importer *importer, clmlp_status status);
#define ABORT_IMPORT(importer, status, ...)                                                        \
    clmlp_onnx_abort_import(importer, CLMLP_FAIL((importer)->err, status, __VA_ARGS__))
#define ABORT_UNSUPPORTED(importer, ...)                                                           \
    ABORT_IMPORT(importer, CLMLP_ERROR_UNSUPPORTED, __VA_ARGS__)
#define ABORT_INVALID(importer, ...) ABORT_IMPORT(importer, CLMLP_ERROR_FORMAT, __VA_ARGS__)
#define ABORT_CROSS_ROW_DEPENDENCY(importer, error_verb)                                           \
    ABORT_UNSUPPORTED(                                                                             \
        importer, "it %s the batch axis, which mixes rows; clmlp computes each row independently", \
        error_verb)

/* These abort the import on failure. */
void *clmlp_onnx_allocate(onnx_importer *importer, clmlp_memory_pool *pool, size_t count,
                          size_t size);
void clmlp_onnx_consume_constant_folding_budget(onnx_importer *importer, size_t element_count);
clmlp_tensor *clmlp_onnx_create_tensor(onnx_importer *importer, clmlp_type type, size_t count);

#endif
