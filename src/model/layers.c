/* Describes a graph as layers. An operation belongs to the last DENSE that it depends on. */
#include "model/layers.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define NO_INDEX SIZE_MAX

static size_t select_later_layer(size_t a, size_t b)
{
    return a == NO_INDEX ? b : b == NO_INDEX ? a : clmlp_max(a, b);
}

static void record_use_outside_layer(const size_t *dense_indices, size_t *activation_indices,
                                     size_t op_index)
{
    if (dense_indices[op_index] != NO_INDEX)
        activation_indices[dense_indices[op_index]] =
            clmlp_min(activation_indices[dense_indices[op_index]], op_index);
}

size_t *clmlp_find_activation_op_indices(const clmlp_model *model)
{
    size_t *dense_indices = clmlp_allocate_zeroed(model->op_count, sizeof *dense_indices);
    size_t *activation_indices =
        dense_indices ? clmlp_allocate_zeroed(model->op_count, sizeof *activation_indices) : NULL;
    for (size_t i = 0; activation_indices && i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        activation_indices[i] = NO_INDEX;
        dense_indices[i] = op->kind == OP_DENSE ? i : NO_INDEX;
        for (size_t k = 0; k < op->operand_count; k++)
            if (clmlp_is_op_result(op->operands[k]))
                dense_indices[i] =
                    select_later_layer(dense_indices[i], dense_indices[op->operands[k].index]);
        bool ends_layer = clmlp_op_get_type_rule(op) == TYPE_RULE_INDEX ||
                          (op->kind == OP_GATHER && op->operand_count > 1);
        for (size_t k = 0; k < op->operand_count; k++)
            if (clmlp_is_op_result(op->operands[k]) &&
                (ends_layer || dense_indices[op->operands[k].index] != dense_indices[i]))
                record_use_outside_layer(dense_indices, activation_indices, op->operands[k].index);
    }
    for (size_t i = 0; activation_indices && i < model->output_count; i++)
        if (!model->outputs[i].port.constant)
            record_use_outside_layer(dense_indices, activation_indices, model->outputs[i].op_index);
    for (size_t i = 0; activation_indices && i < model->op_count; i++)
        activation_indices[i] =
            dense_indices[i] == NO_INDEX ? NO_INDEX : activation_indices[dense_indices[i]];
    free(dense_indices);
    return activation_indices;
}

static const char *get_display_name(const clmlp_op *op)
{
    if (op->composite_op_name)
        return op->composite_op_name;
    if (op->kind == OP_MAP)
        return clmlp_functions[op->function].name;
    if (op->kind == OP_REDUCE)
        return clmlp_reduction_names[op->reduction];
    if (op->kind == OP_GATHER && op->operand_count > 1)
        return "concat";
    return clmlp_op_kinds[op->kind].name;
}

static void append_unless_repeated(char *list, size_t capacity, const char *name)
{
    const char *space = strrchr(list, ' ');
    if (strcmp(space ? space + 1 : list, name) != 0)
        clmlp_append_list_item(list, capacity, "%s", name);
}

static void merge_links(clmlp_links *links, const clmlp_links *new_links,
                        size_t excluded_link_index)
{
    for (size_t i = 0; i < new_links->count && links->count < CLMLP_MAX_LINKS; i++) {
        size_t k = 0;
        while (k < links->count && links->sources[k] != new_links->sources[i])
            k++;
        if (k == links->count && new_links->sources[i] != excluded_link_index)
            links->sources[links->count++] = new_links->sources[i];
    }
}

/* `layer_indices` is indexed by an activation's value index. Returns false when out of memory. */
static bool link_layers(const clmlp_model *model, const size_t *activation_indices,
                        const size_t *layer_indices, clmlp_layer *layers)
{
    clmlp_links *links = clmlp_allocate_zeroed(model->op_count, sizeof *links);
    if (!links)
        return false;
    for (size_t i = 0; i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        if (op->kind == OP_INPUT)
            links[i] = (clmlp_links){1, {i}};
        for (size_t k = 0; k < op->operand_count; k++)
            if (clmlp_is_op_result(op->operands[k]))
                merge_links(&links[i], &links[op->operands[k].index], NO_INDEX);
        if (op->kind != OP_DENSE && activation_indices[i] != i)
            continue;
        clmlp_layer *layer = &layers[layer_indices[activation_indices[i]]];
        size_t layer_link_index = model->input_count + layer_indices[activation_indices[i]];
        merge_links(op->kind == OP_DENSE ? &layer->reads : &layer->joins, &links[i],
                    layer_link_index);
        links[i] = (clmlp_links){1, {layer_link_index}};
    }
    for (size_t i = 0; i < model->output_count; i++) {
        const clmlp_links *output_links = &links[model->outputs[i].op_index];
        for (size_t k = 0; !model->outputs[i].port.constant && k < output_links->count; k++)
            if (output_links->sources[k] >= model->input_count)
                layers[output_links->sources[k] - model->input_count].is_output = true;
    }
    free(links);
    return true;
}

clmlp_status clmlp_model_layers(const clmlp_model *model, clmlp_layer *layers, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    if (model->layer_count == 0)
        return CLMLP_OK;
    CLMLP_REQUIRE_NON_NULL(layers, err);
    size_t *activation_indices = clmlp_find_activation_op_indices(model);
    size_t *layer_indices = clmlp_allocate_zeroed(model->op_count, sizeof *layer_indices);
    bool allocated = activation_indices && layer_indices;
    clmlp_layer pending_layer = {0};
    for (size_t i = 0, layer_count = 0; allocated && i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        if (op->kind == OP_DENSE) {
            pending_layer.name = op->name;
            pending_layer.inputs = clmlp_op_get_input_width(model, op);
            pending_layer.outputs = op->width;
            pending_layer.has_bias = op->operand_count > 2;
            layer_indices[activation_indices[i]] = layer_count;
            layers[layer_count++] = pending_layer;
            pending_layer = (clmlp_layer){0};
        } else if (activation_indices[i] != NO_INDEX && i <= activation_indices[i]) {
            append_unless_repeated(layers[layer_indices[activation_indices[i]]].activation,
                                   sizeof pending_layer.activation, get_display_name(op));
        } else if (op->kind != OP_INPUT) {
            append_unless_repeated(pending_layer.before, sizeof pending_layer.before,
                                   get_display_name(op));
        }
    }
    allocated = allocated && link_layers(model, activation_indices, layer_indices, layers);
    free(activation_indices);
    free(layer_indices);
    return allocated ? CLMLP_OK : CLMLP_NO_MEMORY(err, "the list of layers");
}
