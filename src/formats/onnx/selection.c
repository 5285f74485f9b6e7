#include "formats/onnx/selection.h"

#include "base/text.h"
#include "formats/onnx/operators.h"

#include <stdio.h>
#include <string.h>

/* What a symbol depends on. */
typedef struct dependency_info {
    const onnx_node *unsupported_node; /* the first unsupported node */
    const char *failure_message;       /* if that node's operator is supported in other forms */
    bool depends_on_input;
    bool depends_on_matmul; /* a matrix multiplication that depends on an input */
} dependency_info;

static bool matches_op_type_prefix(const onnx_node *node, const char *const *prefixes)
{
    while (*prefixes &&
           strncmp(clmlp_get_string_or_empty(node->op_type), *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes != NULL;
}

static void propagate_dependencies(const onnx_symbol_table *table, dependency_info *dependencies)
{
    static const char *const matmul_prefixes[] = {"Gemm", "MatMul", "Conv", "Fused", NULL};
    for (size_t i = 0; i < table->symbol_count; i++)
        dependencies[i].depends_on_input = table->symbols[i].input != NULL;
    for (size_t i = 0; i < table->graph->n_nodes; i++) {
        const onnx_node *node = table->graph->nodes[table->topological_order[i]];
        dependency_info combined = {0};
        for (size_t k = 0; k < node->n_inputs; k++) {
            const onnx_symbol *input = clmlp_onnx_find_symbol(table, node->inputs[k]);
            dependency_info operand =
                input ? dependencies[input - table->symbols] : (dependency_info){0};
            const dependency_info *first_unsupported =
                combined.unsupported_node ? &combined : &operand;
            combined = (dependency_info){first_unsupported->unsupported_node,
                                         first_unsupported->failure_message,
                                         combined.depends_on_input || operand.depends_on_input,
                                         combined.depends_on_matmul || operand.depends_on_matmul};
        }
        combined.depends_on_matmul |=
            combined.depends_on_input && matches_op_type_prefix(node, matmul_prefixes);
        for (size_t k = 0; k < node->n_outputs && !combined.unsupported_node; k++)
            if (*node->outputs[k] &&
                (combined.failure_message =
                     clmlp_onnx_find_symbol(table, node->outputs[k])->failure_message))
                combined.unsupported_node = node;
        if (!combined.unsupported_node && !clmlp_onnx_is_node_supported(node))
            combined.unsupported_node = node;
        for (size_t k = 0; k < node->n_outputs; k++)
            if (*node->outputs[k])
                dependencies[clmlp_onnx_find_symbol(table, node->outputs[k]) - table->symbols] =
                    combined;
    }
}

static void append_unsupported_node(char *list, size_t capacity, const onnx_node *node)
{
    bool is_default_domain = clmlp_onnx_is_default_domain(node->domain);
    clmlp_append_list_item(list, capacity, "%s%s%s (node '%.100s') is not supported",
                           is_default_domain ? "" : node->domain, is_default_domain ? "" : ".",
                           clmlp_get_string_or_empty(node->op_type),
                           clmlp_onnx_get_node_name(node));
}

static bool is_spatial_convolution(const onnx_node *node)
{
    bool is_spatial = strcmp(clmlp_get_string_or_empty(node->op_type), "Conv") == 0;
    for (size_t i = 0; is_spatial && i < node->n_attributes; i++) {
        const onnx_attribute *attribute = node->attributes[i];
        if (strcmp(clmlp_get_string_or_empty(attribute->name), "kernel_shape") != 0)
            continue;
        is_spatial = false;
        for (size_t k = 0; k < attribute->n_ints; k++)
            is_spatial |= attribute->ints[k] > 1;
    }
    return is_spatial;
}

/* Lists each unsupported operator type, because the first may only prepare the input of a more
 * informative one. Together with other unsupported nodes, a larger Conv than 1 x 1 is assumed to be
 * a true convolution. */
static clmlp_status fail_with_unsupported_nodes(onnx_symbol_table *table, const char *subject,
                                                clmlp_error *err)
{
    enum { MAX_LISTED_OPERATORS = 8 };
    const char *listed_op_types[MAX_LISTED_OPERATORS + 1] = {0};
    size_t listed_count = 0;
    char list[1400] = "";
    clmlp_onnx_mark_needed(table);
    for (size_t i = 0; i < table->graph->n_nodes && listed_count < MAX_LISTED_OPERATORS; i++) {
        const onnx_node *node = table->graph->nodes[table->topological_order[i]];
        const char *type = clmlp_get_string_or_empty(node->op_type);
        if (clmlp_onnx_is_node_needed(table, node) &&
            !matches_op_type_prefix(node, listed_op_types) &&
            (!clmlp_onnx_is_node_supported(node) || is_spatial_convolution(node))) {
            listed_op_types[listed_count++] = type;
            append_unsupported_node(list, sizeof list, node);
        }
    }
    return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED, "%s cannot be computed: %s", subject, list);
}

static clmlp_status select_named_outputs(onnx_symbol_table *table,
                                         const dependency_info *dependencies,
                                         const clmlp_load_options *options,
                                         onnx_output_selection *selection, clmlp_error *err)
{
    const onnx_graph *graph = table->graph;
    bool has_unsupported_node = false;
    for (size_t i = 0; i < options->output_count; i++) {
        char names[1024] = "";
        size_t k = 0;
        for (; k < graph->n_outputs && strcmp(graph->outputs[k]->name, options->outputs[i]) != 0;
             k++)
            clmlp_append_list_item(names, sizeof names, "%s", graph->outputs[k]->name);
        if (k == graph->n_outputs)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "the model has no output '%s'. Its outputs are %s",
                              options->outputs[i], names);
        onnx_symbol *symbol = selection->outputs[selection->output_count++] =
            clmlp_onnx_find_symbol(table, options->outputs[i]);
        symbol->is_needed = true;
        has_unsupported_node |= dependencies[symbol - table->symbols].unsupported_node != NULL;
    }
    return has_unsupported_node ? fail_with_unsupported_nodes(table, "the selected output", err)
                                : CLMLP_OK;
}

