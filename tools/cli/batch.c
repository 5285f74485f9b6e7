#include "batch.h"

#include <math.h>
#include <string.h>

/* Bytes of 0xff are NaN in float32 and float64. GUARD_BYTES preserves cache-line alignment. */
enum {
    FILL_BYTE = 0xff,
    GUARD_BYTES = 256,
    MAX_BATCH_ELEMENT_COUNT = 1 << 21,
    ROW_COUNT_ALIGNMENT = 64
};

size_t get_batch_capacity(const clmlp_model *model)
{
    size_t total_width = 1;
    const clmlp_port *port;
    for (size_t i = 0; (port = clmlp_model_input(model, i)); i++)
        total_width += port->width;
    for (size_t i = 0; (port = clmlp_model_output(model, i)); i++)
        total_width += port->width;
    size_t row_count = MAX_BATCH_ELEMENT_COUNT / total_width;
    return row_count > ROW_COUNT_ALIGNMENT ? row_count / ROW_COUNT_ALIGNMENT * ROW_COUNT_ALIGNMENT
                                           : clmlp_max(row_count, 1);
}

static size_t get_array_bytes(const batch *b, const clmlp_port *port)
{
    return clmlp_multiply_saturating(clmlp_multiply_saturating(b->capacity, port->width),
                                     clmlp_get_type_size(b->type));
}

static void **create_arrays(batch *b, const clmlp_port *(*get_port)(const clmlp_model *, size_t),
                            size_t array_count)
{
    void **arrays = clmlp_memory_pool_allocate(&b->pool, array_count, sizeof *arrays);
    for (size_t i = 0; arrays && i < array_count; i++) {
        size_t size = clmlp_min(get_array_bytes(b, get_port(b->model, i)), SIZE_MAX / 2);
        size += (size_t)2 * GUARD_BYTES;
        char *block = clmlp_memory_pool_allocate(&b->pool, size, 1);
        if (!block)
            return NULL;
        arrays[i] = (char *)memset(block, FILL_BYTE, size) + GUARD_BYTES;
    }
    return arrays;
}

clmlp_status batch_create(const clmlp_model *model, clmlp_type type, size_t capacity, batch *b,
                          clmlp_error *err)
{
    *b = (batch){model, clmlp_model_describe(model), type, capacity};
    b->inputs = create_arrays(b, clmlp_model_input, b->info.inputs);
    b->outputs = create_arrays(b, clmlp_model_output, b->info.outputs);
    if (b->inputs && b->outputs)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_MEMORY, "out of memory for a batch of %zu rows", capacity);
}

void batch_destroy(batch *b)
{
    clmlp_memory_pool_free(&b->pool);
}

clmlp_status batch_run_on_net(batch *b, clmlp_net *net, clmlp_error *err)
{
    b->random_state = clmlp_net_get_random_state(net);
    return clmlp_net_run_arrays(net, b->type, (const void *const *)b->inputs, b->outputs,
                                b->row_count, err);
}

clmlp_status batch_evaluate_reference(const batch *b, batch *reference, clmlp_error *err)
{
    reference->row_count = b->row_count;
    for (size_t i = 0; i < b->info.inputs; i++) {
        double *reference_values = reference->inputs[i];
        for (size_t k = b->row_count * clmlp_model_input(b->model, i)->width; k-- > 0;)
            reference_values[k] = clmlp_element_get(b->type, b->inputs[i], k);
    }
    return clmlp_model_evaluate_seeded(reference->model, b->random_state,
                                       (const double *const *)reference->inputs,
                                       (double *const *)reference->outputs, b->row_count, err);
}

double batch_get_output(const batch *b, size_t output_index, size_t row, size_t column)
{
    const clmlp_port *port = clmlp_model_output(b->model, output_index);
    if (port->constant)
        return port->constant[column];
    return clmlp_element_get(b->type, b->outputs[output_index], row * port->width + column);
}

bool batch_has_intact_guard_bytes(const batch *b)
{
    for (size_t i = 0; i < b->info.outputs; i++) {
        const unsigned char *start = b->outputs[i];
        const unsigned char *end = start + get_array_bytes(b, clmlp_model_output(b->model, i));
        for (ptrdiff_t k = 0; k < GUARD_BYTES; k++)
            if (start[-1 - k] != FILL_BYTE || end[k] != FILL_BYTE)
                return false;
    }
    return true;
}

double compute_relative_error(double actual, double expected, double scale)
{
    if (isfinite(actual) && isfinite(expected))
        return fabs(actual - expected) / (1 + scale);
    return actual == expected || (isnan(actual) && isnan(expected)) ? 0 : INFINITY;
}
