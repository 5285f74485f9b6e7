#include "formats/onnx/node.h"

#include <math.h>
#include <string.h>

const symbolic_tensor *clmlp_onnx_load_constant(onnx_importer *importer, onnx_symbol *symbol,
                                                onnx_tensor *message)
{
    enum { FOLDING_BUDGET_PER_ELEMENT = 8 };
    if (!symbol->tensor) {
        clmlp_status status =
            clmlp_onnx_extract_tensor(message, importer->source, importer->bytes_read_by_path,
                                      &symbol->tensor, importer->err);
        if (status != CLMLP_OK) {
            /* The error concerns the tensor, so the message must not name the current node. */
            importer->node = NULL;
            importer->has_invalid_tensor = true;
            clmlp_onnx_abort_import(importer, status);
        }
    }
    shape dims = {message->n_dims};
    for (size_t i = 0; i < dims.rank; i++)
        dims.axes[i].size = (size_t)message->dims[i];
    importer->constant_folding_budget += FOLDING_BUDGET_PER_ELEMENT * symbol->tensor->count;
    return clmlp_symbolic_wrap_tensor(importer, symbol->tensor->type, &dims, symbol->tensor,
                                      symbol->name);
}

static void bind_symbol(onnx_symbol *symbol, const symbolic_tensor *t)
{
    symbol->lowered_tensor = t;
    if (!t || !t->constant || t->constant->source.name || t->is_transposed ||
        !clmlp_type_is_float(t->type))
        return;
    t->constant->source = (clmlp_parameter_source){symbol->name, 1, t->type, t->dims.rank};
    for (size_t i = 0; i < t->dims.rank; i++)
        t->constant->source.shape[i] = (int64_t)t->dims.axes[i].size;
}

const symbolic_tensor *clmlp_onnx_resolve_symbol(onnx_importer *importer, onnx_symbol *symbol)
{
    if (!symbol->lowered_tensor && symbol->initializer)
        bind_symbol(symbol, clmlp_onnx_load_constant(importer, symbol, symbol->initializer));
    if (!symbol->lowered_tensor)
        ABORT_UNSUPPORTED(importer, "tensor '%s' is not computed by any supported node",
                          symbol->name);
    return symbol->lowered_tensor;
}

const symbolic_tensor *clmlp_onnx_get_optional_input(onnx_importer *importer, size_t input_index)
{
    if (input_index >= importer->node->n_inputs || !*importer->node->inputs[input_index])
        return NULL;
    return clmlp_onnx_resolve_symbol(
        importer,
        clmlp_onnx_find_symbol(&importer->symbol_table, importer->node->inputs[input_index]));
}

const symbolic_tensor *clmlp_onnx_get_input(onnx_importer *importer, size_t input_index)
{
    const symbolic_tensor *input = clmlp_onnx_get_optional_input(importer, input_index);
    if (!input)
        ABORT_INVALID(importer, "input %zu is missing", input_index + 1);
    return input;
}

void clmlp_onnx_set_output(onnx_importer *importer, size_t output_index,
                           const symbolic_tensor *result)
{
    /* Weights that are cast to another type are still stored in the original tensor. */
    const symbolic_tensor *x = strncmp(importer->node->op_type, "Cast", strlen("Cast")) == 0
                                   ? clmlp_onnx_get_input(importer, 0)
                                   : NULL;
    if (x && x->constant && result->constant && x->is_transposed == result->is_transposed &&
        clmlp_type_is_float(result->type))
        result->constant->source = x->constant->source;
    if (output_index < importer->node->n_outputs && *importer->node->outputs[output_index])
        bind_symbol(
            clmlp_onnx_find_symbol(&importer->symbol_table, importer->node->outputs[output_index]),
            result);
}

const onnx_attribute *clmlp_onnx_find_attribute(const onnx_importer *importer, const char *name)
{
    for (size_t i = 0; i < importer->node->n_attributes; i++)
        if (strcmp(clmlp_get_string_or_empty(importer->node->attributes[i]->name), name) == 0)
            return importer->node->attributes[i];
    return NULL;
}

int64_t clmlp_onnx_get_int_attribute(const onnx_importer *importer, const char *name,
                                     int64_t default_value)
{
    const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, name);
    return attribute ? attribute->i : default_value;
}

double clmlp_onnx_get_float_attribute(const onnx_importer *importer, const char *name,
                                      float default_value)
{
    const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, name);
    if (!attribute)
        return default_value;
    return attribute->has_i && !attribute->has_f ? (double)attribute->i : attribute->f;
}

const char *clmlp_onnx_get_string_attribute(onnx_importer *importer, const char *name,
                                            const char *default_value)
{
    const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, name);
    if (!attribute)
        return default_value;
    char *text = clmlp_onnx_allocate(importer, &importer->scratch_pool, attribute->s.len + 1, 1);
    return attribute->s.len ? memcpy(text, attribute->s.data, attribute->s.len) : text;
}

int_list clmlp_onnx_get_int_list(onnx_importer *importer, const char *name, size_t input_index)
{
    const onnx_attribute *attribute = clmlp_onnx_find_attribute(importer, name);
    if (attribute)
        return (int_list){attribute->ints, attribute->n_ints, true};
    const symbolic_tensor *list = clmlp_onnx_get_optional_input(importer, input_index);
    if (!list)
        return (int_list){0};
    size_t count =
        clmlp_symbolic_count_elements(clmlp_symbolic_require_integers(importer, list, name));
    clmlp_onnx_consume_constant_folding_budget(importer, count);
    int64_t *items = clmlp_onnx_allocate(importer, &importer->scratch_pool, count, sizeof *items);
    /* INT64_MAX means "to the end of the axis", so clamping does not change the result. */
    for (size_t i = 0; i < count; i++)
        items[i] = (int64_t)fmax(
            -0x1p53, fmin(clmlp_symbolic_get_concrete_element(importer, list, i), 0x1p53));
    return (int_list){items, count, true};
}

size_t clmlp_onnx_resolve_axis(onnx_importer *importer, int64_t signed_axis, size_t rank)
{
    if (signed_axis < -(int64_t)rank || signed_axis >= (int64_t)rank)
        ABORT_INVALID(importer, "axis %lld is out of range for rank %zu", (long long)signed_axis,
                      rank);
    return (size_t)(signed_axis < 0 ? signed_axis + (int64_t)rank : signed_axis);
}

unsigned clmlp_onnx_resolve_axis_mask(onnx_importer *importer, int_list signed_axes, size_t rank)
{
    unsigned axis_mask = 0;
    for (size_t i = 0; i < signed_axes.count; i++)
        axis_mask |= 1U << clmlp_onnx_resolve_axis(importer, signed_axes.items[i], rank);
    return axis_mask;
}
