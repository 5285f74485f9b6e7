#include "formats/onnx/symbolic_tensor.h"

#include <math.h>

symbolic_tensor *clmlp_symbolic_copy(onnx_importer *importer, const symbolic_tensor *original)
{
    symbolic_tensor *copy =
        clmlp_onnx_allocate(importer, &importer->persistent_pool, 1, sizeof *copy);
    *copy = *original;
    return copy;
}

symbolic_tensor *clmlp_symbolic_wrap_tensor(onnx_importer *importer, clmlp_type type,
                                            const shape *dims, clmlp_tensor *tensor,
                                            const char *name)
{
    constant_storage *constant =
        clmlp_onnx_allocate(importer, &importer->persistent_pool, 1, sizeof *constant);
    *constant = (constant_storage){tensor, name};
    return clmlp_symbolic_copy(importer, &(symbolic_tensor){type, *dims, constant});
}

symbolic_tensor *clmlp_symbolic_create_constant(onnx_importer *importer, clmlp_type type,
                                                const shape *dims)
{
    clmlp_type storage_type = type == CLMLP_FLOAT64       ? type
                              : clmlp_type_is_float(type) ? CLMLP_FLOAT32
                                                          : CLMLP_INT64;
    if (type == CLMLP_STRING)
        ABORT_UNSUPPORTED(importer,
                          "constant strings are supported only as class labels and categories");
    const char *name =
        importer->node && importer->node->n_outputs ? importer->node->outputs[0] : "constant";
    return clmlp_symbolic_wrap_tensor(
        importer, type, dims,
        clmlp_onnx_create_tensor(importer, storage_type, clmlp_shape_count_elements(dims)), name);
}

const symbolic_tensor *clmlp_symbolic_create_scalar(onnx_importer *importer, clmlp_type type,
                                                    double number)
{
    symbolic_tensor *scalar = clmlp_symbolic_create_constant(importer, type, &(shape){0});
    clmlp_symbolic_set_element(importer, scalar, 0, number, 0);
    return scalar;
}

const symbolic_tensor *clmlp_symbolic_wrap_op_result(onnx_importer *importer, clmlp_type type,
                                                     const shape *dims, clmlp_operand value)
{
    if (importer->builder.status != CLMLP_OK)
        clmlp_onnx_abort_import(importer, importer->builder.status);
    if (type == CLMLP_FLOAT64)
        importer->builder.model->precision = CLMLP_FLOAT64;
    return clmlp_symbolic_copy(importer, &(symbolic_tensor){type, *dims, .op_result = value});
}

size_t clmlp_symbolic_count_elements(const symbolic_tensor *t)
{
    return clmlp_shape_count_elements(&t->dims);
}

const symbolic_tensor *clmlp_symbolic_require_constant(onnx_importer *importer,
                                                       const symbolic_tensor *t,
                                                       const char *input_description)
{
    if (!t->constant)
        ABORT_UNSUPPORTED(importer, "its %s must be constant, not computed from the inputs",
                          input_description);
    return t;
}

const symbolic_tensor *clmlp_symbolic_require_integers(onnx_importer *importer,
                                                       const symbolic_tensor *t,
                                                       const char *input_description)
{
    if (clmlp_type_is_float(t->type) || t->type == CLMLP_STRING)
        ABORT_INVALID(importer, "its %s must be integers, not %s", input_description,
                      clmlp_type_name(t->type));
    return clmlp_symbolic_require_constant(importer, t, input_description);
}

double clmlp_symbolic_get_element(const symbolic_tensor *t, size_t index,
                                  unsigned *symbolic_dim_mask)
{
    size_t column_count = t->dims.axes[1].size;
    if (t->is_transposed)
        index = index % column_count * t->dims.axes[0].size + index / column_count;
    *symbolic_dim_mask =
        t->constant->symbolic_dim_masks ? t->constant->symbolic_dim_masks[index] : 0;
    return clmlp_tensor_get(t->constant->tensor, index);
}

