#include "session.h"

#include "terminal.h"

#include <stdlib.h>

void print_model_notes(const clmlp_model *model, size_t start_index)
{
    for (size_t i = start_index; clmlp_model_note(model, i); i++)
        print_notice("%s", clmlp_model_note(model, i));
}

clmlp_status session_load_model(session *s, const char *path, clmlp_error *err)
{
    const options *o = s->options;
    clmlp_load_options load_options = {sizeof load_options, o->output_names, o->output_count,
                                       o->values[OPTION_LAYERS]};
    s->model_path = path;
    CLMLP_TRY(clmlp_model_load(path, &load_options, &s->model, err));
    print_model_notes(s->model, 0);
    if (o->values[OPTION_JACOBIAN]) {
        clmlp_model *model = s->model;
        clmlp_derivative_options derivative_options = {sizeof derivative_options,
                                                       .no_values = true};
        clmlp_status status = clmlp_model_jacobian(model, &derivative_options, &s->model, err);
        clmlp_model_destroy(model);
        CLMLP_TRY(status);
    }
    s->info = clmlp_model_describe(s->model);
    if (!(s->layers = clmlp_allocate_zeroed(s->info.layers, sizeof *s->layers)))
        return CLMLP_NO_MEMORY(err, "the list of layers");
    return clmlp_model_layers(s->model, s->layers, err);
}

clmlp_status session_run_command(const options *o,
                                 clmlp_status (*callback)(session *s, clmlp_error *err),
                                 clmlp_error *err)
{
    session s = {o};
    clmlp_status status = session_load_model(&s, o->operands[0], err);
    if (status == CLMLP_OK)
        status = callback(&s, err);
    session_destroy(&s);
    return status;
}

void session_destroy(session *s)
{
    clmlp_net_destroy(s->net);
    clmlp_device_destroy(s->device);
    clmlp_model_destroy(s->layer_output_model);
    clmlp_model_destroy(s->model);
    free(s->layers);
}

static void log_message(void *context, clmlp_log_level level, const char *message)
{
    (void)context, (void)level;
    print_notice("%s", message);
}

/* An automatic device would leave a short job to the host. */
static clmlp_status reopen_device_by_index(session *s, clmlp_error *err)
{
    char selector[24];
    size_t index = clmlp_device_describe(s->device)->index;
    if (index == SIZE_MAX)
        return CLMLP_OK;
    snprintf(selector, sizeof selector, "%zu", index);
    clmlp_device_destroy(s->device);
    return clmlp_device_open(selector, &s->device, err);
}

clmlp_status session_open_device(session *s, clmlp_error *err)
{
    CLMLP_TRY(clmlp_device_open(s->options->values[OPTION_DEVICE], &s->device, err));
    if (s->options->values[OPTION_CHECK])
        CLMLP_TRY(reopen_device_by_index(s, err));
    clmlp_device_options device_options = {sizeof device_options,
                                           s->options->values[OPTION_VERBOSE] ? log_message : NULL};
    return clmlp_device_configure(s->device, &device_options, err);
}

clmlp_status session_create_net(session *s, clmlp_error *err)
{
    clmlp_net_options net_options = s->options->net_options;
    net_options.no_collapse = s->layer_output_model != NULL;
    size_t seed = 0;
    CLMLP_TRY(options_parse_count(s->options, OPTION_SEED, 0, &seed, err));
    CLMLP_TRY(session_open_device(s, err));
    CLMLP_TRY(clmlp_net_create(s->device, s->layer_output_model ? s->layer_output_model : s->model,
                               &net_options, &s->net, err));
    if (s->options->values[OPTION_SEED])
        clmlp_net_set_random_state(s->net, (clmlp_random_state){seed});
    return CLMLP_OK;
}

const char *session_get_backend_name(session *s, size_t row_count)
{
    clmlp_stage_info stage = {0};
    size_t stage_count = 0;
    clmlp_net_plan(s->net, row_count, &stage, 1, &stage_count, NULL);
    return stage.route == CLMLP_ROUTE_HOST || !stage_count ? "host"
                                                           : clmlp_device_describe(s->device)->name;
}

clmlp_status session_create_traced_net(session *s, clmlp_error *err)
{
    CLMLP_TRY(clmlp_model_trace(s->model, &s->layer_output_model, err));
    return session_create_net(s, err);
}
