#include "kernels/clblast/gemm.h"

#include "base/random.h"
#include "kernels/clblast/library.h"
#include "kernels/common/source.h"

#include <stdlib.h>

DECLARE_EMBEDDED_SOURCE(clblast_check);

enum { CHECKED_ELEMENT_COUNT = 2048, MAX_SAMPLES_PER_ELEMENT = 4 };

/* The stage's first two bindings. */
enum { INPUT_BINDING, GEMM_OUTPUT_BINDING };

/* Shared by a net's GEMMs. */
typedef struct gemm_state {
    clmlp_buffer clblast_scratch; /* for CLBlast's padded copies */
    clmlp_buffer packed_input;
    clmlp_kernel *pack_rows_kernel;
    clmlp_kernel *check_gemm_kernel;
    bool is_clblast_compiled;
} gemm_state;

typedef struct gemm_context {
    const clmlp_stage_launch *launch;
    gemm_state *state;
    clmlp_gemm gemm;
} gemm_context;

static clmlp_status init_context(const clmlp_stage_launch *launch, gemm_context *c,
                                 clmlp_error *err)
{
    const clmlp_op *op = &launch->model->ops[launch->stage->first_op];
    const clmlp_constant *panel = &launch->stage->constants[0];
    if (!*launch->family_state && !(*launch->family_state = calloc(1, sizeof(gemm_state))))
        return CLMLP_NO_MEMORY(err, "CLBlast's buffers");
    gemm_state *state = *launch->family_state;
    *c = (gemm_context){launch,
                        state,
                        {.device = launch->device,
                         .queue = launch->queue,
                         .precision = launch->model->precision,
                         .input_width = clmlp_op_get_input_width(launch->model, op),
                         .output_width = op->width,
                         .weights = launch->weights,
                         .weight_pitch = panel->tile_width,
                         .y = launch->views[GEMM_OUTPUT_BINDING].memory,
                         .is_clblast_compiled = &state->is_clblast_compiled}};
    return CLMLP_OK;
}

static size_t get_work_group_size(const clmlp_gemm *gemm)
{
    return gemm->device->caps.max_work_group_size >= 32 ? 32 : 1;
}

static clmlp_status ensure_kernel(const clmlp_gemm *gemm, const char *name, clmlp_kernel **kernel,
                                  clmlp_error *err)
{
    if (*kernel)
        return CLMLP_OK;
    clmlp_string_builder source = {0};
    clmlp_write_common_source(&source, gemm->precision, 2, get_work_group_size(gemm));
    clmlp_string_append(&source, "%s", clmlp_cl_clblast_check);
    clmlp_status status =
        source.is_out_of_memory
            ? CLMLP_NO_MEMORY(err, "a kernel's source")
            : clmlp_kernel_create(gemm->device, source.data, name, false, kernel, NULL, err);
    free(source.data);
    return status;
}

static clmlp_status enqueue_kernel(const clmlp_gemm *gemm, clmlp_kernel *kernel, size_t width,
                                   size_t height, const clmlp_kernel_argument *arguments,
                                   size_t argument_count, clmlp_error *err)
{
    size_t work_group_size = get_work_group_size(gemm);
    clmlp_launch_shape shape = {clmlp_divide_up(width, work_group_size) * height, work_group_size};
    return clmlp_kernel_enqueue(gemm->device, gemm->queue, kernel, arguments, argument_count, shape,
                                NULL, err);
}

