/* Generates the OpenCL C of a fused step on the matrix units. */
#include "kernels/mma/family.h"
#include "train/matrix_step.h"

DECLARE_EMBEDDED_SOURCE(train_matrix_step);
DECLARE_EMBEDDED_SOURCE(train_outer_products);

/* Returns the operation after which both operands exist. */
static size_t get_last_operand_op_index(const clmlp_matrix_step *step, const clmlp_outer_product *p)
{
    return clmlp_max(clmlp_max(p->input_value_index == SIZE_MAX ? 0 : p->input_value_index,
                               p->gradient_value_index),
                     step->stage.first_op);
}

/* Whether an earlier product of the same tile has written the parameter's gradient. */
static bool has_earlier_product(const clmlp_matrix_step *step, const clmlp_outer_product *p)
{
    for (const clmlp_outer_product *other = step->outer_products;
         other < step->outer_products + step->outer_product_count; other++)
        if (other->output_offset == p->output_offset &&
            (get_last_operand_op_index(step, other) < get_last_operand_op_index(step, p) ||
             (get_last_operand_op_index(step, other) == get_last_operand_op_index(step, p) &&
              other < p)))
            return true;
    return false;
}

static void write_operand_store(const clmlp_matrix_writer *w, size_t value_index,
                                size_t first_local_column)
{
    WRITE(w, "{\n");
    if (value_index < w->stage->first_op)
        clmlp_write_value_load(w, value_index);
    WRITE(w, "STORE_OUTER_PRODUCT_OPERAND(matrix, %s, %zu, %zu, tile_row_count)\n}\n",
          clmlp_format_value_name(w, value_index).text,
          clmlp_divide_up(w->model->ops[value_index].width, MATRIX_BLOCK_WIDTH),
          first_local_column);
}

/* The local matrix has the gradient, and from first_input_column on the input. */
static void write_outer_product_sum(const clmlp_matrix_writer *w, const clmlp_matrix_step *step,
                                    const clmlp_outer_product *p, size_t first_input_column)
{
    bool is_column_sum = p->input_value_index == SIZE_MAX;
    const size_t first_columns[] = {first_input_column, 0};
    const size_t widths[] = {is_column_sum ? 1 : w->model->ops[p->input_value_index].width,
                             w->model->ops[p->gradient_value_index].width};
    size_t left_operand_index = !is_column_sum && !p->input_major;
    WRITE(w,
          "add_outer_products(partial_gradients + %zu, %d, %s, matrix, %zu, %zu, %zu, %zu, %d, "
          "overflow_flag, lane_exchange_buffer);\n",
          p->output_offset, p->output_offset % 4 == 0,
          has_earlier_product(step, p) ? "true" : "accumulates", first_columns[left_operand_index],
          widths[left_operand_index], first_columns[!left_operand_index],
          widths[!left_operand_index], is_column_sum);
}

/* Whether the product is a bias's, which shares the exchange of its layer's weights. */
static bool reuses_previous_local_matrix(const clmlp_matrix_step *step,
                                         const clmlp_outer_product *p)
{
    return p < step->outer_products + step->outer_product_count &&
           p->input_value_index == SIZE_MAX && p[-1].input_value_index != SIZE_MAX &&
           p[-1].gradient_value_index == p->gradient_value_index &&
           get_last_operand_op_index(step, p - 1) == get_last_operand_op_index(step, p) &&
           p[-1].output_offset != p->output_offset;
}

static void write_operand_stores_and_sums(const clmlp_matrix_writer *w,
                                          const clmlp_matrix_step *step,
                                          const clmlp_outer_product *p)
{
    const clmlp_op *ops = w->model->ops;
    size_t first_input_column =
        clmlp_round_up(ops[p->gradient_value_index].width, MATRIX_BLOCK_WIDTH);
    size_t input_width = p->input_value_index == SIZE_MAX ? 0 : ops[p->input_value_index].width;
    WRITE(w, "{\nconst local_matrix matrix = {local_words, %zu};\nLOCAL_MATRIX_BARRIER();\n",
          first_input_column + clmlp_round_up(input_width, MATRIX_BLOCK_WIDTH));
    write_operand_store(w, p->gradient_value_index, 0);
    if (input_width)
        write_operand_store(w, p->input_value_index, first_input_column);
    WRITE(w, "barrier(CLK_LOCAL_MEM_FENCE);\n");
    write_outer_product_sum(w, step, p, first_input_column);
    if (reuses_previous_local_matrix(step, p + 1))
        write_outer_product_sum(w, step, p + 1, 0);
    WRITE(w, "}\n");
}

