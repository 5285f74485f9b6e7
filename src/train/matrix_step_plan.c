/* Decides whether a training graph fits one launch on the matrix units, and with how many warps. */
#include "kernels/matrix/weights.h"
#include "kernels/mma/family.h"
#include "model/builder.h"
#include "model/lookup.h"
#include "plan/plan.h"
#include "train/matrix_gradient.h"
#include "train/matrix_step.h"

#include <stdlib.h>

/* Each tile has its own partial gradient, so a tile should have many rows. Those of a launch should
 * fit the L2 cache. */
enum { MAX_TILE_ROWS = 128, MAX_GROUPS_PER_CORE = 4 };

/* Returns the first operation after the encoder, or op_count if that would contain a layer. */
static size_t find_input_encoding_end_op(const clmlp_model *model)
{
    size_t end_op = 0;
    bool has_layer = false;
    for (size_t i = 0; i < model->op_count; i++) {
        clmlp_op_kind kind = model->ops[i].kind;
        has_layer |= kind == OP_DENSE;
        if (kind == OP_INPUT || kind == OP_LOOKUP || kind == OP_RANDOM ||
            clmlp_has_large_table(model, &model->ops[i]))
            end_op = has_layer ? model->op_count : i + 1;
    }
    return has_layer ? end_op : model->op_count;
}

static size_t get_stored_row_length(const clmlp_model *model, const clmlp_op *op)
{
    return op->input_major ? op->width : clmlp_op_get_input_width(model, op);
}

/* Each stored row of a matrix has one scale, so its layers must agree on its rows. */
static bool has_weights_shared_across_shapes(const clmlp_model *model, size_t first_op)
{
    const clmlp_op *end = model->ops + model->op_count;
    for (const clmlp_op *a = model->ops + first_op; a < end; a++)
        for (const clmlp_op *b = a + 1; a->kind == OP_DENSE && b < end; b++)
            if (b->kind == OP_DENSE && a->operands[1].index == b->operands[1].index &&
                get_stored_row_length(model, a) != get_stored_row_length(model, b))
                return true;
    return false;
}

/* A product follows the later of its operands, which keeps the earlier one live. */
static void extend_last_uses(const clmlp_matrix_step *step, size_t *last_use)
{
    for (size_t i = 0; i < step->outer_product_count; i++) {
        const clmlp_outer_product *p = &step->outer_products[i];
        size_t value_index = clmlp_min(p->input_value_index, p->gradient_value_index);
        if (p->input_value_index != SIZE_MAX)
            last_use[value_index] =
                clmlp_max(last_use[value_index],
                          clmlp_min(clmlp_max(p->input_value_index, p->gradient_value_index) + 1,
                                    step->model->op_count - 1));
    }
}

static size_t count_padded_columns(const clmlp_model *model, size_t value_index)
{
    return value_index == SIZE_MAX
               ? 0
               : clmlp_round_up(model->ops[value_index].width, MATRIX_BLOCK_WIDTH);
}

/* Leaves warp_count at 0 if nothing fits. */
static clmlp_matrix_config choose_config(const clmlp_profile *profile,
                                         const clmlp_matrix_step *step)
{
    size_t column_count = 0;
    for (size_t i = 0; i < step->outer_product_count; i++)
        column_count = clmlp_max(
            column_count,
            count_padded_columns(step->model, step->outer_products[i].input_value_index) +
                count_padded_columns(step->model, step->outer_products[i].gradient_value_index));
    clmlp_matrix_config c = clmlp_make_matrix_config(profile);
    c.warps_per_tile = c.row_block_count = 1;
    for (size_t row_count = MAX_TILE_ROWS; row_count >= MATRIX_BLOCK_WIDTH; row_count /= 2) {
        c.warp_count = row_count / c.unit->block_rows;
        c.local_tile_bytes = clmlp_count_local_matrix_bytes(&c, row_count, column_count);
        if (clmlp_get_matrix_work_group_size(&c) <=
                clmlp_min(MAX_MATRIX_WORK_GROUP_SIZE, profile->caps.max_work_group_size) &&
            c.local_tile_bytes <= clmlp_get_local_memory_limit(profile, &c))
            return c;
    }
    c.warp_count = 0;
    return c;
}

