#include "kernels/scratch/source.h"

#include "model/lookup.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

DECLARE_EMBEDDED_SOURCE(common_compensated_sum);
DECLARE_EMBEDDED_SOURCE(common_panels);
DECLARE_EMBEDDED_SOURCE(common_transpose);
DECLARE_EMBEDDED_SOURCE(math_grid);
DECLARE_EMBEDDED_SOURCE(scratch_elements);
DECLARE_EMBEDDED_SOURCE(scratch_scratch);
DECLARE_EMBEDDED_SOURCE(scratch_rows_in_lanes);
DECLARE_EMBEDDED_SOURCE(scratch_columns_in_lanes);

size_t clmlp_get_scratch_offset(const clmlp_scratch_writer *w, size_t value_index)
{
    return clmlp_find_allocation(clmlp_get_scratch_config(w->stage), value_index)->scratch_offset;
}

/* Appends how many of a value's columns a task has. */
static void write_column_count(const clmlp_scratch_writer *w, size_t value_index)
{
    if (clmlp_get_scratch_config(w->stage)->output_slice_width)
        WRITE(w, "column_count");
    else
        WRITE(w, "%zu", w->model->ops[value_index].width);
}

clmlp_address_and_strides clmlp_format_address_and_strides(const clmlp_scratch_writer *w,
                                                           size_t binding_index, const char *column)
{
    clmlp_address_and_strides a;
    size_t width = w->model->ops[w->stage->bindings[binding_index].value_index].width;
    if (clmlp_binding_is_port(w->model, &w->stage->bindings[binding_index])) {
        snprintf(a.address, sizeof a.address,
                 "buffer%zu + layout%zu.x + first_row * layout%zu.y + %s * layout%zu.z",
                 binding_index, binding_index, binding_index, column, binding_index);
        snprintf(a.strides, sizeof a.strides, "layout%zu.y, layout%zu.z", binding_index,
                 binding_index);
    } else {
        snprintf(a.address, sizeof a.address, "buffer%zu + first_row * %zu + %s", binding_index,
                 width, column);
        snprintf(a.strides, sizeof a.strides, "%zu, 1", width);
    }
    return a;
}

static void write_transfer(const clmlp_scratch_writer *w, const char *function,
                           const clmlp_kernel_step *step)
{
    char column[48];
    snprintf(column, sizeof column, "(%zu + first_slice_column)", w->stage->first_output_column);
    clmlp_address_and_strides array =
        clmlp_format_address_and_strides(w, step->binding_index, column);
    WRITE(w, "%s(scratch + %zu, %s, %zu, %s, ", function,
          clmlp_get_scratch_offset(w, step->first_op), array.address,
          w->model->ops[step->first_op].width, array.strides);
    write_column_count(w, step->first_op);
    WRITE(w, ", valid_row_count);\n");
}

void clmlp_write_dense_step(const clmlp_scratch_writer *w, const clmlp_kernel_step *step,
                            const char *extra_arguments)
{
    const clmlp_op *op = &w->model->ops[step->first_op];
    size_t input_width = clmlp_op_get_input_width(w->model, op);
    size_t output_offset = clmlp_get_scratch_offset(w, step->end_op - 1);
    size_t weight_offset = clmlp_stage_find_constant(w->stage, step->first_op, 1)->offset;
    size_t epilogue_id = step->first_op - w->base_op_index;
    if (step->kind == STEP_DENSE) {
        WRITE(w, "compute_dense(scratch + %zu, %zu, scratch + %zu, 0, %zu, ", output_offset,
              op->width, clmlp_get_scratch_offset(w, op->operands[0].index), input_width);
        WRITE(w, "weights + %zu, %zu, %zu, %zu%s);\n", weight_offset, input_width, step->tile_width,
              epilogue_id, extra_arguments);
        return;
    }
    size_t input_offset = clmlp_get_scratch_offset(w, STREAMED_INPUT_VALUE_INDEX);
    clmlp_address_and_strides input =
        clmlp_format_address_and_strides(w, step->binding_index, "first_input");
    clmlp_type weight_type = clmlp_get_scratch_config(w->stage)->options.weight_type;
    WRITE(w, "#pragma unroll 1\n");
    WRITE(w, "for (uint first_input = 0; first_input < %zu; first_input += %zu) {\n", input_width,
          step->block_k);
    if (input_width % step->block_k)
        WRITE(w, "const uint block_k = min(%zuu, %zu - first_input);\n", step->block_k,
              input_width);
    else
        WRITE(w, "const uint block_k = %zu;\n", step->block_k);
    WRITE(w, "load_value(scratch + %zu, %s, %zu, %s, block_k, valid_row_count);\n", input_offset,
          input.address, input_width, input.strides);
    WRITE(w, "SCRATCH_BARRIER();\n");
    WRITE(w, "compute_dense(scratch + %zu, column_count, scratch + %zu, first_input, block_k, ",
          output_offset, input_offset);
    WRITE(w, "weights + %zu + (size_t)first_slice_column * %zu, %zu, %zu, %zu%s);\n", weight_offset,
          clmlp_count_panel_rows(input_width, 1, weight_type), input_width, step->tile_width,
          epilogue_id, extra_arguments);
    WRITE(w, "SCRATCH_BARRIER();\n}\n");
}

