#include "formats/onnx/vocabulary.h"

#include "base/text.h"
#include "formats/onnx/node.h"

#include <stdlib.h>
#include <string.h>

/* With no `items`, it only counts. */
typedef struct string_collector {
    const char **items;
    size_t count;
} string_collector;

static void add_strings(string_collector *c, char *const *strings, size_t count)
{
    for (size_t i = 0; i < count; i++, c->count++)
        if (c->items)
            c->items[c->count] = strings[i];
}

static void add_attribute_strings(string_collector *c, const onnx_importer *importer,
                                  const char *name)
{
    const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, name);
    if (attribute)
        add_strings(c, attribute->strings, attribute->n_strings);
}

static void add_node_strings(string_collector *c, onnx_importer *importer)
{
    const onnx_node *node = importer->node;
    const char *type = clmlp_get_string_or_empty(node->op_type);
    add_attribute_strings(c, importer, "cats_strings");
    add_attribute_strings(c, importer, "keys_strings");
    add_attribute_strings(c, importer, "values_strings");
    if (clmlp_onnx_find_attribute(importer, "values_strings")) {
        const char *text = clmlp_onnx_get_string_attribute(importer, "default_string", "_Unused");
        char *copy = clmlp_onnx_allocate(importer, &importer->persistent_pool, strlen(text) + 1, 1);
        add_strings(c, &(char *){memcpy(copy, text, strlen(text) + 1)}, 1);
    }
    for (size_t i = 0;
         (strcmp(type, "Where") == 0 || strcmp(type, "Equal") == 0) && i < node->n_inputs; i++) {
        const onnx_symbol *symbol =
            clmlp_onnx_find_symbol(&importer->symbol_table, node->inputs[i]);
        if (symbol && symbol->initializer)
            add_strings(c, symbol->initializer->string_data, symbol->initializer->n_string_data);
    }
}

static void collect_strings(string_collector *c, onnx_importer *importer)
{
    const onnx_node *current_node = importer->node;
    const onnx_graph *graph = importer->symbol_table.graph;
    for (size_t i = 0; i < graph->n_nodes; i++) {
        importer->node = graph->nodes[i];
        if (clmlp_onnx_is_node_needed(&importer->symbol_table, importer->node))
            add_node_strings(c, importer);
    }
    importer->node = current_node;
}

const symbolic_tensor *clmlp_onnx_get_vocabulary(onnx_importer *importer)
{
    if (importer->vocabulary)
        return importer->vocabulary;
    string_collector c = {0};
    collect_strings(&c, importer);
    if (c.count > CLMLP_MAX_WIDTH)
        ABORT_IMPORT(importer, CLMLP_ERROR_LIMIT, "%zu strings exceed the limit of %zu", c.count,
                     CLMLP_MAX_WIDTH);
    clmlp_tensor *tensor = clmlp_onnx_create_tensor(importer, CLMLP_STRING, c.count);
    c = (string_collector){tensor->data};
    collect_strings(&c, importer);
    qsort(c.items, c.count, sizeof *c.items, clmlp_compare_strings);
    tensor->count = 0;
    for (size_t i = 0; i < c.count; i++)
        if (i == 0 || strcmp(c.items[i], c.items[tensor->count - 1]) != 0)
            c.items[tensor->count++] = c.items[i];
    return importer->vocabulary = clmlp_symbolic_wrap_tensor(
               importer, CLMLP_STRING, &(shape){1, {{tensor->count}}}, tensor, "vocabulary");
}

double clmlp_onnx_encode_string(onnx_importer *importer, const char *text)
{
    const clmlp_tensor *strings = clmlp_onnx_get_vocabulary(importer)->constant->tensor;
    return (double)clmlp_find_sorted_string(strings->data, strings->count, text);
}

const symbolic_tensor *clmlp_onnx_encode_strings(onnx_importer *importer, const symbolic_tensor *t)
{
    if (!t->constant) {
        if (t->label_table && t->label_table != importer->vocabulary)
            ABORT_UNSUPPORTED(importer,
                              "it computes with string class labels, which can only be outputs");
        return clmlp_symbolic_wrap_op_result(importer, CLMLP_FLOAT32, &t->dims, t->op_result);
    }
    symbolic_tensor *indices = clmlp_symbolic_create_constant(importer, CLMLP_FLOAT32, &t->dims);
    indices->is_transposed = t->is_transposed;
    for (size_t i = 0; i < clmlp_symbolic_count_elements(t); i++) {
        double index =
            clmlp_onnx_encode_string(importer, ((const char *const *)t->constant->tensor->data)[i]);
        if (index < 0)
            ABORT_UNSUPPORTED(importer, "its constant strings must be an initializer");
        clmlp_symbolic_set_element(importer, indices, i, index, 0);
    }
    return indices;
}
