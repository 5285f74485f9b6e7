#include "batch_stream.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>

/* Above these limits, statistics are printed by default instead of values. */
enum { MAX_PRINTED_WIDTH = 16, MAX_PRINTED_ROW_COUNT = 8 };

/* Running statistics of one output of the traced model. */
typedef struct output_statistics {
    double min, max, sum; /* of the finite values */
    uint64_t finite_count, zero_count, value_count;
    uint64_t first_nonfinite_row_number;
    struct {
        double error, actual, expected;
        uint64_t row_number;
        size_t column_number;
    } max_mismatch;
} output_statistics;

typedef struct tracer {
    session *session;
    batch_stream stream;
    batch reference;
    bool should_check_reference;
    bool should_print_values;
    output_statistics *statistics;
} tracer;

static const clmlp_port *get_output_port(const tracer *t, size_t output_index)
{
    return clmlp_model_output(t->session->layer_output_model, output_index);
}

static bool is_layer_output(const tracer *t, size_t output_index)
{
    return output_index < 2 * t->session->info.layers;
}

static display_string format_output_symbol(const tracer *t, size_t output_index)
{
    display_string result = {"y"};
    size_t layer_count = t->session->info.layers;
    if (is_layer_output(t, output_index))
        snprintf(result.text, sizeof result.text, "%c%zu", "zh"[output_index % 2],
                 output_index / 2 + 1);
    else if (t->session->info.outputs > 1)
        snprintf(result.text, sizeof result.text, "y%zu", output_index - 2 * layer_count + 1);
    return result;
}

static display_string format_output_description(const tracer *t, size_t output_index)
{
    if (!is_layer_output(t, output_index))
        return sanitise_for_terminal(get_output_port(t, output_index)->name);
    const clmlp_layer *layer = &t->session->layers[output_index / 2];
    return sanitise_for_terminal(output_index % 2 == 0 ? layer->name
                                 : *layer->activation  ? layer->activation
                                                       : "identity");
}

static void print_values(const clmlp_port *port, clmlp_type type, const void *array, size_t row)
{
    fputs(port->width > 1 ? "(" : "", stdout);
    for (size_t i = 0; i < port->width; i++) {
        double value = port->constant ? port->constant[i]
                                      : clmlp_element_get(type, array, row * port->width + i);
        fputs(i ? ", " : "", stdout);
        if (port->labels)
            fputs(value >= 0 ? sanitise_for_terminal(port->labels[(size_t)value]).text : "no label",
                  stdout);
        else
            printf("%.6g", isnan(value) ? NAN : value);
    }
    fputs(port->width > 1 ? ")" : "", stdout);
}

static void print_row(const tracer *t, size_t row)
{
    const batch *b = &t->stream.batch;
    printf("Row %s\n", format_count(t->stream.row_offset + row + 1).text);
    for (size_t i = 0; i < b->info.inputs; i++) {
        const clmlp_port *port = clmlp_model_input(b->model, i);
        if (port->unused)
            continue;
        if (b->info.inputs > 1)
            printf("  x%zu = ", i + 1);
        else
            printf("  x = ");
        print_values(port, b->type, b->inputs[i], row);
        printf("  [%s]\n", sanitise_for_terminal(port->name).text);
    }
    for (size_t i = 0; i < b->info.outputs; i++) {
        printf("  %s = ", format_output_symbol(t, i).text);
        print_values(get_output_port(t, i), b->type, b->outputs[i], row);
        if (t->should_check_reference) {
            fputs(", reference ", stdout);
            print_values(get_output_port(t, i), CLMLP_FLOAT64, t->reference.outputs[i], row);
        }
        printf("  [%s]\n", format_output_description(t, i).text);
    }
}