static clmlp_status compare_gemm_with_reference(const gemm_context *c, clmlp_memory_object *x,
                                                const clmlp_buffer *mismatches, size_t row_count,
                                                clmlp_error *err)
{
    const clmlp_gemm *g = &c->gemm;
    const uint32_t sizes[] = {(uint32_t)row_count, (uint32_t)g->input_width,
                              (uint32_t)g->output_width, (uint32_t)g->weight_pitch};
    const clmlp_kernel_argument arguments[] = {
        MEMORY_ARGUMENT(x),       MEMORY_ARGUMENT(g->weights),        MEMORY_ARGUMENT(g->y),
        VALUE_ARGUMENT(sizes[0]), VALUE_ARGUMENT(sizes[1]),           VALUE_ARGUMENT(sizes[2]),
        VALUE_ARGUMENT(sizes[3]), MEMORY_ARGUMENT(mismatches->memory)};
    int32_t is_mismatch[CHECKED_ELEMENT_COUNT];
    size_t count =
        clmlp_min(CHECKED_ELEMENT_COUNT, MAX_SAMPLES_PER_ELEMENT * row_count * g->output_width);

    CLMLP_TRY(clmlp_clblast_enqueue_gemm(g, x, c->state->clblast_scratch.memory, row_count, err));
    CLMLP_TRY(ensure_kernel(g, "clmlp_check_gemm", &c->state->check_gemm_kernel, err));
    CLMLP_TRY(enqueue_kernel(g, c->state->check_gemm_kernel, count, 1, arguments,
                             CLMLP_ARRAY_LENGTH(arguments), err));
    CLMLP_TRY(clmlp_buffer_read(g->queue, mismatches->memory, 0, count * sizeof *is_mismatch,
                                is_mismatch, err));
    for (size_t i = 0; i < count; i++)
        if (is_mismatch[i])
            return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL,
                              "CLBlast's GEMM of %zu x %zu x %zu differs from the reference kernel",
                              row_count, g->input_width, g->output_width);
    return CLMLP_OK;
}

/* The caller's rows could be zeros or NaN, which would verify nothing. */
static clmlp_status create_random_input(const clmlp_gemm *gemm, size_t row_count, clmlp_buffer *x,
                                        clmlp_error *err)
{
    size_t count = row_count * gemm->input_width;
    size_t element_size = clmlp_get_type_size(gemm->precision);
    void *values = clmlp_allocate_zeroed(count, element_size);
    if (!values)
        return CLMLP_NO_MEMORY(err, "verifying CLBlast");
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++)
        clmlp_element_set(gemm->precision, values, i, clmlp_draw_signed_uniform(&seed));
    clmlp_status status = clmlp_buffer_create(gemm->device, BUFFER_COPY_FROM_HOST,
                                              count * element_size, values, x, err);
    free(values);
    return status;
}

static clmlp_status verify_gemm(const gemm_context *c, size_t row_count, clmlp_error *err)
{
    clmlp_buffer x = {0};
    clmlp_buffer mismatches = {0};
    clmlp_status status = create_random_input(&c->gemm, row_count, &x, err);
    if (status == CLMLP_OK)
        status = clmlp_buffer_reserve(c->gemm.device, CHECKED_ELEMENT_COUNT * sizeof(int32_t),
                                      &mismatches, err);
    if (status == CLMLP_OK)
        status = compare_gemm_with_reference(c, x.memory, &mismatches, row_count, err);
    clmlp_buffer_release(&x);
    clmlp_buffer_release(&mismatches);
    return status;
}

/* CLBlast chooses one of two kernels by size. So the stage's
 * state has two bits for each power of two of rows, which are set once they are verified. */
static uint64_t get_size_class_bits(size_t row_count)
{
    uint64_t bits = 3;
    for (; row_count > 1; row_count /= 2)
        bits <<= 2;
    return bits;
}

/* Drivers may accept buffers that they cannot back, and fail only when they are used. */
static clmlp_status reserve_within_budget(const gemm_context *c, size_t bytes, clmlp_buffer *buffer,
                                          clmlp_error *err)
{
    if (bytes <= buffer->bytes)
        return CLMLP_OK;
    clmlp_memory_usage *usage = c->launch->memory_usage;
    uint64_t other_bytes = usage->prologue_buffer_bytes - buffer->bytes;
    if (usage->weight_bytes + other_bytes + bytes > c->gemm.device->info.memory_bytes)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "a copy of %zu bytes for CLBlast does not fit in the memory of %s", bytes,
                          c->gemm.device->info.name);
    clmlp_status status = clmlp_buffer_reserve(c->gemm.device, bytes, buffer, err);
    usage->prologue_buffer_bytes = other_bytes + buffer->bytes;
    return status;
}

