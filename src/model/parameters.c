/* Reads, replaces and converts a model's named parameters. */
#include "model/parameters.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

clmlp_parameter_info clmlp_model_parameter(const clmlp_model *model, size_t index)
{
    if (!model || index >= model->parameter_count)
        return (clmlp_parameter_info){0};
    const clmlp_parameter *parameter = &model->parameters[index];
    clmlp_parameter_info info = {parameter->name ? parameter->name : "", parameter->tensor->count};
    for (size_t i = 0; !info.inputs && i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        info.is_hash_grid |= op->kind == OP_GRID && op->operands[1].index == index;
        if (op->kind == OP_DENSE && op->operands[1].index == index) {
            info.inputs = clmlp_op_get_input_width(model, op);
            info.input_major = op->input_major;
        }
    }
    return info;
}

static clmlp_status find_parameter(const clmlp_model *model, const clmlp_values *values,
                                   size_t *index, clmlp_error *err)
{
    if (!values->name)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "values->name is NULL");
    if (!values->data)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "values->data is NULL for parameter '%s'",
                          values->name);
    char names[1024] = "";
    size_t match_count = 0;
    for (size_t i = 0; i < model->parameter_count; i++) {
        const char *name = model->parameters[i].name;
        if (name && strcmp(name, values->name) == 0) {
            *index = i;
            match_count++;
        }
    }
    for (size_t i = 0; match_count != 1 && i < model->parameter_count; i++)
        clmlp_append_list_item(names, sizeof names, "%s",
                               model->parameters[i].name ? model->parameters[i].name : "");
    if (match_count != 1)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "%zu parameters are named '%s', expected 1. The parameter names are %s",
                          match_count, values->name, names);
    if (values->type != CLMLP_FLOAT32 && values->type != CLMLP_FLOAT64)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "values->type for parameter '%s' is %s, expected float32 or float64",
                          values->name, clmlp_type_name(values->type));
    size_t count = model->parameters[*index].tensor->count;
    if (values->count != count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid values->count: parameter '%s' has %zu values, not %zu",
                          values->name, count, values->count);
    return CLMLP_OK;
}

static void convert_elements(clmlp_type destination_type, void *destination, clmlp_type source_type,
                             const void *source, size_t count)
{
    if (destination_type == source_type)
        memcpy(destination, source, count * clmlp_get_type_size(destination_type));
    for (size_t i = 0; destination_type != source_type && i < count; i++)
        clmlp_element_set(destination_type, destination, i,
                          clmlp_element_get(source_type, source, i));
}

clmlp_status clmlp_model_read_parameter(const clmlp_model *model, const clmlp_values *values,
                                        clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(values, err);
    size_t index = 0;
    CLMLP_TRY(find_parameter(model, values, &index, err));
    const clmlp_tensor *tensor = model->parameters[index].tensor;
    convert_elements(values->type, values->data, tensor->type, tensor->data, values->count);
    return CLMLP_OK;
}

clmlp_status clmlp_replace_parameter(clmlp_model *model, const clmlp_values *values,
                                     clmlp_type precision, clmlp_error *err)
{
    size_t index = 0;
    CLMLP_TRY(find_parameter(model, values, &index, err));
    clmlp_tensor *tensor = clmlp_tensor_create(
        precision == CLMLP_FLOAT64 ? precision : model->precision, values->count);
    if (!tensor)
        return CLMLP_NO_MEMORY(err, values->name);
    convert_elements(tensor->type, tensor->data, values->type, values->data, values->count);
    clmlp_tensor_release(model->parameters[index].tensor);
    model->parameters[index].tensor = tensor;
    return CLMLP_OK;
}

static clmlp_status convert_parameter_to_float16(clmlp_parameter *weights, clmlp_error *err)
{
    clmlp_tensor *original = weights->tensor;
    clmlp_tensor *converted = clmlp_tensor_create(CLMLP_FLOAT16, original->count);
    if (!converted)
        return CLMLP_NO_MEMORY(err, "half-precision weights");
    convert_elements(converted->type, converted->data, original->type, original->data,
                     original->count);
    weights->tensor = converted;
    clmlp_status status = CLMLP_OK;
    for (size_t i = 0; status == CLMLP_OK && i < converted->count; i++)
        if (isinf(clmlp_tensor_get(converted, i)) && !isinf(clmlp_tensor_get(original, i)))
            status = CLMLP_FAIL(
                err, CLMLP_ERROR_LIMIT,
                "parameter '%s' contains the weight %g, which exceeds the float16 maximum of 65504",
                weights->name ? weights->name : "", clmlp_tensor_get(original, i));
    clmlp_tensor_release(original);
    return status;
}

clmlp_status clmlp_convert_weights_to_float16(clmlp_model *model, clmlp_error *err)
{
    for (size_t i = 0; i < model->op_count; i++) {
        if (model->ops[i].kind != OP_DENSE)
            continue;
        clmlp_parameter *weights = &model->parameters[model->ops[i].operands[1].index];
        if (clmlp_get_type_size(weights->tensor->type) > 2)
            CLMLP_TRY(convert_parameter_to_float16(weights, err));
    }
    return CLMLP_OK;
}
