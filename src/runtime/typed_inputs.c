/* Converts inputs of any element type to the net's precision, a chunk of rows at a time. */
#include "runtime/typed_inputs.h"

#include "base/text.h"
#include "runtime/run.h"

#include <stdlib.h>
#include <string.h>

/* Enough for a GPU to run efficiently. */
enum { MAX_CHUNK_BYTES = 16 << 20 };
#define SECONDS_PER_NUMBER 1e-9
#define SECONDS_PER_STRING 2e-8
enum { LABEL_CACHE_SLOT_COUNT = 1 << 14, FLOAT32_INTEGER_LIMIT = 1 << 24 };

int64_t clmlp_port_encode_string(const clmlp_port *port, const char *text)
{
    return port && text ? clmlp_find_sorted_string(port->labels, port->label_count, text) : -1;
}

/* A direct-mapped cache of a port's labels, because a binary search takes longer than a small
 * network. A slot has the index of the label that was last found there. */
struct clmlp_label_cache {
    _Atomic uint32_t slots[LABEL_CACHE_SLOT_COUNT];
};

static int64_t encode_string(struct clmlp_label_cache *cache, const clmlp_port *port,
                             const char *text)
{
    uint64_t hash = 0;
    for (size_t i = 0; text && text[i]; i++)
        hash = hash * 31 + (unsigned char)text[i];
    _Atomic uint32_t *slot = &cache->slots[hash % LABEL_CACHE_SLOT_COUNT];
    int64_t label_index = atomic_load_explicit(slot, memory_order_relaxed);
    if (text && (size_t)label_index < port->label_count &&
        strcmp(port->labels[label_index], text) == 0)
        return label_index;
    label_index = clmlp_port_encode_string(port, text);
    if (label_index >= 0)
        atomic_store_explicit(slot, (uint32_t)label_index, memory_order_relaxed);
    return label_index;
}

clmlp_status clmlp_net_reserve_typed_inputs(clmlp_net *net, size_t row_count, clmlp_error *err)
{
    for (size_t i = 0; i < net->model->input_count && !net->input_label_cache; i++)
        if (net->model->inputs[i].port.type == CLMLP_STRING &&
            !(net->input_label_cache = calloc(1, sizeof *net->input_label_cache)))
            return CLMLP_NO_MEMORY(err, "converting the inputs");
    size_t row_bytes = 0;
    for (size_t i = 0; i < net->model->input_count; i++)
        row_bytes += net->batch.arrays[i].row_bytes;
    row_bytes = clmlp_max(row_bytes, 1);
    row_count = clmlp_min(row_count, clmlp_divide_up(MAX_CHUNK_BYTES, row_bytes));
    if (row_count <= net->converted_row_capacity)
        return CLMLP_OK;
    char *converted_inputs = malloc(row_count * row_bytes);
    if (!converted_inputs)
        return CLMLP_NO_MEMORY(err, "converting the inputs");
    free(net->converted_inputs);
    net->converted_inputs = converted_inputs;
    net->converted_row_capacity = row_count;
    return CLMLP_OK;
}

static clmlp_status check_input(const clmlp_port *port, const clmlp_typed_array *input,
                                size_t row_count, clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_port_array(port, input->data, row_count, err));
    if ((unsigned)input->type > CLMLP_STRING ||
        (input->type == CLMLP_STRING) != (port->type == CLMLP_STRING))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the array for '%s' is %s, but that input is %s", port->name,
                          clmlp_type_name(input->type), clmlp_type_name(port->type));
    return CLMLP_OK;
}

/* Returns false if an integer may have been rounded. */
static bool convert_small_integers(const int64_t *integers, size_t count, float *converted_data)
{
    uint64_t biased_value_bits = 0;
    for (size_t i = 0; i < count; i++) {
        biased_value_bits |= (uint64_t)integers[i] + FLOAT32_INTEGER_LIMIT;
        converted_data[i] = (float)(int32_t)integers[i];
    }
    return biased_value_bits < 2 * (uint64_t)FLOAT32_INTEGER_LIMIT;
}

static clmlp_status convert_rows(clmlp_net *net, const clmlp_port *port, clmlp_typed_array input,
                                 size_t first_row, size_t row_count, void *converted_data,
                                 clmlp_error *err)
{
    clmlp_type precision = net->model->precision;
    if (input.type == CLMLP_INT64 && precision == CLMLP_FLOAT32 &&
        convert_small_integers((const int64_t *)input.data + first_row * port->width,
                               row_count * port->width, converted_data))
        return CLMLP_OK;
    for (size_t i = 0, source_index = first_row * port->width; i < row_count * port->width;
         i++, source_index++) {
        double value = input.type == CLMLP_INT64
                           ? (double)((const int64_t *)input.data)[source_index]
                       : input.type == CLMLP_STRING
                           ? (double)encode_string(net->input_label_cache, port,
                                                   ((const char *const *)input.data)[source_index])
                           : clmlp_element_get(input.type, input.data, source_index);
        if (port->requires_exact_integers && !clmlp_is_exact_integer_or_nan(precision, value))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "'%s' has %.17g in the row with index %zu, expected an integer that "
                              "%s represents exactly",
                              port->name, value, source_index / port->width,
                              clmlp_type_name(precision));
        if (precision == CLMLP_FLOAT32)
            ((float *)converted_data)[i] = (float)value;
        else
            ((double *)converted_data)[i] = value;
    }
    return CLMLP_OK;
}

