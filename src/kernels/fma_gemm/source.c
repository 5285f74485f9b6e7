#include "kernels/fma_gemm/source.h"

#include "kernels/common/source.h"

DECLARE_EMBEDDED_SOURCE(common_compensated_sum);
DECLARE_EMBEDDED_SOURCE(common_panels);
DECLARE_EMBEDDED_SOURCE(fma_gemm_fma_gemm);
DECLARE_EMBEDDED_SOURCE(fma_gemm_integer_dot);

typedef struct writer {
    clmlp_string_builder *source;
    const clmlp_model *model;
    const clmlp_stage *stage;
} writer;

/* Appends a binding's current row from the stage's first column on, its column stride, and the
 * current column. */
static void write_address_arguments(const writer *w, size_t binding_index)
{
    clmlp_string_append(w->source,
                        "buffer%zu + layout%zu.x + row * layout%zu.y + %zu * layout%zu.z, "
                        "layout%zu.z, column)",
                        binding_index, binding_index, binding_index, w->stage->first_output_column,
                        binding_index, binding_index);
}

static void write_operand(const void *context, size_t index, size_t k)
{
    const writer *w = context;
    clmlp_operand operand = w->model->ops[index].operands[k];
    if (operand.kind == OPERAND_PARAMETER) {
        clmlp_string_append(w->source, "*(__global const vec *)(weights + %zu + column)",
                            clmlp_stage_find_constant(w->stage, index, k)->offset);
        return;
    }
    clmlp_string_append(w->source, "load_vector(");
    write_address_arguments(w, clmlp_stage_find_binding(w->stage, operand.index));
}

static void write_kernel_header(const writer *w, const char *name)
{
    clmlp_write_kernel_signature(w->source, name, w->model, w->stage);
    clmlp_write_temporary_buffer_layouts(w->source, w->model, w->stage);
}

/* The layer's input is the first binding. */
static void write_tile_matmul(const writer *w)
{
    const clmlp_fma_tile *c = w->stage->config;
    WRITE(w,
          "__local vec tile[%zu];\n"
          "const uint task = (uint)GROUP_ID / INPUT_PARTITION_COUNT;\n"
          "const uint partition = REMAINDER_FROM_QUOTIENT((uint)GROUP_ID, task, "
          "INPUT_PARTITION_COUNT);\n"
          "const tile_position position = get_tile_position(task);\n"
          "vec results[RESULT_VECTOR_COUNT];\n"
          "compute_tile(results, buffer0, layout0, row_count, weights, position, "
          "INPUT_PARTITION_COUNT > 1 ? partition : 0, tile);\n",
          w->stage->local_memory_bytes /
              (c->lane_count * clmlp_get_type_size(w->model->precision)));
}

/* Opens the stage's kernel and its loop over a work-item's results, where `sum` lacks the bias. The
 * partial sums are the last binding. */
static void write_kernels_up_to_epilogue(const writer *w)
{
    static const char loop[] =
        "uint row, column;\nif (locate_result(position, i, row_count, &row, &column)) {\n";
    if (w->stage->input_partition_count == 1) {
        write_kernel_header(w, STAGE_KERNEL_NAME);
        write_tile_matmul(w);
        WRITE(w, "FOR_EACH_UNROLLED(i, RESULT_VECTOR_COUNT) {\n%sconst vec sum = results[i];\n",
              loop);
        return;
    }
    size_t binding_index = w->stage->binding_count - 1;
    write_kernel_header(w, PARTIAL_SUM_KERNEL_NAME);
    write_tile_matmul(w);
    WRITE(w, "store_partial_sums(results, buffer%zu, row_count, position, partition);\n}\n",
          binding_index);
    write_kernel_header(w, STAGE_KERNEL_NAME);
    WRITE(w,
          "const tile_position position = get_tile_position((uint)GROUP_ID);\n"
          "for (uint i = 0; i < RESULT_VECTOR_COUNT; i++) {\n%sconst vec sum = "
          "add_partial_sums(buffer%zu, row, column);\n",
          loop, binding_index);
}

void clmlp_generate_fma_gemm_source(const clmlp_model *model, const clmlp_stage *stage,
                                    clmlp_string_builder *source)
{
    const clmlp_fma_tile *c = stage->config;
    const writer w = {source, model, stage};
    WRITE_DEFINITIONS(
        source, {"INPUT_WIDTH", c->input_width}, {"USES_INTEGER_DOT", c->uses_integer_dot},
        {"OUTPUT_WIDTH", stage->column_count}, {"BLOCK_K", c->block_k},
        {"ROW_WORK_ITEM_COUNT", c->row_work_item_count},
        {"COLUMN_WORK_ITEM_COUNT", c->column_work_item_count}, {"SPLIT_K", c->split_k},
        {"ROW_VECTOR_COUNT", c->register_tile_vector_count},
        {"COLUMN_VECTOR_COUNT", c->register_tile_vector_count},
        {"UNROLL_COUNT", clmlp_divide_up(c->unroll_count, c->register_tile_vector_count *
                                                              c->register_tile_vector_count)},
        {"FLOAT16_WEIGHTS", stage->constants[0].weight_type == CLMLP_FLOAT16},
        {"BFLOAT16_WEIGHTS", stage->constants[0].weight_type == CLMLP_BFLOAT16},
        {"INT8_WEIGHTS", stage->constants[0].weight_type == CLMLP_INT8 && !c->uses_integer_dot},
        {"SLICE_COUNT", stage->output_slice_count},
        {"INPUT_PARTITION_COUNT", stage->input_partition_count});
    clmlp_write_common_source(source, model->precision, c->lane_count, stage->work_group_size);
    clmlp_write_math_source(source);
    const clmlp_op *quantization = &model->ops[model->ops[stage->first_op].operands[0].index];
    if (c->uses_integer_dot)
        WRITE(&w, "#define DOT_INSTRUCTION %d\n#define INPUT_INT8_OFFSET (%d)\n%s",
              (int)c->dot_instruction, (int)quantization->operands[1].scalar - INT8_MIN,
              clmlp_cl_fma_gemm_integer_dot);
    clmlp_string_append(source, "%s%s%s", clmlp_cl_common_compensated_sum, clmlp_cl_common_panels,
                        clmlp_cl_fma_gemm_fma_gemm);
    write_kernels_up_to_epilogue(&w);
    WRITE(&w, "const vec t0 = sum + load_bias(weights, column);\n");
    clmlp_write_pointwise_ops(source, model, stage->first_op, stage->first_op + 1, stage->end_op,
                              write_operand, &w);
    for (size_t i = 0; i < stage->binding_count; i++) {
        if (!stage->bindings[i].is_written)
            continue;
        clmlp_string_append(source, "store_vector(t%zu, ",
                            stage->bindings[i].value_index - stage->first_op);
        write_address_arguments(&w, i);
        clmlp_string_append(source, ";\n");
    }
    clmlp_string_append(source, "}\n}\n}\n");
}