static void accumulate_statistics(const tracer *t, size_t output_index, size_t row)
{
    const batch *b = &t->stream.batch;
    const clmlp_port *port = get_output_port(t, output_index);
    const void *values = port->constant ? port->constant : b->outputs[output_index];
    bool is_float32 = !port->constant && b->type == CLMLP_FLOAT32;
    size_t offset = port->constant ? 0 : row * port->width;
    output_statistics *stats = &t->statistics[output_index];
    double min = stats->finite_count ? stats->min : INFINITY;
    double max = stats->finite_count ? stats->max : -INFINITY;
    double sum = 0;
    size_t zero_count = 0;
    size_t nonfinite_count = 0;
    for (size_t i = offset; i < offset + port->width; i++) {
        double value = is_float32 ? ((const float *)values)[i] : ((const double *)values)[i];
        if (!isfinite(value)) {
            nonfinite_count++;
            continue;
        }
        min = min < value ? min : value;
        max = max > value ? max : value;
        sum += value;
        zero_count += value == 0;
    }
    if (nonfinite_count && stats->value_count == stats->finite_count)
        stats->first_nonfinite_row_number = t->stream.row_offset + row + 1;
    stats->min = min;
    stats->max = max;
    stats->sum += sum;
    stats->zero_count += zero_count;
    stats->finite_count += port->width - nonfinite_count;
    stats->value_count += port->width;
}

/* The rounding error of a sum is proportional to its terms, so errors are scaled by the largest
 * magnitude in the row. */
static void compare_row_with_reference(const tracer *t, size_t output_index, size_t row)
{
    output_statistics *stats = &t->statistics[output_index];
    size_t width = get_output_port(t, output_index)->width;
    double scale = 0;
    for (size_t i = 0; i < width; i++) {
        double expected = batch_get_output(&t->reference, output_index, row, i);
        scale = isfinite(expected) ? fmax(scale, fabs(expected)) : scale;
    }
    for (size_t i = 0; i < width; i++) {
        double actual = batch_get_output(&t->stream.batch, output_index, row, i);
        double expected = batch_get_output(&t->reference, output_index, row, i);
        double error = compute_relative_error(actual, expected, scale);
        if (error > stats->max_mismatch.error) {
            stats->max_mismatch.error = error;
            stats->max_mismatch.actual = actual;
            stats->max_mismatch.expected = expected;
            stats->max_mismatch.row_number = t->stream.row_offset + row + 1;
            stats->max_mismatch.column_number = i + 1;
        }
    }
}

static bool is_small_enough_to_print(const batch *b)
{
    bool is_within_limits = b->row_count <= MAX_PRINTED_ROW_COUNT && b->row_count < b->capacity;
    for (size_t i = 0; i < b->info.inputs; i++)
        is_within_limits &= clmlp_model_input(b->model, i)->width <= MAX_PRINTED_WIDTH;
    for (size_t i = 0; i < b->info.outputs; i++)
        is_within_limits &= clmlp_model_output(b->model, i)->width <= MAX_PRINTED_WIDTH;
    return is_within_limits;
}

static clmlp_status process_batch(tracer *t, clmlp_error *err)
{
    const options *o = t->session->options;
    const batch *b = &t->stream.batch;
    if (t->stream.row_offset == 0)
        t->should_print_values =
            o->values[OPTION_VALUES] || (!o->values[OPTION_STATS] && is_small_enough_to_print(b));
    if (t->should_check_reference)
        CLMLP_TRY(batch_evaluate_reference(b, &t->reference, err));
    for (size_t row = 0; row < b->row_count; row++) {
        if (t->should_print_values)
            print_row(t, row);
        for (size_t i = 0; i < b->info.outputs; i++) {
            const clmlp_port *port = get_output_port(t, i);
            /* Skip labels and integers: rounding can decide a near tie either way on a correct
             * device. */
            if (port->labels || !clmlp_type_is_float(port->type))
                continue;
            accumulate_statistics(t, i, row);
            if (t->should_check_reference)
                compare_row_with_reference(t, i, row);
        }
    }
    if (!t->should_print_values && b->row_count == b->capacity)
        progress_show(reader_get_progress(t->stream.primary_reader), "%s rows",
                      format_count(t->stream.row_offset + b->row_count).text);
    return CLMLP_OK;
}

static void print_statistics(const tracer *t)
{
    printf("%s row%s\n%-5s %7s %11s %11s %11s %7s %8s%s\n", format_count(t->stream.row_offset).text,
           get_plural_suffix(t->stream.row_offset), "", "width", "min", "max", "mean", "zeros",
           "NaN/Inf", t->should_check_reference ? "     error" : "");
    for (size_t i = 0; i < t->stream.batch.info.outputs; i++) {
        const output_statistics *stats = &t->statistics[i];
        if (stats->value_count == 0)
            continue;
        printf("%-5s %7zu %11.4g %11.4g %11.4g %6.1f%% %8s", format_output_symbol(t, i).text,
               get_output_port(t, i)->width, stats->finite_count ? stats->min : NAN,
               stats->finite_count ? stats->max : NAN,
               stats->finite_count ? stats->sum / (double)stats->finite_count : NAN,
               100.0 * (double)stats->zero_count / (double)stats->value_count,
               format_count(stats->value_count - stats->finite_count).text);
        if (t->should_check_reference)
            printf(" %9.2g", stats->max_mismatch.error);
        printf("  %s\n", format_output_description(t, i).text);
    }
}