typedef struct conversion_request {
    clmlp_net *net;
    const clmlp_typed_array *inputs;
    size_t first_row;
    size_t row_count;
    size_t task_count;
    atomic_bool *has_failed;
    clmlp_error *err;
} conversion_request;

static void convert_task_rows(const void *context, size_t task_index)
{
    const conversion_request *c = context;
    size_t task_first_row = c->row_count * task_index / c->task_count;
    size_t task_row_count = c->row_count * (task_index + 1) / c->task_count - task_first_row;
    for (size_t i = 0; i < c->net->model->input_count && !*c->has_failed; i++) {
        const clmlp_host_array *array = &c->net->batch.arrays[i];
        if (array->is_used && c->inputs[i].type != c->net->model->precision &&
            convert_rows(c->net, &c->net->model->inputs[i].port, c->inputs[i],
                         c->first_row + task_first_row, task_row_count,
                         array->data + task_first_row * array->row_bytes, c->err) != CLMLP_OK)
            *c->has_failed = true;
    }
}

/* After a failure in several threads, one thread repeats the work to write the message. */
static clmlp_status convert_chunk(conversion_request c, double estimated_seconds, clmlp_error *err)
{
    clmlp_thread_pool *pool = c.net->device->thread_pool;
    atomic_bool has_failed = false;
    c.has_failed = &has_failed;
    c.task_count = clmlp_thread_pool_acquire(pool, estimated_seconds);
    if (c.task_count > 1) {
        clmlp_thread_pool_run(pool, c.task_count, convert_task_rows, &c);
        clmlp_thread_pool_release(pool);
        if (!atomic_exchange(&has_failed, false))
            return CLMLP_OK;
    }
    c.task_count = 1;
    c.err = err;
    convert_task_rows(&c, 0);
    return has_failed ? CLMLP_ERROR_ARGUMENT : CLMLP_OK;
}

static clmlp_status bind_and_convert_chunk(clmlp_net *net, const clmlp_typed_array *inputs,
                                           void *const *outputs, size_t first_row, size_t row_count,
                                           clmlp_error *err)
{
    const clmlp_model *model = net->model;
    char *converted_data = net->converted_inputs;
    double estimated_seconds = 0;
    for (size_t i = 0; i < net->batch.port_count; i++) {
        clmlp_host_array *array = &net->batch.arrays[i];
        if (!array->is_used) {
            array->data = NULL;
        } else if (array->is_output || inputs[i].type == model->precision) {
            array->data = (array->is_output ? (char *)outputs[i - model->input_count]
                                            : (char *)inputs[i].data) +
                          first_row * array->row_bytes;
        } else {
            estimated_seconds +=
                (double)(row_count * array->width) *
                (inputs[i].type == CLMLP_STRING ? SECONDS_PER_STRING : SECONDS_PER_NUMBER);
            array->data = converted_data;
            converted_data += row_count * array->row_bytes;
        }
    }
    return convert_chunk((conversion_request){net, inputs, first_row, row_count}, estimated_seconds,
                         err);
}

/* The chunks' own check cannot see an overlap with another chunk's rows or an unconverted array. */
static clmlp_status check_output(const clmlp_net *net, const clmlp_typed_array *inputs,
                                 void *const *outputs, size_t output_index, size_t row_count,
                                 clmlp_error *err)
{
    const clmlp_model *model = net->model;
    clmlp_host_array output = net->batch.arrays[model->input_count + output_index];
    output.data = outputs[output_index];
    CLMLP_TRY(
        clmlp_check_port_array(&model->outputs[output_index].port, output.data, row_count, err));
    for (size_t k = 0; k < model->input_count + output_index; k++) {
        clmlp_host_array other = net->batch.arrays[k];
        if (!other.is_used)
            continue;
        other.data = other.is_output ? outputs[k - model->input_count] : (char *)inputs[k].data;
        other.row_bytes =
            other.is_output ? other.row_bytes : other.width * clmlp_get_type_size(inputs[k].type);
        if (clmlp_host_arrays_overlap(&output, &other, row_count))
            return clmlp_report_array_overlap(model, k, model->input_count + output_index, err);
    }
    return CLMLP_OK;
}

clmlp_status clmlp_net_run_typed(clmlp_net *net, const clmlp_typed_array *inputs,
                                 void *const *outputs, size_t row_count, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    if (row_count == 0)
        return CLMLP_OK;
    CLMLP_REQUIRE_NON_NULL(inputs, err);
    CLMLP_REQUIRE_NON_NULL(outputs, err);
    const clmlp_model *model = net->model;
    for (size_t i = 0; i < model->input_count; i++)
        if (net->batch.arrays[i].is_used)
            CLMLP_TRY(check_input(&model->inputs[i].port, &inputs[i], row_count, err));
    for (size_t i = 0; i < model->output_count; i++)
        if (net->batch.arrays[model->input_count + i].is_used)
            CLMLP_TRY(check_output(net, inputs, outputs, i, row_count, err));
    CLMLP_TRY(clmlp_net_reserve_typed_inputs(net, row_count, err));
    for (size_t first_row = 0; first_row < row_count; first_row += net->converted_row_capacity) {
        size_t chunk_row_count = clmlp_min(net->converted_row_capacity, row_count - first_row);
        CLMLP_TRY(bind_and_convert_chunk(net, inputs, outputs, first_row, chunk_row_count, err));
        CLMLP_TRY(clmlp_net_run_current_batch(net, first_row, chunk_row_count, err));
    }
    return CLMLP_OK;
}