/* Opens a loop over a value's vectors, each of which is at `element` plus its scratch offset. */
static void write_vector_loop_header(const clmlp_scratch_writer *w, size_t value_index)
{
    if (clmlp_get_scratch_config(w->stage)->options.has_rows_in_lanes)
        WRITE(w, "{\nconst uint row = 0;\n");
    else
        WRITE(w, "FOR_EACH_TILE_ROW(row, valid_row_count) {\n");
    WRITE(w, "FOR_EACH_ACROSS_WORK_GROUP(i, count_value_vectors(");
    write_column_count(w, value_index);
    WRITE(w, ")) {\nSCRATCH_ADDRESS_SPACE vec *element = scratch + get_vector_offset(row, i);\n");
}

static void write_gemm_epilogue(const clmlp_scratch_writer *w, const clmlp_kernel_step *step)
{
    size_t input_width = clmlp_op_get_input_width(w->model, &w->model->ops[step->first_op]);
    write_transfer(w, "load_value", step);
    WRITE(w, "SCRATCH_BARRIER();\n");
    write_vector_loop_header(w, step->first_op);
    WRITE(w, "element[%zu] += load_column_constants(weights + %zu, i);\n}\n}\n",
          clmlp_get_scratch_offset(w, step->first_op),
          clmlp_stage_find_constant(w->stage, step->first_op, 1)->offset +
              input_width * step->tile_width);
}

typedef struct step_context {
    const clmlp_scratch_writer *w;
    const clmlp_kernel_step *step;
} step_context;

static void write_operand(const void *context, size_t index, size_t k)
{
    const clmlp_scratch_writer *w = ((const step_context *)context)->w;
    const clmlp_kernel_step *step = ((const step_context *)context)->step;
    const clmlp_op *op = &w->model->ops[index];
    if (op->operands[k].kind == OPERAND_PARAMETER) {
        WRITE(w, "load_column_constants(weights + %zu + first_slice_column, i)",
              clmlp_stage_find_constant(w->stage, index, k)->offset);
        return;
    }
    size_t offset = clmlp_get_scratch_offset(w, op->operands[k].index);
    if (step->kind != STEP_MAPS)
        WRITE(w, "destination[%td]",
              (ptrdiff_t)offset - (ptrdiff_t)clmlp_get_scratch_offset(w, step->end_op - 1));
    else if (w->model->ops[op->operands[k].index].width == op->width)
        WRITE(w, "element[%zu]", offset);
    else
        WRITE(w, "broadcast_column(scratch + %zu, row, i)", offset);
}

/* t0 is an accumulator, and `destination` is where its result will be stored. */
static void write_epilogues(clmlp_scratch_writer w)
{
    WRITE(&w, "INLINE vec apply_epilogue(const uint epilogue_id, vec t0, "
              "SCRATCH_ADDRESS_SPACE const vec *destination)\n{\n");
    const clmlp_scratch_config *c = clmlp_get_scratch_config(w.stage);
    for (const clmlp_kernel_step *step = c->steps; step < c->steps + c->step_count; step++) {
        if (!step->tile_width || step->end_op == step->first_op + 1)
            continue;
        WRITE(&w, "if (epilogue_id == %zu) {\n", step->first_op - w.base_op_index);
        clmlp_write_pointwise_ops(w.source, w.model, step->first_op, step->first_op + 1,
                                  step->end_op, write_operand, &(step_context){&w, step});
        WRITE(&w, "return t%zu;\n}\n", step->end_op - 1 - step->first_op);
    }
    WRITE(&w, "return t0;\n}\n");
}

