/* An ONNX graph's symbol table, topological order and liveness. */
#ifndef CLMLP_FORMATS_ONNX_SYMBOL_TABLE_H
#define CLMLP_FORMATS_ONNX_SYMBOL_TABLE_H

#include "formats/onnx/proto.h"

#define ONNX_MAX_NODES ((size_t)200000)
#define NO_NODE_INDEX SIZE_MAX

typedef struct onnx_symbol {
    const char *name;
    onnx_tensor *initializer;
    const onnx_port *input;
    size_t producer_index;
    bool is_needed;
    const char *failure_message; /* why an earlier attempt could not compute it, or NULL */
    const char *column_names;    /* one per line, or NULL */
    clmlp_tensor *tensor;        /* of an initializer or a Constant, once loaded */
    const struct symbolic_tensor *lowered_tensor; /* for the current attempt */
} onnx_symbol;

typedef struct onnx_symbol_table {
    const onnx_graph *graph;
    json_t *symbol_indices;
    onnx_symbol *symbols;
    size_t symbol_count;
    size_t *topological_order;
} onnx_symbol_table;

/* Checks that every name is defined once and that the graph is acyclic. Call
 * clmlp_onnx_symbol_table_destroy even on failure. */
clmlp_status clmlp_onnx_symbol_table_init(const onnx_graph *graph, onnx_symbol_table *table,
                                          clmlp_error *err);
void clmlp_onnx_symbol_table_destroy(onnx_symbol_table *table);

/* Returns NULL for an unknown or empty name. */
onnx_symbol *clmlp_onnx_find_symbol(const onnx_symbol_table *table, const char *name);

/* Propagates `is_needed` to every symbol that a needed symbol depends on. */
void clmlp_onnx_mark_needed(onnx_symbol_table *table);
bool clmlp_onnx_is_node_needed(const onnx_symbol_table *table, const onnx_node *node);

/* Returns the node's name, or its first output's name if it has none. */
const char *clmlp_onnx_get_node_name(const onnx_node *node);

#endif
