#include "train/tape.h"

#include <stdlib.h>

enum { CACHE_LINE_BYTES = 64, MIN_ROWS = 256, MAX_ROWS = 65536, OVERREAD_PADDING_BYTES = 1024 };

/* A CPU driver copies on one thread, so a kernel copies arrays of this size. */
enum { MIN_PARALLEL_COPY_BYTES = 1 << 16 };

/* For each core of a CPU. A longer tape needs fewer launches, but has more cache misses. */
static const clmlp_tuning_entry tape_bytes_per_core[] = {
    {"cpu-avx512", 2 * CLMLP_MIB}, {"cpu-avx512-intel", 2 * CLMLP_MIB}, {NULL, 8 * CLMLP_MIB}};

size_t clmlp_add_tape_output(clmlp_builder *b, clmlp_operand value)
{
    clmlp_model *model = b->model;
    clmlp_port port =
        clmlp_make_matrix_port("tape", model->precision, clmlp_get_operand_width(model, value));
    clmlp_build_output(b, &port, value);
    return model->input_count + model->output_count - 1;
}

size_t clmlp_find_or_add_tape_port(clmlp_builder *b, clmlp_operand value)
{
    const clmlp_model *model = b->model;
    for (size_t i = 0; i < model->input_count; i++)
        if (model->inputs[i].op_index == value.index)
            return i;
    for (size_t i = 0; i < model->output_count; i++)
        if (model->outputs[i].op_index == value.index)
            return model->input_count + i;
    return clmlp_add_tape_output(b, value);
}

/* Returns whole vectors, and never a stride that would map to a few of a cache's sets. */
static size_t choose_row_stride(const clmlp_train_context *context, size_t width)
{
    size_t line_elements = CACHE_LINE_BYTES / clmlp_get_type_size(context->config.precision);
    size_t stride = clmlp_round_up(width, context->config.lane_count);
    return !context->profile.is_gpu && stride % (4 * line_elements) == 0 ? stride + line_elements
                                                                         : stride;
}

clmlp_status clmlp_tape_create(const clmlp_train_context *context, const clmlp_model *model,
                               size_t max_row_count, clmlp_tape *tape, clmlp_error *err)
{
    const clmlp_profile *profile = &context->profile;
    size_t port_count = model->input_count + model->output_count;
    *tape = (clmlp_tape){model,
                         .port_views = clmlp_allocate_zeroed(port_count, sizeof *tape->port_views)};
    if (!tape->port_views)
        return CLMLP_NO_MEMORY(err, "training");
    size_t row_bytes = 0;
    for (size_t i = 0; i < port_count; i++)
        row_bytes += choose_row_stride(context, clmlp_get_port(model, i)->width) *
                     clmlp_get_type_size(model->precision);
    row_bytes = clmlp_max(row_bytes, 1);
    size_t budget_bytes = profile->row_chunk_budget_bytes;
    if (!profile->is_gpu)
        budget_bytes = clmlp_min(
            budget_bytes, profile->caps.compute_unit_count *
                              clmlp_profile_look_up_tuning_value(profile, tape_bytes_per_core));
    size_t row_count =
        clmlp_min(clmlp_max(budget_bytes / row_bytes / MIN_ROWS * MIN_ROWS, MIN_ROWS),
                  clmlp_min(max_row_count, MAX_ROWS));
    tape->row_capacity =
        clmlp_min(row_count, (profile->caps.max_buffer_bytes - OVERREAD_PADDING_BYTES) / row_bytes);
    if (tape->row_capacity == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "training stores %zu bytes for a row, and the largest buffer has %zu",
                          row_bytes, profile->caps.max_buffer_bytes);
    CLMLP_TRY(clmlp_buffer_create_zeroed(context->device,
                                         tape->row_capacity * row_bytes + OVERREAD_PADDING_BYTES,
                                         &tape->buffer, err));
    for (size_t i = 0, offset = 0; i < port_count; i++) {
        size_t stride = choose_row_stride(context, clmlp_get_port(model, i)->width);
        tape->port_views[i] = (clmlp_buffer_view){tape->buffer.memory, {offset, stride, 1}};
        offset += tape->row_capacity * stride;
    }
    return CLMLP_OK;
}

void clmlp_tape_destroy(clmlp_tape *tape)
{
    clmlp_buffer_release(&tape->buffer);
    free(tape->port_views);
}

clmlp_status clmlp_tape_enqueue_host_transfer(clmlp_train_context *context, const clmlp_tape *tape,
                                              size_t port_index, const void *host_array,
                                              size_t first_row, size_t row_count,
                                              bool allows_zero_copy, clmlp_error *err)
{
    size_t element_size = clmlp_get_type_size(tape->model->precision);
    clmlp_buffer_region region = {
        tape->buffer.memory, (size_t)tape->port_views[port_index].layout.offset * element_size,
        (size_t)tape->port_views[port_index].layout.row_stride * element_size,
        clmlp_get_port(tape->model, port_index)->width * element_size, row_count};
    char *rows = (char *)host_array + first_row * region.row_bytes;
    if (allows_zero_copy && !context->profile.uses_staging_buffers && !context->profile.is_gpu &&
        row_count * region.row_bytes >= MIN_PARALLEL_COPY_BYTES &&
        (uintptr_t)rows % context->device->host_pointer_alignment == 0) {
        size_t width = region.row_bytes / element_size;
        clmlp_buffer zero_copy_buffer;
        CLMLP_TRY(clmlp_buffer_create(context->device, BUFFER_ZERO_COPY_INPUT,
                                      row_count * region.row_bytes, rows, &zero_copy_buffer, err));
        clmlp_status status = clmlp_enqueue_row_copy(
            context, tape->port_views[port_index],
            clmlp_make_packed_view(zero_copy_buffer.memory, width), NULL, 0, row_count, width, err);
        clmlp_buffer_release(&zero_copy_buffer);
        return status;
    }
    return clmlp_buffer_enqueue_transfer_rows(context->queue, region, rows,
                                              port_index < tape->model->input_count, err);
}
