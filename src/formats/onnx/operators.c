#include "formats/onnx/operators.h"

#include "formats/onnx/lowering.h"

#include <stdio.h>
#include <string.h>

bool clmlp_onnx_is_default_domain(const char *domain)
{
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static onnx_operator find_operator(const onnx_node *node)
{
    static const onnx_operator *const operator_tables[] = {
        clmlp_onnx_pointwise_operators, clmlp_onnx_cast_operators,
        clmlp_onnx_shape_operators,     clmlp_onnx_indexing_operators,
        clmlp_onnx_matmul_operators,    clmlp_onnx_reduction_operators,
        clmlp_onnx_norm_operators,      clmlp_onnx_ml_operators,
        clmlp_onnx_encoder_operators,   clmlp_onnx_lookup_operators,
        clmlp_onnx_scatter_operators,   clmlp_onnx_axis_operators,
        clmlp_onnx_einsum_operators,    clmlp_onnx_quantized_operators,
        clmlp_onnx_recurrent_operators, clmlp_onnx_random_operators,
        clmlp_onnx_grid_operators};
    char name[128];
    bool is_default_domain = clmlp_onnx_is_default_domain(node->domain);
    snprintf(name, sizeof name, "%s%s%s", is_default_domain ? "" : node->domain,
             is_default_domain ? "" : ".", clmlp_get_string_or_empty(node->op_type));
    /* Each of clmlp's own functions has a suffix. */
    if (!is_default_domain && strcmp(node->domain, CLMLP_ONNX_DOMAIN) == 0)
        name[strcspn(name, "_")] = '\0';
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(operator_tables); i++)
        for (const onnx_operator *entry = operator_tables[i]; entry->name; entry++)
            if (*entry->name == *name && strcmp(entry->name, name) == 0)
                return *entry;
    clmlp_function function = clmlp_onnx_find_function(name);
    return (onnx_operator){.lower =
                               function < FN_COUNT ? clmlp_onnx_lower_pointwise_function : NULL,
                           .variant = (int)function};
}

bool clmlp_onnx_is_node_supported(const onnx_node *node)
{
    return find_operator(node).lower != NULL;
}

static bool supports_attribute(const onnx_operator *entry, const char *attribute)
{
    for (size_t i = 0;
         entry->lower == clmlp_onnx_lower_pointwise_function && i < CLMLP_MAX_ARITY - 1; i++)
        if (strcmp(clmlp_get_string_or_empty(clmlp_functions[entry->variant].attributes[i].name),
                   attribute) == 0)
            return true;
    size_t length = strlen(attribute);
    for (const char *token = entry->supported_attributes; token; token = strchr(token, ' ')) {
        token += *token == ' ';
        if (strcspn(token, " ") == length && strncmp(token, attribute, length) == 0)
            return true;
    }
    return false;
}

void clmlp_onnx_lower_node(onnx_importer *importer, const onnx_node *node)
{
    onnx_operator entry = find_operator(node);
    importer->node = node;
    for (size_t i = 0; i < node->n_attributes; i++)
        if (!supports_attribute(&entry, clmlp_get_string_or_empty(node->attributes[i]->name)))
            ABORT_UNSUPPORTED(importer, "its attribute '%s' is not supported",
                              clmlp_get_string_or_empty(node->attributes[i]->name));
    clmlp_onnx_set_output(importer, 0, entry.lower(importer, entry.variant));
    if (importer->builder.status != CLMLP_OK)
        clmlp_onnx_abort_import(importer, importer->builder.status);
    for (size_t i = 1; i < node->n_outputs; i++) {
        const onnx_symbol *output =
            clmlp_onnx_find_symbol(&importer->symbol_table, node->outputs[i]);
        if (output && output->is_needed && !output->lowered_tensor)
            ABORT_UNSUPPORTED(importer, "its output '%s' is not supported", output->name);
    }
    clmlp_memory_pool_free(&importer->scratch_pool);
    importer->builder.composite_op_name = NULL;
    importer->node = NULL;
}