static bool match_stage(const clmlp_profile *profile, size_t first_op, clmlp_matrix_step *step)
{
    const clmlp_model *model = step->model;
    clmlp_matrix_config config = choose_config(profile, step);
    if (!config.warp_count)
        return true;
    size_t *last_use = clmlp_find_last_uses(model);
    bool *is_supported_layer = clmlp_find_matrix_unit_layers(model, profile, NULL);
    bool allocations_succeeded = last_use && is_supported_layer;
    /* That analysis assumes a scale for each output, which an input-major matrix lacks here. */
    for (size_t i = first_op; allocations_succeeded && i < model->op_count; i++)
        if (is_supported_layer[i] && model->ops[i].input_major &&
            clmlp_arithmetic_uses_scaling(config.arithmetic))
            allocations_succeeded =
                clmlp_check_stored_row_scales(model, &model->ops[i], &is_supported_layer[i]);
    step->stage = clmlp_stage_make_empty_candidate(&(clmlp_stage){.first_op = first_op});
    if (allocations_succeeded) {
        extend_last_uses(step, last_use);
        const clmlp_stage_request request = {model,
                                             profile,
                                             .min_row_count = 1,
                                             .row_count = 1,
                                             .last_use = last_use,
                                             .model_analysis = is_supported_layer,
                                             .first_op = first_op,
                                             .max_end_op = model->op_count};
        allocations_succeeded = clmlp_try_matrix_config(
            &request, config, SIZE_MAX, clmlp_estimate_mma_layer_cost, &step->stage);
    }
    free(last_use);
    free(is_supported_layer);
    clmlp_matrix_config *matched_config = step->stage.config;
    if (matched_config) {
        matched_config->local_tile_bytes = config.local_tile_bytes;
        if (profile->is_for_probe_run && profile->caps.extended_local_memory_bytes)
            matched_config->probe_local_padding_bytes =
                clmlp_get_local_memory_limit(profile, &config) - config.local_tile_bytes;
    }
    return allocations_succeeded;
}

/* Gives each binding a port, which for a result of the encoder may be a new output. */
static clmlp_status assign_ports(clmlp_matrix_step *step, clmlp_error *err)
{
    clmlp_stage *stage = &step->stage;
    clmlp_builder b = {step->model, err};
    for (size_t i = 0; i < 2 * step->outer_product_count; i++) {
        const clmlp_outer_product *p = &step->outer_products[i / 2];
        size_t value_index = i % 2 ? p->input_value_index : p->gradient_value_index;
        if (value_index < stage->first_op && !clmlp_stage_has_binding(stage, value_index) &&
            !clmlp_stage_add_binding(stage, value_index, false))
            return CLMLP_NO_MEMORY(err, "the training step");
    }
    for (size_t i = 0; i < stage->binding_count; i++)
        stage->bindings[i].buffer_index = clmlp_find_or_add_tape_port(
            &b, clmlp_make_op_result_operand(stage->bindings[i].value_index));
    return b.status;
}

clmlp_status clmlp_matrix_step_plan(const clmlp_profile *profile, size_t non_gemm_output_count,
                                    const clmlp_weight_gradient_gemm *gemms, size_t gemm_count,
                                    clmlp_matrix_step *step, clmlp_error *err)
{
    const clmlp_model *model = step->model;
    if (!(step->outer_products = clmlp_allocate_zeroed(gemm_count, sizeof *step->outer_products)))
        return CLMLP_NO_MEMORY(err, "the training step");
    step->outer_product_count = gemm_count;
    for (size_t i = 0; i < gemm_count; i++)
        step->outer_products[i] =
            (clmlp_outer_product){clmlp_get_port_value_index(model, gemms[i].input_port_index),
                                  clmlp_get_port_value_index(model, gemms[i].gradient_port_index),
                                  gemms[i].input_major, gemms[i].output_offset};
    step->model->output_count = non_gemm_output_count;
    size_t first_op = find_input_encoding_end_op(model);
    if (first_op < model->op_count && model->op_count - first_op <= STAGE_MAX_OPS &&
        !has_weights_shared_across_shapes(model, first_op) && !match_stage(profile, first_op, step))
        return CLMLP_NO_MEMORY(err, "the training step");
    bool is_matched = step->stage.end_op == model->op_count &&
                      step->stage.cost.register_count <=
                          clmlp_get_matrix_unit(profile->matrix_unit)->training_step_register_limit;
    if (is_matched)
        CLMLP_TRY(assign_ports(step, err));
    if (!is_matched || step->stage.binding_count > STAGE_MAX_BINDINGS) {
        clmlp_matrix_step_destroy(step);
        return CLMLP_OK;
    }
    step->max_group_count = profile->rates.core_count * MAX_GROUPS_PER_CORE;
    return CLMLP_OK;
}
