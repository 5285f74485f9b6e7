/* Parses the options that describe a new model. */
#include "job.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t parse_next_layer_width(const char **list)
{
    char *end;
    const char *start = *list + strspn(*list, " ");
    size_t width = strtoull(start, &end, 10);
    if (*start < '0' || *start > '9' || (*end && (*end != ',' || !end[1])))
        return 0;
    *list = end + (*end == ',');
    return width;
}

/* Parses NAME or NAME:NUMBER. *parameter is NaN without a number. */
static clmlp_status parse_choice_and_parameter(const options *o, option_id id,
                                               const char *const *names, size_t *index,
                                               double *parameter, clmlp_error *err)
{
    options options_copy = *o;
    char name[64];
    const char *text = o->values[id];
    const char *colon = text ? strchr(text, ':') : NULL;
    *parameter = NAN;
    if (colon) {
        options_copy.values[id] = colon + 1;
        if (options_parse_number(&options_copy, id, parameter, err) != CLMLP_OK ||
            *parameter > FLT_MAX)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "'%s' must have a non-negative number after its colon", text);
        snprintf(name, sizeof name, "%.*s", (int)(colon - text), text);
        options_copy.values[id] = name;
    }
    return options_parse_choice(&options_copy, id, names, index, err);
}

static clmlp_status parse_activation(const options *o, architecture *a, clmlp_error *err)
{
    const char *names[CLMLP_SOFTMAX + 2] = {[CLMLP_SOFTMAX] = "identity"};
    size_t index = CLMLP_RELU;
    for (clmlp_activation i = 0; i < CLMLP_SOFTMAX; i++)
        names[i] = clmlp_activation_name(i);
    CLMLP_TRY(parse_choice_and_parameter(o, OPTION_ACTIVATION, names, &index,
                                         &a->activation_parameter, err));
    a->activation = index == CLMLP_SOFTMAX ? CLMLP_IDENTITY : (clmlp_activation)index;
    if (!isnan(a->activation_parameter) && index != CLMLP_LEAKY_RELU && index != CLMLP_ELU &&
        index != CLMLP_SINE)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "--activation is '%s', but only leaky_relu, elu and sine take a number",
                          o->values[OPTION_ACTIVATION]);
    return CLMLP_OK;
}

static clmlp_status parse_encoding(const options *o, architecture *a, clmlp_error *err)
{
    static const char *const names[] = {"none", "hash-grid", "fourier", "spherical-harmonics",
                                        NULL};
    size_t index = ENCODING_NONE;
    CLMLP_TRY(
        parse_choice_and_parameter(o, OPTION_ENCODING, names, &index, &a->encoding_parameter, err));
    a->encoding = (input_encoding)index;
    double parameter = a->encoding_parameter;
    if (!isnan(parameter) && index != ENCODING_FOURIER &&
        !(index != ENCODING_NONE && parameter >= 1 && parameter <= UINT32_MAX &&
          parameter == floor(parameter)))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "--encoding is '%s', but hash-grid and spherical-harmonics take a "
                          "positive integer, and none takes no number",
                          o->values[OPTION_ENCODING]);
    return CLMLP_OK;
}

clmlp_status parse_architecture_options(const options *o, architecture *a, clmlp_error *err)
{
    const char *list = o->values[OPTION_HIDDEN];
    if (!list && !o->values[OPTION_FROM_MODEL])
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "pass --hidden to create a model, or --from to continue training an existing one");
    for (; list && *list; a->hidden_layer_count++)
        if (!parse_next_layer_width(&list))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "--hidden must be a list of widths, as in 256,128, not '%s'",
                              o->values[OPTION_HIDDEN]);
    CLMLP_TRY(parse_activation(o, a, err));
    return parse_encoding(o, a, err);
}
