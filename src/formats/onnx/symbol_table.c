#include "formats/onnx/symbol_table.h"

#include <stdlib.h>

onnx_symbol *clmlp_onnx_find_symbol(const onnx_symbol_table *table, const char *name)
{
    json_t *symbol_index = name ? json_object_get(table->symbol_indices, name) : NULL;
    return symbol_index ? &table->symbols[json_integer_value(symbol_index)] : NULL;
}

const char *clmlp_onnx_get_node_name(const onnx_node *node)
{
    return node->name && *node->name ? node->name : node->n_outputs ? node->outputs[0] : "";
}

static clmlp_status define_symbol(onnx_symbol_table *table, onnx_symbol symbol, clmlp_error *err)
{
    if (!symbol.name || !*symbol.name)
        return CLMLP_OK;
    if (clmlp_onnx_find_symbol(table, symbol.name))
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "'%s' is defined twice", symbol.name);
    json_int_t symbol_index = (json_int_t)table->symbol_count;
    onnx_symbol *added = CLMLP_APPEND_ZEROED(table->symbols, table->symbol_count);
    if (!added || json_object_set_new_nocheck(table->symbol_indices, symbol.name,
                                              json_integer(symbol_index)) != 0)
        return CLMLP_NO_MEMORY(err, "the graph's names");
    *added = symbol;
    return CLMLP_OK;
}

static clmlp_status define_symbols(onnx_symbol_table *table, clmlp_error *err)
{
    const onnx_graph *graph = table->graph;
    for (size_t i = 0; i < graph->n_initializers; i++)
        CLMLP_TRY(define_symbol(table,
                                (onnx_symbol){graph->initializers[i]->name, graph->initializers[i],
                                              .producer_index = NO_NODE_INDEX},
                                err));
    for (size_t i = 0; i < graph->n_inputs; i++) {
        /* Older files list their weights as inputs too. */
        const onnx_symbol *existing = clmlp_onnx_find_symbol(table, graph->inputs[i]->name);
        if (!existing || !existing->initializer)
            CLMLP_TRY(define_symbol(table,
                                    (onnx_symbol){graph->inputs[i]->name, .input = graph->inputs[i],
                                                  .producer_index = NO_NODE_INDEX},
                                    err));
    }
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t k = 0; k < graph->nodes[i]->n_outputs; k++)
            CLMLP_TRY(define_symbol(
                table, (onnx_symbol){graph->nodes[i]->outputs[k], .producer_index = i}, err));
    for (size_t i = 0; i < graph->n_outputs; i++)
        if (!clmlp_onnx_find_symbol(table, graph->outputs[i]->name))
            return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "no node produces output '%s'",
                              clmlp_get_string_or_empty(graph->outputs[i]->name));
    return CLMLP_OK;
}

typedef struct dfs_state {
    enum { UNVISITED, IN_PROGRESS, FINISHED } state;
    size_t next_input_index;
    size_t parent_index;
} dfs_state;

/* An iterative depth-first topological sort. It preserves an order that is already topological. */
static clmlp_status sort_from_node(onnx_symbol_table *table, dfs_state *states, size_t node_index,
                                   size_t *sorted_count, clmlp_error *err)
{
    states[node_index] = (dfs_state){IN_PROGRESS, 0, NO_NODE_INDEX};
    while (node_index != NO_NODE_INDEX) {
        const onnx_node *node = table->graph->nodes[node_index];
        if (states[node_index].next_input_index == node->n_inputs) {
            states[node_index].state = FINISHED;
            table->topological_order[(*sorted_count)++] = node_index;
            node_index = states[node_index].parent_index;
            continue;
        }
        const char *name = node->inputs[states[node_index].next_input_index++];
        const onnx_symbol *symbol = clmlp_onnx_find_symbol(table, name);
        size_t producer_index = symbol ? symbol->producer_index : NO_NODE_INDEX;
        if ((*name && !symbol) ||
            (producer_index != NO_NODE_INDEX && states[producer_index].state == IN_PROGRESS))
            return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "node '%s' reads '%s', which %s",
                              clmlp_onnx_get_node_name(node), name,
                              symbol ? "depends on that node" : "is not defined");
        if (producer_index != NO_NODE_INDEX && states[producer_index].state == UNVISITED) {
            states[producer_index] = (dfs_state){IN_PROGRESS, 0, node_index};
            node_index = producer_index;
        }
    }
    return CLMLP_OK;
}

clmlp_status clmlp_onnx_symbol_table_init(const onnx_graph *graph, onnx_symbol_table *table,
                                          clmlp_error *err)
{
    *table = (onnx_symbol_table){graph};
    size_t max_count = clmlp_max(clmlp_max(graph->n_nodes, graph->n_initializers),
                                 clmlp_max(graph->n_inputs, graph->n_outputs));
    if (max_count > ONNX_MAX_NODES)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "the graph has %zu nodes or tensors, which exceeds the limit of %zu",
                          max_count, ONNX_MAX_NODES);
    table->symbol_indices = json_object();
    table->topological_order =
        clmlp_allocate_zeroed(graph->n_nodes, sizeof *table->topological_order);
    dfs_state *states = clmlp_allocate_zeroed(graph->n_nodes, sizeof *states);
    clmlp_status status = table->symbol_indices && table->topological_order && states
                              ? define_symbols(table, err)
                              : CLMLP_NO_MEMORY(err, "the graph's names");
    for (size_t i = 0, sorted_count = 0; status == CLMLP_OK && i < graph->n_nodes; i++)
        if (states[i].state == UNVISITED)
            status = sort_from_node(table, states, i, &sorted_count, err);
    free(states);
    return status;
}

void clmlp_onnx_symbol_table_destroy(onnx_symbol_table *table)
{
    for (size_t i = 0; i < table->symbol_count; i++)
        clmlp_tensor_release(table->symbols[i].tensor);
    json_decref(table->symbol_indices);
    free(table->symbols);
    free(table->topological_order);
}

bool clmlp_onnx_is_node_needed(const onnx_symbol_table *table, const onnx_node *node)
{
    for (size_t k = 0; k < node->n_outputs; k++)
        if (*node->outputs[k] && clmlp_onnx_find_symbol(table, node->outputs[k])->is_needed)
            return true;
    return false;
}

void clmlp_onnx_mark_needed(onnx_symbol_table *table)
{
    for (size_t i = table->graph->n_nodes; i-- > 0;) {
        const onnx_node *node = table->graph->nodes[table->topological_order[i]];
        bool is_needed = clmlp_onnx_is_node_needed(table, node);
        for (size_t k = 0; is_needed && k < node->n_inputs; k++)
            if (*node->inputs[k])
                clmlp_onnx_find_symbol(table, node->inputs[k])->is_needed = true;
    }
}
