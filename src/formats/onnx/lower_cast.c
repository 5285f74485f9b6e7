/* Conversions between element types. A value stays in the model's precision, so a narrowing cast
 * rounds or wraps it, and any other cast changes only its declared type. */
#include "formats/onnx/lowering.h"

#include <math.h>
#include <string.h>

/* Returns true if every value of the type `source` is stored exactly as the type `target`. */
static bool is_widening(clmlp_type source, clmlp_type target)
{
    if (source == CLMLP_BOOL || target == CLMLP_FLOAT64)
        return true;
    bool keeps_fraction_and_sign =
        clmlp_type_is_float(target) ||
        (!clmlp_type_is_float(source) &&
         (clmlp_type_is_signed_integer(target) || !clmlp_type_is_signed_integer(source)));
    return keeps_fraction_and_sign && clmlp_get_type_size(target) > clmlp_get_type_size(source);
}

/* A double would lose the low bits of a 64-bit integer. */
static uint64_t get_integer_bits(const clmlp_tensor *tensor, size_t index)
{
    if (tensor->type == CLMLP_INT64 || tensor->type == CLMLP_UINT64)
        return ((const uint64_t *)tensor->data)[index];
    return (uint64_t)(int64_t)clmlp_tensor_get(tensor, index);
}

const symbolic_tensor *clmlp_onnx_cast_constant(onnx_importer *importer, const symbolic_tensor *x,
                                                clmlp_type type)
{
    size_t count = clmlp_symbolic_count_elements(x);
    size_t size = clmlp_get_type_size(type);
    bool is_integer_to_integer = !clmlp_type_is_float(x->type) && !clmlp_type_is_float(type);
    clmlp_tensor *tensor = clmlp_onnx_create_tensor(importer, type, count);
    for (size_t i = 0; i < count; i++) {
        if (is_integer_to_integer)
            memcpy((char *)tensor->data + i * size,
                   &(uint64_t){get_integer_bits(x->constant->tensor, i)}, size);
        else
            clmlp_tensor_set(tensor, i, clmlp_tensor_get(x->constant->tensor, i));
    }
    symbolic_tensor *result =
        clmlp_symbolic_wrap_tensor(importer, type, &x->dims, tensor, x->constant->name);
    result->is_transposed = x->is_transposed;
    result->constant->symbolic_dim_masks = x->constant->symbolic_dim_masks;
    return result;
}

static const symbolic_tensor *change_declared_type(onnx_importer *importer,
                                                   const symbolic_tensor *x, clmlp_type type)
{
    symbolic_tensor *result = clmlp_symbolic_copy(importer, x);
    result->type = type;
    if (type == CLMLP_FLOAT64 && !x->constant)
        importer->builder.model->precision = type;
    return result;
}

/* Reduces the integers x modulo the range of `type`. Every operation is exact. */
static const symbolic_tensor *build_wraparound(onnx_importer *importer, const symbolic_tensor *x,
                                               clmlp_type type)
{
    double modulus = ldexp(1, 8 * (int)clmlp_get_type_size(type));
    bool is_signed = clmlp_type_is_signed_integer(type);
    if (!is_signed && clmlp_type_is_signed_integer(x->type) && modulus > (double)CLMLP_MAX_WIDTH)
        ABORT_UNSUPPORTED(importer, "a cast from %s to %s is not supported",
                          clmlp_type_name(x->type), clmlp_type_name(type));
    x = change_declared_type(importer, x, CLMLP_FLOAT32);
    const symbolic_tensor *quotient =
        SYMBOLIC_MAP(importer, is_signed ? FN_ROUND : FN_FLOOR,
                     clmlp_symbolic_map_with_scalar(importer, FN_MUL, x, 1 / modulus));
    x = SYMBOLIC_MAP(importer, FN_SUB, x,
                     clmlp_symbolic_map_with_scalar(importer, FN_MUL, quotient, modulus));
    return is_signed
               ? SYMBOLIC_MAP(importer, FN_WHERE,
                              clmlp_symbolic_map_with_scalar(importer, FN_EQUAL, x, modulus / 2),
                              SYMBOLIC_MAP(importer, FN_NEG, x), x)
               : x;
}

static const symbolic_tensor *build_narrowing(onnx_importer *importer, const symbolic_tensor *x,
                                              clmlp_type type)
{
    if (clmlp_type_is_float(type))
        return SYMBOLIC_MAP(importer,
                            type == CLMLP_FLOAT32   ? FN_ROUND_FLOAT32
                            : type == CLMLP_FLOAT16 ? FN_ROUND_FLOAT16
                                                    : FN_ROUND_BFLOAT16,
                            change_declared_type(importer, x, type));
    /* ONNX leaves the result undefined for a floating-point value that is out of range. */
    if (clmlp_type_is_float(x->type))
        return SYMBOLIC_MAP(
            importer, FN_WHERE, clmlp_symbolic_map_with_scalar(importer, FN_LESS, x, 0),
            SYMBOLIC_MAP(importer, FN_CEIL, x), SYMBOLIC_MAP(importer, FN_FLOOR, x));
    bool is_index = importer->builder.model->ops[x->op_result.index].type == VALUE_INDEX;
    return is_index && type == CLMLP_INT32 ? x : build_wraparound(importer, x, type);
}

const symbolic_tensor *clmlp_onnx_build_cast(onnx_importer *importer, const symbolic_tensor *x,
                                             clmlp_type type)
{
    if (type == x->type)
        return x;
    if (type == CLMLP_STRING || x->type == CLMLP_STRING)
        ABORT_UNSUPPORTED(importer, "casts to and from strings are not supported");
    if (type == CLMLP_BOOL)
        return clmlp_onnx_build_not(importer, clmlp_onnx_build_not(importer, x));
    /* A float64 net receives its float32 inputs as doubles, which may have more digits. */
    if (x->type == CLMLP_FLOAT32 && type == CLMLP_FLOAT64 && !x->constant && !x->label_table &&
        x->op_result.kind == OPERAND_OP_RESULT &&
        importer->builder.model
                ->ops[clmlp_find_column_source_op(importer->builder.model, x->op_result.index,
                                                  &(size_t){0})]
                .kind == OP_INPUT)
        x = SYMBOLIC_MAP(importer, FN_ROUND_FLOAT32, x);
    if (is_widening(x->type, type))
        return change_declared_type(importer, x, type);
    if (x->constant)
        return clmlp_onnx_cast_constant(importer, x, type);
    if (!x->label_table)
        return change_declared_type(importer, build_narrowing(importer, x, type), type);
    symbolic_tensor *result = clmlp_symbolic_copy(importer, x);
    result->type = type;
    result->label_table = clmlp_onnx_build_cast(importer, x->label_table, type);
    return result;
}

static const symbolic_tensor *lower_cast(onnx_importer *importer, int is_cast_like)
{
    clmlp_type type;
    if (is_cast_like)
        type = clmlp_onnx_get_input(importer, 1)->type;
    else if (!clmlp_onnx_decode_type(clmlp_onnx_get_int_attribute(importer, "to", 0), &type))
        ABORT_UNSUPPORTED(importer, "ONNX element type %lld is not supported",
                          (long long)clmlp_onnx_get_int_attribute(importer, "to", 0));
    return clmlp_onnx_build_cast(importer, clmlp_onnx_get_input(importer, 0), type);
}

const onnx_operator clmlp_onnx_cast_operators[] = {
    {"Cast", lower_cast, false, "to saturate round_mode"},
    {"CastLike", lower_cast, true, "saturate round_mode"},
    {0},
};