static void write_outer_products_after_op(const clmlp_matrix_writer *w,
                                          const clmlp_matrix_step *step, size_t op_index)
{
    const clmlp_outer_product *loss = step->outer_products;
    if (get_last_operand_op_index(step, loss) == op_index) {
        WRITE(w, "{\n");
        if (loss->gradient_value_index < step->stage.first_op)
            clmlp_write_value_load(w, loss->gradient_value_index);
        WRITE(w,
              "add_losses(partial_gradients + %zu, accumulates, %s[0][0], tile_row_count, (__local "
              "float *)local_words);\n}\n",
              loss->output_offset, clmlp_format_value_name(w, loss->gradient_value_index).text);
    }
    for (const clmlp_outer_product *p = loss + 1; p < loss + step->outer_product_count; p++)
        if (get_last_operand_op_index(step, p) == op_index &&
            !reuses_previous_local_matrix(step, p))
            write_operand_stores_and_sums(w, step, p);
}

static void write_kernel_header(const clmlp_matrix_writer *w, const clmlp_matrix_step *step)
{
    const clmlp_matrix_config *c = clmlp_get_matrix_config(w->stage);
    size_t loss_offset = step->outer_products->output_offset;
    WRITE(w, "MATRIX_KERNEL_ATTRIBUTES KERNEL void clmlp_run_matrix_step(uint row_count, "
             "uint accumulates, __global const float *restrict weights, "
             "__global const float *restrict lookup_tables, __global float *partial_gradients");
    for (size_t i = 0; i < w->stage->binding_count; i++)
        WRITE(w, ", __global float *buffer%zu, ulong4 layout%zu", i, i);
    WRITE(w,
          ")\n{\nDECLARE_LANE_EXCHANGE_BUFFER(lane_exchange_buffer);\n"
          "__local uint4 local_memory[%zu];\n"
          "__local uint *const local_words = (__local uint *)(local_memory + %zu);\n"
          "__local activation_operand_bits *const local_operands = 0;\n"
          "partial_gradients += GROUP_ID * %zu;\n"
          "__global float *const overflow_flag = partial_gradients + %zu;\n"
          "if (LOCAL_ID == 0 && !accumulates)\n*overflow_flag = 0.0f;\n"
          "const uint tile_row_count = row_count - (uint)GROUP_ID * TILE_ROWS;\n"
          "const uint first_row = (uint)GROUP_ID * TILE_ROWS + WARP_ID * BLOCK_ROWS;\n",
          (c->probe_local_padding_bytes + c->local_tile_bytes) / sizeof(uint32_t[4]),
          c->probe_local_padding_bytes / sizeof(uint32_t[4]), loss_offset + 4, loss_offset + 1);
}

char *clmlp_generate_matrix_step_source(const clmlp_matrix_step *step)
{
    clmlp_string_builder source = {0};
    clmlp_matrix_writer writer = clmlp_make_mma_writer(step->model, &step->stage, &source);
    writer.scales_trainable_weight_rows = true;
    const clmlp_matrix_writer *w = &writer;
    clmlp_write_matrix_functions(w);
    WRITE(w, "%s%s", clmlp_cl_train_outer_products, clmlp_cl_train_matrix_step);
    write_kernel_header(w, step);
    clmlp_write_tile_views(w);
    for (size_t op_index = step->stage.first_op; op_index < step->stage.end_op;)
        for (size_t end_op = clmlp_write_next_matrix_op_group(w, op_index); op_index < end_op;
             op_index++)
            write_outer_products_after_op(w, step, op_index);
    WRITE(w, "}\n");
    return source.data;
}
