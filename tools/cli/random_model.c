#include "random_model.h"

#include <math.h>
#include <stdlib.h>

static clmlp_status add_random_layer(clmlp_model *model, size_t input_width, size_t output_width,
                                     clmlp_activation activation, uint64_t *random_state,
                                     clmlp_error *err)
{
    float *values = clmlp_allocate_zeroed((input_width + 1) * output_width, sizeof *values);
    if (!values)
        return CLMLP_NO_MEMORY(err, "weights");
    double scale = sqrt(4 / (double)input_width);
    for (size_t i = 0; i < (input_width + 1) * output_width; i++)
        values[i] =
            (float)(clmlp_draw_signed_uniform(random_state) * (i < output_width ? 0.5 : scale));
    clmlp_status status =
        clmlp_model_add_dense(model, output_width, values + output_width, values, activation, err);
    free(values);
    return status;
}

clmlp_status create_seeded_mlp(const size_t *widths, clmlp_activation hidden_activation,
                               clmlp_activation output_activation, uint64_t seed, clmlp_model **out,
                               clmlp_error *err)
{
    clmlp_status status = clmlp_model_create(widths[0], out, err);
    for (size_t i = 1; status == CLMLP_OK && widths[i]; i++)
        status =
            add_random_layer(*out, widths[i - 1], widths[i],
                             widths[i + 1] ? hidden_activation : output_activation, &seed, err);
    if (status != CLMLP_OK) {
        clmlp_model_destroy(*out);
        *out = NULL;
    }
    return status;
}

void fill_random_rows(batch *b, uint64_t seed)
{
    b->row_count = b->capacity;
    for (size_t i = 0; i < b->info.inputs; i++) {
        const clmlp_port *port = clmlp_model_input(b->model, i);
        /* Every table has an index 0. */
        for (size_t k = b->row_count * port->width; k-- > 0;)
            clmlp_element_set(b->type, b->inputs[i], k,
                              clmlp_type_is_float(port->type) ? 2 * clmlp_draw_signed_uniform(&seed)
                                                              : 0);
    }
}

clmlp_status measure_max_relative_error(const batch *b, double *max_error, clmlp_error *err)
{
    batch reference;
    clmlp_status status = batch_create(b->model, CLMLP_FLOAT64, b->row_count, &reference, err);
    if (status == CLMLP_OK)
        status = batch_evaluate_reference(b, &reference, err);
    *max_error = batch_has_intact_guard_bytes(b) ? 0 : INFINITY;
    for (size_t i = 0; status == CLMLP_OK && i < b->info.outputs; i++) {
        size_t width = clmlp_model_output(b->model, i)->width;
        for (size_t k = 0; k < b->row_count * width; k++) {
            double expected = batch_get_output(&reference, i, k / width, k % width);
            double actual = batch_get_output(b, i, k / width, k % width);
            *max_error = fmax(*max_error, compute_relative_error(actual, expected, fabs(expected)));
        }
    }
    batch_destroy(&reference);
    return status;
}
