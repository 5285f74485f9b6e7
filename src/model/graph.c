#include "model/graph.h"

#include <stdlib.h>
#include <string.h>

size_t clmlp_get_operand_width(const clmlp_model *model, clmlp_operand operand)
{
    if (operand.kind == OPERAND_OP_RESULT)
        return model->ops[operand.index].width;
    return operand.kind == OPERAND_PARAMETER ? model->parameters[operand.index].tensor->count : 1;
}

size_t clmlp_op_get_input_width(const clmlp_model *model, const clmlp_op *op)
{
    return clmlp_get_operand_width(model, op->operands[0]);
}

size_t clmlp_op_count_weight_bytes(const clmlp_model *model, const clmlp_op *op)
{
    if (op->kind != OP_DENSE)
        return 0;
    return clmlp_op_get_input_width(model, op) * op->width * clmlp_get_type_size(model->precision);
}

uint64_t clmlp_op_count_flops(const clmlp_model *model, const clmlp_op *op)
{
    switch (clmlp_op_kinds[op->kind].flop_rule) {
    case FLOPS_MATMUL:
        return (uint64_t)2 * clmlp_op_get_input_width(model, op) * op->width;
    case FLOPS_PER_GRID_CORNER:
        return (uint64_t)2 * op->width << clmlp_op_get_input_width(model, op);
    case FLOPS_PER_OUTPUT:
        return clmlp_is_map(op, FN_IDENTITY) ? 0 : op->width;
    case FLOPS_PER_INPUT:
        return clmlp_op_get_input_width(model, op);
    case FLOPS_NONE:
        break;
    }
    return 0;
}

clmlp_type_rule clmlp_op_get_type_rule(const clmlp_op *op)
{
    clmlp_type_rule rule = clmlp_op_kinds[op->kind].result_type_rule;
    return rule == TYPE_RULE_FUNCTION ? clmlp_functions[op->function].result_type_rule : rule;
}

bool clmlp_is_pointwise_with_width(const clmlp_model *model, const clmlp_op *op, size_t width)
{
    for (size_t k = 0; k < op->operand_count; k++)
        if (clmlp_is_op_result(op->operands[k]) &&
            clmlp_get_operand_width(model, op->operands[k]) != width)
            return false;
    return op->kind == OP_MAP && op->width == width;
}

bool clmlp_is_int8_dense_layer(const clmlp_model *model, const clmlp_op *op)
{
    return op->kind == OP_DENSE &&
           model->parameters[op->operands[1].index].tensor->type == CLMLP_INT8 &&
           clmlp_is_map(&model->ops[op->operands[0].index], FN_QUANTIZE) &&
           clmlp_get_operand_width(model, model->ops[op->operands[0].index].operands[1]) == 1;
}

bool clmlp_is_relu_masked(const clmlp_model *model, size_t op_index)
{
    const clmlp_op *op = &model->ops[op_index];
    if (clmlp_is_map(op, FN_WHERE) && clmlp_is_op_result(op->operands[0]) &&
        clmlp_is_scalar_equal_to(op->operands[2], 0))
        op = &model->ops[op->operands[0].index];
    return clmlp_is_map(op, FN_RELU);
}

const clmlp_op *clmlp_match_sum_of_squares(const clmlp_model *model, clmlp_operand x)
{
    const clmlp_op *sum = clmlp_is_op_result(x) ? &model->ops[x.index] : NULL;
    if (!sum || sum->kind != OP_REDUCE ||
        (sum->reduction != REDUCE_SUM && sum->reduction != REDUCE_MEAN))
        return NULL;
    const clmlp_op *summand = &model->ops[sum->operands[0].index];
    bool is_square = clmlp_is_map(summand, FN_MUL) && clmlp_is_op_result(summand->operands[0]) &&
                     clmlp_is_op_result(summand->operands[1]) &&
                     summand->operands[0].index == summand->operands[1].index;
    return is_square ? sum : NULL;
}

bool clmlp_is_identity_permutation(const uint32_t *columns, size_t width)
{
    for (size_t i = 0; columns && i < width; i++)
        if (columns[i] != i)
            return false;
    return true;
}

const clmlp_port_binding *clmlp_get_port_binding(const clmlp_model *model, size_t index)
{
    return index < model->input_count ? &model->inputs[index]
                                      : &model->outputs[index - model->input_count];
}