/* Results are stored last, because they may overwrite operands. */
static void write_maps(const clmlp_scratch_writer *w, const clmlp_kernel_step *step)
{
    write_vector_loop_header(w, step->first_op);
    clmlp_write_pointwise_ops(w->source, w->model, step->first_op, step->first_op, step->end_op,
                              write_operand, &(step_context){w, step});
    for (size_t i = step->first_op; i < step->end_op; i++)
        if (clmlp_get_scratch_offset(w, i) != NO_SCRATCH_OFFSET)
            WRITE(w, "element[%zu] = t%zu;\n", clmlp_get_scratch_offset(w, i), i - step->first_op);
    WRITE(w, "}\n}\n");
}

static void write_lookup(const clmlp_scratch_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    clmlp_lookup_table table = clmlp_get_lookup_table(w->model, op);
    clmlp_table_location location = clmlp_stage_locate_table(w->stage, w->model, index);
    WRITE(w,
          "look_up_rows(scratch + %zu, scratch + %zu, %zu, %zu, %s + %zu, %d, %zu, %zu, "
          "valid_row_count);\n",
          clmlp_get_scratch_offset(w, index), clmlp_get_scratch_offset(w, op->operands[0].index),
          table.bag_count, op->bag_size, location.buffer_name, location.offset,
          (int)clmlp_get_table_type(w->model, op), table.row_count, table.width);
}

static void write_grid(const clmlp_scratch_writer *w, size_t index)
{
    const clmlp_op *op = &w->model->ops[index];
    clmlp_table_location location = clmlp_stage_locate_table(w->stage, w->model, index);
    WRITE(w,
          "interpolate_grid(scratch + %zu, scratch + %zu, %zu, %u, %u, %u, %s + %zu, "
          "weights + %zu, %u, valid_row_count);\n",
          clmlp_get_scratch_offset(w, index), clmlp_get_scratch_offset(w, op->operands[0].index),
          clmlp_op_get_input_width(w->model, op), op->grid.feature_count, op->grid.uses_smoothstep,
          op->grid.derivative_orders, location.buffer_name, location.offset,
          clmlp_stage_find_constant(w->stage, index, 0)->offset, op->grid.level_count);
}

/* Returns how many steps it wrote. */
static size_t write_step(const clmlp_scratch_writer *w, const clmlp_kernel_step *step)
{
    const clmlp_op *op = &w->model->ops[step->first_op];
    switch (step->kind) {
    case STEP_LOAD:
    case STEP_STORE:
        write_transfer(w, step->kind == STEP_LOAD ? "load_value" : "store_value", step);
        break;
    case STEP_DENSE:
    case STEP_DENSE_FROM_BUFFER:
    case STEP_STREAMED_DENSE:
        if (w->write_dense)
            return w->write_dense(w, step);
        clmlp_write_dense_step(w, step, "");
        break;
    case STEP_GEMM_EPILOGUE:
        write_gemm_epilogue(w, step);
        break;
    case STEP_MAPS:
        write_maps(w, step);
        break;
    case STEP_REDUCE:
        WRITE(w,
              "reduce_groups(scratch + %zu, %zu, scratch + %zu, %zu, %s, scratch, "
              "valid_row_count);\n",
              clmlp_get_scratch_offset(w, step->first_op), op->width,
              clmlp_get_scratch_offset(w, op->operands[0].index),
              clmlp_op_get_input_width(w->model, op) / op->width, clmlp_get_reduction_name(op));
        break;
    case STEP_GATHER_COLUMNS:
        WRITE(w,
              "gather_columns(scratch + %zu, %zu, scratch, "
              "(__global const uint *)(weights + %zu), valid_row_count);\n",
              clmlp_get_scratch_offset(w, step->first_op), op->width,
              clmlp_stage_find_constant(w->stage, step->first_op, 0)->offset);
        break;
    case STEP_LOOKUP:
        write_lookup(w, step->first_op);
        break;
    case STEP_GRID:
        write_grid(w, step->first_op);
        break;
    case STEP_RANDOM:
        WRITE(w,
              "draw_random_values(scratch + %zu, %zu, random_state.x, random_state.y + first_row, "
              "%" PRIu64 "UL, valid_row_count);\n",
              clmlp_get_scratch_offset(w, step->first_op), op->width, op->first_rng_counter);
        break;
    }
    return 1;
}