static clmlp_status prepare_gemm_for_row_count(const gemm_context *c, size_t row_count,
                                               clmlp_error *err)
{
    clmlp_gemm_method method;
    CLMLP_TRY(clmlp_clblast_query_method(&c->gemm, row_count, &method, err));
    CLMLP_TRY(reserve_within_budget(c, method.scratch_bytes, &c->state->clblast_scratch, err));
    uint64_t is_verified_bit =
        get_size_class_bits(row_count) & (UINT64_MAX / 3 << method.uses_indirect_kernel);
    if (!(*c->launch->stage_state & is_verified_bit))
        CLMLP_TRY(verify_gemm(c, row_count, err));
    *c->launch->stage_state |= is_verified_bit;
    return CLMLP_OK;
}

/* Any other layout would make CLBlast compile, allocate and need verifying again. Its kernels also
 * load aligned vectors. */
static clmlp_status pack_input(const gemm_context *c, size_t row_count, clmlp_error *err)
{
    const clmlp_gemm *g = &c->gemm;
    const clmlp_buffer_view *x = &c->launch->views[INPUT_BINDING];
    uint32_t input_width = (uint32_t)g->input_width;
    CLMLP_TRY(reserve_within_budget(c,
                                    row_count * g->input_width * clmlp_get_type_size(g->precision),
                                    &c->state->packed_input, err));
    CLMLP_TRY(ensure_kernel(g, "clmlp_pack_rows", &c->state->pack_rows_kernel, err));
    const clmlp_kernel_argument arguments[] = {
        MEMORY_ARGUMENT(x->memory), VALUE_ARGUMENT(x->layout),
        MEMORY_ARGUMENT(c->state->packed_input.memory), VALUE_ARGUMENT(input_width)};
    return enqueue_kernel(g, c->state->pack_rows_kernel, g->input_width, row_count, arguments,
                          CLMLP_ARRAY_LENGTH(arguments), err);
}

clmlp_status clmlp_enqueue_checked_gemm(const clmlp_stage_launch *launch, size_t row_count,
                                        clmlp_error *err)
{
    gemm_context c;
    CLMLP_TRY(init_context(launch, &c, err));
    const clmlp_buffer_view *x = &launch->views[INPUT_BINDING];
    bool is_packed = x->layout.offset == 0 && x->layout.row_stride == c.gemm.input_width &&
                     x->layout.column_stride == 1 && clmlp_memory_is_vector_aligned(x->memory);
    CLMLP_TRY(prepare_gemm_for_row_count(&c, row_count, err));
    if (!is_packed)
        CLMLP_TRY(pack_input(&c, row_count, err));
    return clmlp_clblast_enqueue_gemm(&c.gemm, is_packed ? x->memory : c.state->packed_input.memory,
                                      c.state->clblast_scratch.memory, row_count, err);
}

clmlp_status clmlp_prepare_checked_gemm(const clmlp_stage_launch *launch, size_t min_row_count,
                                        size_t max_row_count, clmlp_error *err)
{
    gemm_context c;
    CLMLP_TRY(init_context(launch, &c, err));
    if (clmlp_binding_is_port(launch->model, &launch->stage->bindings[INPUT_BINDING]))
        CLMLP_TRY(pack_input(&c, max_row_count, err));
    /* Each power of two at both ends, and one below the top in case the top needs no padding. */
    for (size_t power_of_two = 1; power_of_two <= max_row_count; power_of_two *= 2) {
        size_t low = clmlp_max(power_of_two, min_row_count);
        size_t high = clmlp_min(2 * power_of_two - 1, max_row_count);
        if (low > high)
            continue;
        CLMLP_TRY(prepare_gemm_for_row_count(&c, high, err));
        CLMLP_TRY(prepare_gemm_for_row_count(&c, clmlp_max(low, high - 1), err));
        CLMLP_TRY(prepare_gemm_for_row_count(&c, low, err));
        *launch->stage_state |= get_size_class_bits(power_of_two);
    }
    return CLMLP_OK;
}

void clmlp_destroy_gemm_state(void *state)
{
    gemm_state *s = state;
    clmlp_buffer_release(&s->clblast_scratch);
    clmlp_buffer_release(&s->packed_input);
    clmlp_kernel_release(s->pack_rows_kernel);
    clmlp_kernel_release(s->check_gemm_kernel);
    free(s);
}