static clmlp_status select_computable_outputs(onnx_symbol_table *table,
                                              const dependency_info *dependencies,
                                              onnx_output_selection *selection, clmlp_error *err)
{
    const onnx_graph *graph = table->graph;
    bool depends_on_matmul = false;
    for (size_t i = 0; i < graph->n_outputs; i++) {
        onnx_symbol *symbol = clmlp_onnx_find_symbol(table, graph->outputs[i]->name);
        const dependency_info *output = &dependencies[symbol - table->symbols];
        symbol->is_needed = true;
        if (!output->unsupported_node) {
            selection->outputs[selection->output_count++] = symbol;
            depends_on_matmul |= output->depends_on_matmul;
            continue;
        }
        char cause[256] = "";
        char note[512];
        append_unsupported_node(cause, sizeof cause, output->unsupported_node);
        snprintf(note, sizeof note, "output '%.200s' is omitted: %.280s", symbol->name,
                 output->failure_message ? output->failure_message : cause);
        if (!(selection->notes[selection->note_count++] =
                  clmlp_memory_pool_copy_string(&selection->pool, note)))
            return CLMLP_NO_MEMORY(err, "a note");
    }
    /* Rejects a model whose remaining outputs contain no layer, such as constants or inputs. */
    if (selection->note_count && !depends_on_matmul)
        return fail_with_unsupported_nodes(table, "the model", err);
    for (size_t i = 0; i < table->symbol_count; i++)
        table->symbols[i].is_needed &= !dependencies[i].unsupported_node;
    return CLMLP_OK;
}

clmlp_status clmlp_onnx_select_outputs(onnx_symbol_table *table, const clmlp_load_options *options,
                                       onnx_output_selection *selection, clmlp_error *err)
{
    size_t max_output_count = clmlp_max(table->graph->n_outputs, options->output_count);
    if (table->graph->n_outputs == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "the graph has no outputs");
    dependency_info *dependencies =
        clmlp_memory_pool_allocate(&selection->pool, table->symbol_count, sizeof *dependencies);
    selection->outputs =
        clmlp_memory_pool_allocate(&selection->pool, max_output_count, sizeof(onnx_symbol *));
    selection->notes =
        clmlp_memory_pool_allocate(&selection->pool, max_output_count, sizeof *selection->notes);
    if (!dependencies || !selection->outputs || !selection->notes)
        return CLMLP_NO_MEMORY(err, "the list of outputs");
    for (size_t i = 0; i < table->symbol_count; i++)
        table->symbols[i].is_needed = false;
    propagate_dependencies(table, dependencies);
    CLMLP_TRY(options->output_count
                  ? select_named_outputs(table, dependencies, options, selection, err)
                  : select_computable_outputs(table, dependencies, selection, err));
    clmlp_onnx_mark_needed(table);
    return CLMLP_OK;
}
