/* Searches one parameter at a time, timing each candidate against the best net so far. */
#include "base/os.h"
#include "runtime/net.h"
#include "runtime/tuning_cache.h"

#include <math.h>
#include <stdio.h>

enum { SAMPLE_COUNT = 7 };
#define SAMPLE_SECONDS 0.02
#define DEFAULT_TIME_LIMIT_SECONDS 120
/* A smaller speedup is more likely to be noise. */
#define MIN_SPEEDUP 1.05
/* A candidate below this speedup gets only one sample. */
#define MIN_FIRST_SAMPLE_SPEEDUP 0.4
/* Relative to an output's largest value. Kernels differ in the order of their sums. */
#define TOLERANCE 1e-3
#define FLOAT16_TOLERANCE 2e-2

typedef struct tuner {
    clmlp_tune_options options;
    const clmlp_model *model;
    size_t row_count;
    void **arrays; /* for each input, then each output */
    void **expected_outputs;
    /* On a GPU, the time of transfers would hide that of the kernels. NULL on a CPU. */
    clmlp_buffer_view *device_port_views;
    size_t device_row_count;
    clmlp_net *best_net;
    double speedup;
    double deadline;
    size_t trial_count;
    clmlp_memory_pool pool;
} tuner;

/* NULL outputs select the tuner's own arrays. Their categories may be invalid, and every trial must
 * draw the same random values. */
static clmlp_status run_net(const tuner *t, clmlp_net *net, void *const *outputs, clmlp_error *err)
{
    clmlp_index_check *index_check = net->index_check;
    clmlp_random_state random_state = net->random_state;
    net->index_check = NULL;
    net->random_state = (clmlp_random_state){0};
    clmlp_status status = clmlp_net_run_arrays(
        net, t->model->precision, (const void *const *)t->arrays,
        outputs ? outputs : t->arrays + t->model->input_count, t->row_count, err);
    net->index_check = index_check;
    net->random_state = random_state;
    return status;
}

static clmlp_status run_on_device_buffers(clmlp_net *net, clmlp_pipeline *pipeline,
                                          const void *context, clmlp_error *err)
{
    const tuner *t = context;
    return clmlp_queue_finish_and_merge_status(
        net->queue,
        clmlp_pipeline_enqueue(pipeline, t->device_port_views, t->device_row_count, err), err);
}

static clmlp_status run_for_timing(const tuner *t, clmlp_net *net, clmlp_error *err)
{
    return t->device_port_views
               ? clmlp_net_call_with_pipeline(net, t->row_count, run_on_device_buffers, t, err)
               : run_net(t, net, NULL, err);
}

static clmlp_status create_device_port_buffers(tuner *t, clmlp_error *err)
{
    const clmlp_host_batch *batch = &t->best_net->batch;
    if (!(t->device_port_views = clmlp_memory_pool_allocate(&t->pool, batch->port_count,
                                                            sizeof *t->device_port_views)))
        return CLMLP_NO_MEMORY(err, "tuning");
    t->device_row_count = t->row_count;
    for (size_t i = 0; i < batch->port_count; i++)
        t->device_row_count =
            clmlp_min(t->device_row_count, t->best_net->profile.caps.max_buffer_bytes /
                                               clmlp_max(batch->arrays[i].row_bytes, 1));
    for (size_t i = 0; i < batch->port_count; i++) {
        clmlp_buffer buffer = {0};
        if (batch->arrays[i].data)
            CLMLP_TRY(clmlp_buffer_create(t->best_net->device, BUFFER_COPY_FROM_HOST,
                                          t->device_row_count * batch->arrays[i].row_bytes,
                                          t->arrays[i], &buffer, err));
        t->device_port_views[i] = clmlp_make_packed_view(buffer.memory, batch->arrays[i].width);
    }
    return CLMLP_OK;
}

static clmlp_status create_arrays(tuner *t, clmlp_error *err)
{
    const clmlp_model *model = t->model;
    size_t port_count = model->input_count + model->output_count;
    size_t array_count = port_count + model->output_count;
    uint64_t seed = 1;
    if (!(t->arrays = clmlp_memory_pool_allocate(&t->pool, array_count, sizeof(void *))))
        return CLMLP_NO_MEMORY(err, "tuning");
    t->expected_outputs = t->arrays + port_count;
    for (size_t i = 0; i < array_count; i++) {
        size_t width = clmlp_get_port(model, i < port_count ? i : i - model->output_count)->width;
        size_t count = clmlp_multiply_saturating(t->row_count, width);
        if (!(t->arrays[i] = clmlp_memory_pool_allocate(&t->pool, count,
                                                        clmlp_get_type_size(model->precision))))
            return CLMLP_NO_MEMORY(err, "the rows to tune on");
        for (size_t k = 0; i < model->input_count && k < count; k++)
            clmlp_element_set(model->precision, t->arrays[i], k,
                              clmlp_draw_random_input_element(&model->inputs[i].port, &seed));
    }
    CLMLP_TRY(run_net(t, t->best_net, t->expected_outputs, err));
    return t->best_net->profile.uses_staging_buffers ? create_device_port_buffers(t, err)
                                                     : CLMLP_OK;
}