double clmlp_symbolic_get_concrete_element(onnx_importer *importer, const symbolic_tensor *t,
                                           size_t index)
{
    unsigned symbolic_dim_mask;
    double number = clmlp_symbolic_get_element(t, index, &symbolic_dim_mask);
    if (symbolic_dim_mask)
        ABORT_CROSS_ROW_DEPENDENCY(importer, "computes with the length of");
    if (t->type == CLMLP_STRING)
        ABORT_UNSUPPORTED(importer,
                          "constant strings are supported only as class labels and categories");
    return number;
}

void clmlp_symbolic_set_element(onnx_importer *importer, symbolic_tensor *t, size_t index,
                                double number, unsigned symbolic_dim_mask)
{
    constant_storage *constant = t->constant;
    clmlp_tensor_set(constant->tensor, index, number);
    if (symbolic_dim_mask && !constant->symbolic_dim_masks)
        constant->symbolic_dim_masks =
            clmlp_onnx_allocate(importer, &importer->persistent_pool, constant->tensor->count, 1);
    if (symbolic_dim_mask)
        constant->symbolic_dim_masks[index] = (uint8_t)symbolic_dim_mask;
}

clmlp_operand clmlp_symbolic_build_parameter(onnx_importer *importer, const symbolic_tensor *t)
{
    constant_storage *constant = t->constant;
    if (constant->parameter.kind != OPERAND_NONE)
        return constant->parameter;
    bool is_concrete_float = clmlp_type_is_float(t->type) && !constant->symbolic_dim_masks;
    for (size_t i = 0; !is_concrete_float && i < clmlp_symbolic_count_elements(t); i++) {
        double magnitude = fabs(clmlp_symbolic_get_concrete_element(importer, t, i));
        if (magnitude >= 0x1p53 && !clmlp_type_is_float(t->type))
            ABORT_UNSUPPORTED(
                importer,
                "integers of magnitude 2^53 or more are not exactly representable in float64");
        if (magnitude > (double)CLMLP_MAX_WIDTH && !clmlp_type_is_float(t->type))
            importer->builder.model->precision = CLMLP_FLOAT64;
    }
    constant->parameter = clmlp_build_parameter(&importer->builder, constant->name,
                                                clmlp_tensor_retain(constant->tensor));
    clmlp_build_set_parameter_source(&importer->builder, constant->parameter, &constant->source);
    constant->tensor->is_unchanged_from_onnx = true;
    return constant->parameter;
}

clmlp_operand clmlp_symbolic_build_op_result(onnx_importer *importer, const symbolic_tensor *t)
{
    if (t->label_table && t->label_table != importer->vocabulary) {
        if (t->type == CLMLP_STRING)
            ABORT_UNSUPPORTED(importer,
                              "it computes with string class labels, which can only be outputs");
        clmlp_builder *builder = &importer->builder;
        clmlp_operand indices = BUILD_MAP(
            builder, FN_WHERE, BUILD_MAP(builder, FN_LESS, t->op_result, clmlp_make_scalar(0)),
            clmlp_make_scalar(NAN), t->op_result);
        return clmlp_build_lookup(builder, NULL, indices,
                                  clmlp_symbolic_build_parameter(importer, t->label_table), 1,
                                  INDEX_CHECK_NONE);
    }
    if (!t->constant)
        return t->op_result;
    return BUILD_MAP(
        &importer->builder, FN_IDENTITY,
        clmlp_symbolic_build_parameter(importer, clmlp_symbolic_reshape(importer, t, &t->dims)));
}

bool clmlp_symbolic_is_filled_with(onnx_importer *importer, const symbolic_tensor *t, double number)
{
    for (size_t i = 0; t->constant && i < clmlp_symbolic_count_elements(t); i++)
        if (clmlp_symbolic_get_concrete_element(importer, t, i) != number)
            return false;
    return t->constant != NULL;
}

const symbolic_tensor *clmlp_symbolic_change_declared_type(onnx_importer *importer,
                                                           const symbolic_tensor *t,
                                                           clmlp_type type)
{
    if (t->type == CLMLP_STRING)
        ABORT_UNSUPPORTED(importer, "it needs numbers, not strings");
    if (!t->constant)
        return clmlp_symbolic_wrap_op_result(importer, type, &t->dims,
                                             clmlp_symbolic_build_op_result(importer, t));
    symbolic_tensor *result = clmlp_symbolic_copy(importer, t);
    result->type = type;
    return result;
}
