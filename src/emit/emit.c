/* A network as a function for one row, in any language of emit/language.c. */
#include "emit/body.h"
#include "emit/source.h"
#include "passes/passes.h"

#include <stdlib.h>

enum { MAX_PRIVATE_BYTES = 64 << 10, MAX_UNROLLED_FLOPS = 4096 };

static clmlp_status check_sizes(const clmlp_function_writer *w, clmlp_error *err)
{
    size_t element_size = clmlp_get_type_size(w->model->precision);
    size_t private_bytes = w->max_temporary_bytes;
    for (size_t i = 0; i < w->array_count; i++)
        private_bytes += w->arrays[i].length * element_size;
    if (w->array_count == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED, "the model's outputs are all constant");
    if (private_bytes > MAX_PRIVATE_BYTES)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "a call would need %zu bytes of private memory or stack, past the limit "
                          "of %d. Run this model as a net",
                          private_bytes, MAX_PRIVATE_BYTES);
    if (w->weight_count > INT32_MAX)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "%zu weights exceed the limit of 2^31. Run this model as a net",
                          w->weight_count);
    size_t weight_bytes = (w->weight_count + w->literal_weight_count) * element_size;
    if (!w->has_separate_weights && weight_bytes >= w->syntax->max_embedded_weight_bytes)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_LIMIT,
            "%zu bytes of weights do not fit the %zu bytes of constants in %s source. "
            "Set the separate_weights option (--weights FILE)",
            weight_bytes, w->syntax->max_embedded_weight_bytes, w->syntax->language_name);
    return CLMLP_OK;
}

static clmlp_status emit_function(clmlp_function_writer *w, clmlp_emitted **out, clmlp_error *err)
{
    CLMLP_TRY(clmlp_write_function_body(w, err));
    CLMLP_TRY(check_sizes(w, err));
    /* No API creates an empty buffer. */
    size_t element_size = clmlp_get_type_size(w->model->precision);
    if (!w->weights && !(w->weights = clmlp_allocate_zeroed(1, element_size)))
        return CLMLP_NO_MEMORY(err, "the weights");
    clmlp_string_builder source = {0};
    clmlp_write_emitted_source(&source, w);
    if (source.is_out_of_memory || !(*out = malloc(sizeof **out))) {
        free(source.data);
        return CLMLP_NO_MEMORY(err, "the source");
    }
    **out = (clmlp_emitted){source.data, w->weights, clmlp_max(w->weight_count, 1) * element_size};
    w->weights = NULL;
    return CLMLP_OK;
}

clmlp_status clmlp_model_emit(const clmlp_model *model, const clmlp_emit_options *options,
                              clmlp_emitted **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(model, err);
    clmlp_emit_options settings;
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&settings, separate_weights, options, err));
    settings.name = settings.name ? settings.name : "network";
    clmlp_type precision;
    const clmlp_syntax *syntax;
    clmlp_model *lowered_model;
    CLMLP_TRY(clmlp_choose_precision(model, settings.precision, &precision, err));
    CLMLP_TRY(clmlp_find_syntax(settings.language, precision, settings.name, &syntax, err));
    CLMLP_TRY(clmlp_pass_lower_for_execution(model, precision, true, &lowered_model, err));
    /* A shader compiler is slow on thousands of loads from a buffer. */
    bool unrolls_all_loops =
        clmlp_model_describe(lowered_model).flops_per_row <= MAX_UNROLLED_FLOPS &&
        !(settings.separate_weights && syntax->weights_buffer_template);
    clmlp_function_writer w = {.model = lowered_model,
                               .syntax = syntax,
                               .real_type = precision == CLMLP_FLOAT64 ? "double" : "float",
                               .name = settings.name,
                               .has_separate_weights = settings.separate_weights,
                               .unrolls_all_loops = unrolls_all_loops};
    clmlp_status status = emit_function(&w, out, err);
    clmlp_function_writer_destroy(&w);
    clmlp_model_destroy(lowered_model);
    return status;
}

void clmlp_emitted_destroy(clmlp_emitted *emitted)
{
    if (!emitted)
        return;
    free((void *)emitted->source);
    free((void *)emitted->weights);
    free(emitted);
}