static display_string format_output_location(const tracer *t, size_t output_index)
{
    display_string result;
    if (is_layer_output(t, output_index))
        snprintf(result.text, sizeof result.text, "%s, layer %zu (%s)",
                 format_output_symbol(t, output_index).text, output_index / 2 + 1,
                 format_output_description(t, output_index / 2 * 2).text);
    else
        snprintf(result.text, sizeof result.text, "output %s",
                 format_output_description(t, output_index).text);
    return result;
}

static clmlp_status report_nonfinite_values_and_mismatches(const tracer *t, clmlp_error *err)
{
    size_t output_count = t->stream.batch.info.outputs;
    size_t nonfinite_index = 0;
    while (nonfinite_index < output_count && t->statistics[nonfinite_index].finite_count ==
                                                 t->statistics[nonfinite_index].value_count)
        nonfinite_index++;
    if (nonfinite_index < output_count)
        printf("The first NaN or Inf is in %s, row %s.\n",
               format_output_location(t, nonfinite_index).text,
               format_count(t->statistics[nonfinite_index].first_nonfinite_row_number).text);
    if (!t->should_check_reference)
        return CLMLP_OK;
    const char *device_name = session_get_backend_name(t->session, 1);
    double max_error = 0;
    for (size_t i = 0; i < output_count; i++) {
        const output_statistics *stats = &t->statistics[i];
        max_error = fmax(max_error, stats->max_mismatch.error);
        if (max_error > FLOAT32_TOLERANCE)
            return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL,
                              "%s first differs from the float64 reference in %s: row %s, column "
                              "%zu is %.9g, expected %.9g",
                              device_name, format_output_location(t, i).text,
                              format_count(stats->max_mismatch.row_number).text,
                              stats->max_mismatch.column_number, stats->max_mismatch.actual,
                              stats->max_mismatch.expected);
    }
    printf("Every layer agrees with the float64 reference, to %.2g.\n", max_error);
    return CLMLP_OK;
}

static clmlp_status trace_rows(tracer *t, clmlp_error *err)
{
    const batch *b = &t->stream.batch;
    CLMLP_TRY(batch_stream_open(t->session, &t->stream, err));
    if (t->should_check_reference)
        CLMLP_TRY(batch_create(b->model, CLMLP_FLOAT64, b->capacity, &t->reference, err));
    if (!(t->statistics = clmlp_allocate_zeroed(b->info.outputs, sizeof *t->statistics)))
        return CLMLP_NO_MEMORY(err, "statistics");
    do {
        CLMLP_TRY(batch_stream_run_next(&t->stream, err));
        CLMLP_TRY(process_batch(t, err));
    } while (b->row_count);
    progress_clear();
    if (t->stream.row_offset == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "%s has no rows to trace",
                          t->stream.primary_reader->name);
    if (!t->should_print_values)
        print_statistics(t);
    return report_nonfinite_values_and_mismatches(t, err);
}

static clmlp_status run_trace_command(session *s, clmlp_error *err)
{
    CLMLP_TRY(session_create_traced_net(s, err));
    tracer t = {s, .should_check_reference = s->options->values[OPTION_CHECK] != NULL};
    clmlp_status status = trace_rows(&t, err);
    batch_stream_close(&t.stream);
    batch_destroy(&t.reference);
    free(t.statistics);
    return status;
}

const command trace_command = {
    .name = "trace",
    .synopsis = "MODEL INPUT... [OPTION]...",
    .summary = "Show each layer's pre-activation z and activation h, as the device computes them",
    .min_operand_count = 2,
    .max_operand_count = SIZE_MAX,
    .accepted_option_mask = MODEL_OPTION_MASK | NET_OPTION_MASK | TEXT_FORMAT_OPTION_MASK |
                            OPTION_BIT(CHECK) | OPTION_BIT(VALUES) | OPTION_BIT(STATS) |
                            OPTION_BIT(SEED),
    .run_with_model = run_trace_command};