/* Labels are left out, because rounding may decide a near tie. */
static bool is_output_within_tolerance(const tuner *t, size_t index)
{
    const clmlp_port *port = &t->model->outputs[index].port;
    clmlp_type type = t->model->precision;
    size_t count =
        clmlp_type_is_float(port->type) && !port->labels ? t->row_count * port->width : 0;
    double max_magnitude = 1;
    double max_error = 0;
    for (size_t k = 0; k < count; k++) {
        double expected = clmlp_element_get(type, t->expected_outputs[index], k);
        double actual = clmlp_element_get(type, t->arrays[t->model->input_count + index], k);
        if (!isfinite(expected) != !isfinite(actual))
            return false;
        if (isfinite(expected)) {
            max_magnitude = fmax(max_magnitude, fabs(expected));
            max_error = fmax(max_error, fabs(actual - expected));
        }
    }
    return max_error <=
           (t->best_net->profile.allows_float16_matmul ? FLOAT16_TOLERANCE : TOLERANCE) *
               max_magnitude;
}

static bool verify_outputs(const tuner *t, clmlp_net *net)
{
    const clmlp_model *model = t->model;
    for (size_t i = 0; i < model->output_count; i++) {
        const clmlp_port *port = &model->outputs[i].port;
        for (size_t k = 0; !port->constant && k < t->row_count * port->width; k++)
            clmlp_element_set(model->precision, t->arrays[model->input_count + i], k, NAN);
    }
    bool matches = run_net(t, net, NULL, NULL) == CLMLP_OK;
    for (size_t i = 0; matches && i < model->output_count; i++)
        matches = is_output_within_tolerance(t, i);
    return matches;
}

static clmlp_status measure_seconds_per_run(const tuner *t, clmlp_net *net, double *seconds,
                                            clmlp_error *err)
{
    double start = clmlp_get_monotonic_seconds();
    size_t run_count = 0;
    do {
        CLMLP_TRY(run_for_timing(t, net, err));
        run_count++;
        *seconds = clmlp_get_monotonic_seconds() - start;
    } while (*seconds < SAMPLE_SECONDS);
    *seconds /= (double)run_count;
    return CLMLP_OK;
}

/* Sets *speedup to the median ratio of interleaved samples, or to 0 if the candidate fails. Only a
 * failure of the best net is an error. */
static clmlp_status measure_speedup(const tuner *t, clmlp_net *net, double *speedup,
                                    clmlp_error *err)
{
    double speedups[SAMPLE_COUNT];
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        double best_seconds;
        double seconds;
        CLMLP_TRY(measure_seconds_per_run(t, t->best_net, &best_seconds, err));
        *speedup = speedups[i] = measure_seconds_per_run(t, net, &seconds, NULL) == CLMLP_OK
                                     ? best_seconds / seconds
                                     : 0;
        if (*speedup == 0 || speedups[0] <= MIN_FIRST_SAMPLE_SPEEDUP)
            return CLMLP_OK;
    }
    clmlp_sort_doubles(speedups, SAMPLE_COUNT);
    *speedup = speedups[SAMPLE_COUNT / 2];
    return CLMLP_OK;
}

static bool uses_different_kernels(const tuner *t, clmlp_net *net)
{
    clmlp_pipeline *pipelines[2];
    return clmlp_net_get_pipeline(t->best_net, t->row_count, &pipelines[0], NULL) == CLMLP_OK &&
           clmlp_net_get_pipeline(net, t->row_count, &pipelines[1], NULL) == CLMLP_OK &&
           !clmlp_plans_have_equal_kernels(&pipelines[0]->plan, &pipelines[1]->plan);
}

/* *speedup is 0 for a net that fails, gives other results, or loses the setting in a fallback. */
static clmlp_status evaluate_candidate(const tuner *t, clmlp_net *net, size_t family_index,
                                       size_t parameter_index, double *speedup, clmlp_error *err)
{
    size_t value = net->profile.tuning[family_index][parameter_index];
    *speedup = 0;
    if (!verify_outputs(t, net) || net->profile.is_disabled[family_index] ||
        net->profile.tuning[family_index][parameter_index] != value)
        return CLMLP_OK;
    CLMLP_TRY(measure_speedup(t, net, speedup, err));
    double first_speedup = *speedup;
    if (first_speedup >= MIN_SPEEDUP)
        CLMLP_TRY(measure_speedup(t, net, speedup, err));
    *speedup = fmin(first_speedup, *speedup);
    return CLMLP_OK;
}

