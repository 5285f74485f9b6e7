#include "kernels/simd_columns/source.h"

#include "kernels/scratch/source.h"

#include <stdio.h>

DECLARE_EMBEDDED_SOURCE(simd_columns_gemm_cpu);

/* Returns the step that stores a layer's result, perhaps after some MAP steps, or NULL. */
static const clmlp_kernel_step *find_store_step(const clmlp_scratch_writer *w,
                                                const clmlp_kernel_step *dense)
{
    const clmlp_scratch_config *c = clmlp_get_scratch_config(w->stage);
    const clmlp_kernel_step *store = dense + 1;
    const clmlp_kernel_step *end = c->steps + c->step_count;
    if (!w->stage->has_variable_tile_rows || c->output_slice_width)
        return NULL;
    while (store < end && store->kind == STEP_MAPS)
        store++;
    bool is_store = store < end && store->kind == STEP_STORE &&
                    w->model->ops[store->first_op].width == w->model->ops[dense->first_op].width;
    return is_store ? store : NULL;
}

static size_t write_dense(const clmlp_scratch_writer *w, const clmlp_kernel_step *step)
{
    const clmlp_op *op = &w->model->ops[step->first_op];
    size_t input_width = clmlp_op_get_input_width(w->model, op);
    size_t output_offset = clmlp_get_scratch_offset(w, step->end_op - 1);
    size_t weight_offset = clmlp_stage_find_constant(w->stage, step->first_op, 1)->offset;
    size_t epilogue_id = step->first_op - w->base_op_index;
    if (step->lanes_per_output > 1) {
        WRITE(w,
              "compute_narrow_dense(scratch + %zu, scratch + %zu, weights + %zu, %zu, %zu, %zu, "
              "valid_row_count);\n",
              output_offset, clmlp_get_scratch_offset(w, op->operands[0].index), weight_offset,
              input_width, step->lanes_per_output, epilogue_id);
        return 1;
    }

    const clmlp_kernel_step *store = find_store_step(w, step);
    clmlp_address_and_strides output = {"0", "0, 0"};
    if (store)
        output = clmlp_format_address_and_strides(w, store->binding_index, "0");
    char extra_arguments[sizeof output + 64];
    snprintf(extra_arguments, sizeof extra_arguments,
             ", %d, valid_row_count, (output_array){%s, %s, %d}", step->is_sparse, output.address,
             output.strides, store == step + 1);
    if (step->kind == STEP_DENSE_FROM_BUFFER) {
        clmlp_address_and_strides input =
            clmlp_format_address_and_strides(w, step->binding_index, "0");
        WRITE(w, "compute_strided_dense(scratch + %zu, %zu, %s, %s, true, 0, %zu, ", output_offset,
              op->width, input.address, input.strides, input_width);
        WRITE(w, "weights + %zu, %zu, %zu, %zu%s);\n", weight_offset, input_width, step->tile_width,
              epilogue_id, extra_arguments);
    } else {
        clmlp_write_dense_step(w, step, extra_arguments);
    }
    return store == step + 1 ? 2 : 1;
}

void clmlp_generate_simd_columns_source(const clmlp_model *model, const clmlp_stage *stage,
                                        clmlp_string_builder *source)
{
    WRITE_DEFINITIONS(
        source, {"ACCUMULATOR_COUNT", clmlp_get_scratch_config(stage)->options.accumulator_count},
        {"WEIGHT_BLOCK_BYTES", WEIGHT_BLOCK_BYTES}, {"NONZERO_MASK_BITS", NONZERO_MASK_BITS});
    clmlp_write_scratch_kernel(
        (clmlp_scratch_writer){source, model, stage, clmlp_cl_simd_columns_gemm_cpu, write_dense});
}