const clmlp_port *clmlp_get_port(const clmlp_model *model, size_t index)
{
    return &clmlp_get_port_binding(model, index)->port;
}

bool clmlp_port_is_float_and_matches_name(const clmlp_port *port, const char *name)
{
    return clmlp_port_has_float_values(port) && (!name || strcmp(name, port->name) == 0);
}

double clmlp_get_constant_element(const clmlp_model *model, clmlp_operand operand, size_t column)
{
    if (operand.kind != OPERAND_PARAMETER)
        return operand.scalar;
    const clmlp_tensor *tensor = model->parameters[operand.index].tensor;
    return clmlp_tensor_get(tensor, tensor->count == 1 ? 0 : column);
}

double clmlp_read_dense_row_and_get_bias(const clmlp_model *model, const clmlp_op *op,
                                         size_t output_index, double *row)
{
    const clmlp_tensor *weights = model->parameters[op->operands[1].index].tensor;
    size_t input_width = clmlp_op_get_input_width(model, op);
    size_t offset = op->input_major ? output_index : output_index * input_width;
    size_t stride = op->input_major ? op->width : 1;
    for (size_t i = 0; i < input_width; i++)
        row[i] = clmlp_tensor_get(weights, offset + i * stride);
    return op->operand_count > 2 ? clmlp_get_constant_element(model, op->operands[2], output_index)
                                 : 0;
}

uint32_t *clmlp_count_op_uses(const clmlp_model *model)
{
    uint32_t *use_counts = clmlp_allocate_zeroed(model->op_count, sizeof *use_counts);
    if (!use_counts)
        return NULL;
    for (size_t i = 0; i < model->output_count; i++)
        if (!model->outputs[i].port.constant)
            use_counts[model->outputs[i].op_index]++;
    for (size_t i = model->op_count; i-- > 0;) {
        const clmlp_op *op = &model->ops[i];
        for (size_t k = 0; use_counts[i] && k < op->operand_count; k++)
            if (clmlp_is_op_result(op->operands[k]))
                use_counts[op->operands[k].index]++;
    }
    return use_counts;
}

clmlp_model_info clmlp_model_describe(const clmlp_model *model)
{
    if (!model)
        return (clmlp_model_info){0};
    clmlp_model_info info = {.inputs = model->input_count,
                             .outputs = model->output_count,
                             .layers = model->layer_count,
                             .precision = model->precision};
    for (size_t i = 0; i < model->parameter_count; i++)
        info.parameters += model->parameters[i].tensor->count;
    for (size_t i = 0; i < model->op_count; i++)
        info.flops_per_row += clmlp_op_count_flops(model, &model->ops[i]);
    return info;
}

const clmlp_port *clmlp_model_input(const clmlp_model *model, size_t index)
{
    return model && index < model->input_count ? &model->inputs[index].port : NULL;
}

const clmlp_port *clmlp_model_output(const clmlp_model *model, size_t index)
{
    return model && index < model->output_count ? &model->outputs[index].port : NULL;
}

const char *clmlp_model_note(const clmlp_model *model, size_t index)
{
    return model && index < model->note_count ? model->notes[index] : NULL;
}

const char *clmlp_model_get_data_path(const clmlp_model *model, size_t index)
{
    return model && index < model->data_paths.count ? model->data_paths.items[index] : NULL;
}

void clmlp_model_destroy(clmlp_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->parameter_count; i++)
        clmlp_tensor_release(model->parameters[i].tensor);
    clmlp_memory_pool_free(&model->pool);
    free(model->ops);
    free(model->parameters);
    free(model->inputs);
    free(model->outputs);
    free(model->notes);
    free(model->metadata.items);
    free(model->data_paths.items);
    free(model);
}

size_t clmlp_find_column_source_op(const clmlp_model *model, size_t op_index, size_t *column)
{
    while (model->ops[op_index].kind == OP_GATHER) {
        const clmlp_operand *operand = model->ops[op_index].operands;
        for (*column = model->ops[op_index].columns[*column];
             *column >= model->ops[operand->index].width; operand++)
            *column -= model->ops[operand->index].width;
        op_index = operand->index;
    }
    return op_index;
}
