#include "kernels/common/source.h"

#include <inttypes.h>

DECLARE_EMBEDDED_SOURCE(common_common);
DECLARE_EMBEDDED_SOURCE(math_elementary);
DECLARE_EMBEDDED_SOURCE(math_functions);
DECLARE_EMBEDDED_SOURCE(math_reduce);

void clmlp_write_definitions(clmlp_string_builder *source, const clmlp_definition *definitions,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        clmlp_string_append(source, "#define %s %zu\n", definitions[i].name, definitions[i].value);
}

void clmlp_write_common_source(clmlp_string_builder *source, clmlp_type precision,
                               size_t lane_count, size_t work_group_size)
{
    WRITE_DEFINITIONS(source, {"FLOAT64", precision == CLMLP_FLOAT64}, {"LANES", lane_count},
                      {"WORK_GROUP_SIZE", work_group_size});
    clmlp_string_append(source, "%s", clmlp_cl_common_common);
}

void clmlp_write_math_source(clmlp_string_builder *source)
{
    clmlp_string_append(source, "%s%s%s", clmlp_cl_math_elementary, clmlp_cl_math_functions,
                        clmlp_cl_math_reduce);
}

void clmlp_write_kernel_signature(clmlp_string_builder *source, const char *name,
                                  const clmlp_model *model, const clmlp_stage *stage)
{
    clmlp_string_append(
        source,
        "\nKERNEL void %s(uint row_count, uint rows_per_tile, "
        "__global const real *restrict weights, __global const real *restrict lookup_tables, "
        "__global vec *global_scratch, ulong2 random_state",
        name);
    for (size_t i = 0; i < stage->binding_count; i++)
        clmlp_string_append(source, ", __global %sreal *buffer%zu",
                            stage->bindings[i].value_index >= stage->first_op ? "" : "const ", i);
    for (size_t i = 0; i < stage->binding_count; i++)
        if (clmlp_binding_is_port(model, &stage->bindings[i]))
            clmlp_string_append(source, ", ulong4 layout%zu", i);
    clmlp_string_append(source, ")\n{\n");
}

void clmlp_write_temporary_buffer_layouts(clmlp_string_builder *source, const clmlp_model *model,
                                          const clmlp_stage *stage)
{
    for (size_t i = 0; i < stage->binding_count; i++)
        if (!clmlp_binding_is_port(model, &stage->bindings[i]))
            clmlp_string_append(source, "const ulong4 layout%zu = (ulong4)(0, %zu, 1, 0);\n", i,
                                clmlp_stage_count_row_elements(stage, model, &stage->bindings[i]));
}

/* A bit pattern is exact, and independent of the locale. */
static void write_scalar(clmlp_string_builder *source, clmlp_type precision, double scalar)
{
    const union {
        double value;
        uint64_t bits;
    } float64 = {scalar};
    const union {
        float value;
        uint32_t bits;
    } float32 = {(float)scalar};
    if (precision == CLMLP_FLOAT64)
        clmlp_string_append(source, "(vec)(as_double(0x%" PRIx64 "UL))", float64.bits);
    else
        clmlp_string_append(source, "(vec)(as_float(0x%" PRIx32 "u))", float32.bits);
}

void clmlp_write_pointwise_ops(clmlp_string_builder *source, const clmlp_model *model,
                               size_t base_op_index, size_t first_op, size_t end_op,
                               clmlp_operand_writer *write_operand, const void *context)
{
    for (size_t i = first_op; i < end_op; i++) {
        const clmlp_op *op = &model->ops[i];
        clmlp_string_append(source, "const vec t%zu = fn_%s(", i - base_op_index,
                            clmlp_functions[op->function].name);
        for (size_t k = 0; k < op->operand_count; k++) {
            clmlp_operand operand = op->operands[k];
            clmlp_string_append(source, "%s", k ? ", " : "");
            if (operand.kind == OPERAND_SCALAR)
                write_scalar(source, model->precision, operand.scalar);
            else if (clmlp_is_op_result(operand) && operand.index >= base_op_index)
                clmlp_string_append(source, "t%zu", operand.index - base_op_index);
            else
                write_operand(context, i, k);
        }
        clmlp_string_append(source, ");\n");
    }
}

const char *clmlp_get_reduction_name(const clmlp_op *op)
{
    if (op->kind == OP_ARGMAX)
        return "REDUCE_ARGMAX";
    switch (op->reduction) {
    case REDUCE_SUM:
        return "REDUCE_SUM";
    case REDUCE_MEAN:
        return "REDUCE_MEAN";
    case REDUCE_MAX:
        return "REDUCE_MAX";
    case REDUCE_L2_NORM:
        return "REDUCE_L2_NORM";
    case REDUCE_RMS:
        return "REDUCE_RMS";
    }
    return NULL;
}