static void write_steps(const clmlp_scratch_writer *w)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(w->stage);
    for (size_t i = 0; i < c->step_count;) {
        i += write_step(w, &c->steps[i]);
        WRITE(w, "SCRATCH_BARRIER();\n");
    }
}

static bool has_op_of_kind(const clmlp_scratch_writer *w, clmlp_op_kind kind)
{
    for (size_t i = w->stage->first_op; i < w->stage->end_op; i++)
        if (w->model->ops[i].kind == kind)
            return true;
    return false;
}

void clmlp_write_scratch_library(const clmlp_scratch_writer *w)
{
    const clmlp_stage *stage = w->stage;
    const clmlp_scratch_config *c = clmlp_get_scratch_config(stage);
    const clmlp_scratch_options *o = &c->options;
    WRITE_DEFINITIONS(w->source, {"FLOAT16_WEIGHTS", o->weight_type == CLMLP_FLOAT16},
                      {"BFLOAT16_WEIGHTS", o->weight_type == CLMLP_BFLOAT16},
                      {"INT8_WEIGHTS", o->weight_type == CLMLP_INT8},
                      {"HAS_LOCAL_SCRATCH", c->has_scratch_in_local_memory},
                      {"SCRATCH_VECTOR_COUNT", clmlp_count_scratch_vectors(stage)},
                      {"TILE_ROWS", stage->tile_rows}, {"SLICE_COUNT", stage->output_slice_count},
                      {"MAX_TILE_WIDTH", o->max_tile_width}, {"UNROLL_COUNT", o->unroll_count},
                      {"ROW_WORK_ITEM_COUNT", o->shape.row_work_item_count},
                      {"ROW_VECTOR_COUNT", o->shape.row_vector_count},
                      {"SCRATCH_PITCH", clmlp_get_scratch_pitch(c)},
                      {"MAX_SPLIT_K", clmlp_min(o->work_group_size, MAX_SPLIT_K)});
    clmlp_write_common_source(w->source, w->model->precision, c->lane_count, o->work_group_size);
    clmlp_write_math_source(w->source);
    WRITE(w, "%s", clmlp_cl_scratch_scratch);
    if (!w->family_defines_epilogue)
        write_epilogues(*w);
    if (o->has_rows_in_lanes)
        WRITE(w, "%s%s%s", clmlp_cl_common_transpose, w->family_source,
              clmlp_cl_scratch_rows_in_lanes);
    else
        WRITE(w, "%s%s%s%s", clmlp_cl_common_compensated_sum, clmlp_cl_common_panels,
              clmlp_cl_scratch_columns_in_lanes, w->family_source);
    bool has_grid = has_op_of_kind(w, OP_GRID);
    if (has_grid || has_op_of_kind(w, OP_LOOKUP) || has_op_of_kind(w, OP_RANDOM))
        WRITE(w, "#define HAS_GRID %d\n%s%s", has_grid, has_grid ? clmlp_cl_math_grid : "",
              clmlp_cl_scratch_elements);
}

void clmlp_write_scratch_kernel_header(const clmlp_scratch_writer *w)
{
    size_t output_slice_width = clmlp_get_scratch_config(w->stage)->output_slice_width;
    clmlp_write_kernel_signature(w->source, STAGE_KERNEL_NAME, w->model, w->stage);
    WRITE(w, "DECLARE_SCRATCH(scratch, global_scratch);\n");
    if (!w->stage->has_variable_tile_rows)
        WRITE(w, "rows_per_tile = TILE_ROWS;\n");
    WRITE(w, "const uint tile_count = DIVIDE_UP(row_count, rows_per_tile);\n"
             "FOR_EACH_TASK(task, tile_count * SLICE_COUNT) {\n"
             "const uint slice = SLICE_COUNT > 1 ? task / tile_count : 0;\n"
             "const size_t first_row = (task - slice * tile_count) * rows_per_tile;\n"
             "const uint valid_row_count = min(rows_per_tile, row_count - (uint)first_row);\n");
    WRITE(w, "const uint first_slice_column = slice * %zu;\n", output_slice_width);
    if (output_slice_width)
        WRITE(w, "const uint column_count = min(%zuu, %zu - first_slice_column);\n",
              output_slice_width, w->stage->column_count);
}

void clmlp_write_scratch_kernel(clmlp_scratch_writer w)
{
    w.base_op_index = w.stage->first_op;
    clmlp_write_scratch_library(&w);
    clmlp_write_scratch_kernel_header(&w);
    write_steps(&w);
    WRITE(&w, "}\n}\n");
}