static clmlp_status try_candidate(tuner *t, size_t family_index, size_t parameter_index,
                                  size_t value, clmlp_error *err)
{
    clmlp_net *net;
    CLMLP_TRY(clmlp_net_copy_without_pipelines(t->best_net, t->best_net->queue, &net, err));
    clmlp_set_tuning_parameter(&net->profile, family_index, parameter_index, value);
    double speedup;
    bool has_different_kernels = uses_different_kernels(t, net);
    clmlp_status status = has_different_kernels ? evaluate_candidate(t, net, family_index,
                                                                     parameter_index, &speedup, err)
                                                : CLMLP_OK;
    if (has_different_kernels && status == CLMLP_OK) {
        const clmlp_kernel_family *family = net->profile.families[family_index];
        char name[128];
        snprintf(name, sizeof name, "%s.%s", family->name,
                 family->tuning_parameters[parameter_index].name);
        t->trial_count++;
        if (t->options.report)
            t->options.report(t->options.report_context, name, value, speedup,
                              speedup >= MIN_SPEEDUP);
        if (speedup >= MIN_SPEEDUP) {
            clmlp_net *previous_best = t->best_net;
            t->best_net = net;
            t->speedup *= speedup;
            net = previous_best;
        }
    }
    clmlp_net_destroy(net);
    return status;
}

static clmlp_status tune_parameter(tuner *t, size_t family_index, size_t parameter_index,
                                   clmlp_error *err)
{
    size_t candidates[CLMLP_MAX_TUNING_CANDIDATES];
    size_t count = clmlp_get_tuning_candidates(&t->best_net->profile, family_index, parameter_index,
                                               t->row_count, candidates);
    for (size_t i = 0;
         i < count && (!t->trial_count || clmlp_get_monotonic_seconds() < t->deadline); i++)
        CLMLP_TRY(try_candidate(t, family_index, parameter_index, candidates[i], err));
    return CLMLP_OK;
}

static bool affects_family_selection(const clmlp_tuning_parameter *parameter)
{
    return parameter->kind == PARAMETER_ROW_THRESHOLD ||
           parameter->kind == PARAMETER_COST_SCALE_PERCENT;
}

/* The parameters that choose among families come first, because they decide which others matter. */
static clmlp_status search_parameters(tuner *t, const clmlp_profile *profile, clmlp_error *err)
{
    CLMLP_TRY(create_arrays(t, err));
    for (int pass = 0; pass < 2; pass++) {
        FOR_EACH_ENABLED_FAMILY (i, profile) {
            const clmlp_kernel_family *family = profile->families[i];
            for (size_t k = 0; k < family->tuning_parameter_count; k++)
                if (affects_family_selection(&family->tuning_parameters[k]) == (pass == 0))
                    CLMLP_TRY(tune_parameter(t, i, k, err));
        }
    }
    return CLMLP_OK;
}

static clmlp_status apply_profile(clmlp_net *net, const clmlp_profile *profile, clmlp_error *err)
{
    CLMLP_TRY(clmlp_queue_finish(net->queue, err));
    net->profile = *profile;
    clmlp_reset_dispatcher(net);
    clmlp_analysis_cache_clear(&net->analysis_cache);
    while (net->pipelines)
        clmlp_net_remove_pipeline(net, net->pipelines);
    CLMLP_TRY(
        clmlp_net_prepare(net, net->prepared_row_range.min, net->prepared_row_range.max, err));
    return net->device->cache.directory
               ? clmlp_store_tuning_in_cache(net->device, net->model, profile, err)
               : CLMLP_OK;
}

clmlp_status clmlp_net_tune(clmlp_net *net, size_t row_count, const clmlp_tune_options *options,
                            double *speedup, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(net, err);
    if (row_count == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "clmlp_net_tune: row_count is 0; it needs at least one row");
    if (!net->is_tunable)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "a net that was given a route or a profile cannot be tuned");
    CLMLP_TRY(clmlp_net_ensure_device_started(net, err));
    tuner t = {.model = net->model, .row_count = row_count, .speedup = 1};
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&t.options, report_context, options, err));
    t.deadline = clmlp_get_monotonic_seconds() +
                 (t.options.seconds ? t.options.seconds : DEFAULT_TIME_LIMIT_SECONDS);
    clmlp_status status = clmlp_net_copy_without_pipelines(net, net->queue, &t.best_net, err);
    if (status == CLMLP_OK) {
        t.best_net->dispatcher.forced_backend = BACKEND_DEVICE;
        status = search_parameters(&t, &net->profile, err);
    }
    if (status == CLMLP_OK && t.speedup > 1)
        status = apply_profile(net, &t.best_net->profile, err);
    if (speedup)
        *speedup = t.speedup;
    clmlp_net_destroy(t.best_net);
    for (size_t i = 0; t.device_port_views && i < net->batch.port_count; i++)
        clmlp_buffer_release(&(clmlp_buffer){t.device_port_views[i].memory});
    clmlp_memory_pool_free(&t.pool);
    return status;
}
