/* Creates and destroys nets. */
#include "runtime/net.h"

#include "base/os.h"
#include "base/random.h"
#include "kernels/registry.h"
#include "model/parameters.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "runtime/tuning_cache.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

clmlp_status clmlp_require_device_precision(clmlp_device *device, clmlp_type precision,
                                            clmlp_error *err)
{
    CLMLP_TRY(clmlp_device_start_driver(device, err));
    if (precision == CLMLP_FLOAT64 && !device->info.float64)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "%s has no float64. To run in float32, set the precision option to "
                          "CLMLP_PRECISION_FLOAT32 (--precision float32)",
                          device->info.name);
    return CLMLP_OK;
}

clmlp_status clmlp_create_device_profile(const clmlp_device *device, const char *name,
                                         clmlp_profile *profile, clmlp_error *err)
{
    return clmlp_profile_create(name ? name : device->info.profile, &device->caps, profile, err);
}

/* Nets in one process or in several then sample independently. */
static uint64_t choose_seed(const clmlp_net *net)
{
    uint64_t nanoseconds = (uint64_t)(clmlp_get_monotonic_seconds() * 1e9);
    return clmlp_derive_seed(clmlp_derive_seed((uint64_t)time(NULL), nanoseconds), (uintptr_t)net);
}

/* Requires the model. */
static clmlp_status init_run_state(clmlp_net *net, clmlp_error *err)
{
    net->random_state.seed = choose_seed(net);
    CLMLP_TRY(clmlp_index_check_create(net->model, clmlp_net_get_host_kernels(net),
                                       &net->index_check, err));
    clmlp_host_batch *batch = &net->batch;
    batch->port_count = net->model->input_count + net->model->output_count;
    batch->arrays = clmlp_allocate_zeroed(batch->port_count, sizeof *batch->arrays);
    batch->views = clmlp_allocate_zeroed(batch->port_count, sizeof *batch->views);
    if (!batch->arrays || !batch->views)
        return CLMLP_NO_MEMORY(err, "the net");
    for (size_t i = 0; i < batch->port_count; i++)
        batch->arrays[i] = clmlp_describe_host_array(net->model, i);
    return CLMLP_OK;
}

clmlp_status clmlp_net_ensure_queue(clmlp_net *net, clmlp_error *err)
{
    CLMLP_TRY(clmlp_device_start_driver(net->device, err));
    CLMLP_TRY(clmlp_device_check_not_forked(net->device, err));
    clmlp_lock_global_mutex();
    clmlp_status status =
        net->queue ? CLMLP_OK : clmlp_queue_acquire(net->device, NULL, &net->queue, err);
    clmlp_unlock_global_mutex();
    return status;
}

static clmlp_status attach_workspace(clmlp_net *net, clmlp_error *err)
{
    CLMLP_TRY(clmlp_net_ensure_queue(net, err));
    net->workspace = (clmlp_workspace){net->device, net->queue};
    net->is_bound_to_device = true;
    return CLMLP_OK;
}

static clmlp_status bind_with_profile(clmlp_net *net, const char *profile_name, clmlp_error *err)
{
    CLMLP_TRY(clmlp_require_device_precision(net->device, net->model->precision, err));
    CLMLP_TRY(clmlp_create_device_profile(net->device, profile_name, &net->profile, err));
    net->profile.allows_float16_matmul = net->allows_float16_matmul;
    clmlp_profile_adapt_to_model(&net->profile, net->model);
    if (net->is_tunable)
        clmlp_load_cached_tuning(net->device, net->model, &net->profile);
    return attach_workspace(net, err);
}

clmlp_status clmlp_net_ensure_device_started(clmlp_net *net, clmlp_error *err)
{
    return net->is_bound_to_device ? CLMLP_OK : bind_with_profile(net, NULL, err);
}

clmlp_status clmlp_net_lower_model(const clmlp_net *net, clmlp_model *source, clmlp_type precision,
                                   clmlp_model **out, clmlp_error *err)
{
    if (net->uses_float16_weights)
        CLMLP_TRY(clmlp_convert_weights_to_float16(source, err));
    return clmlp_pass_lower_for_execution(source, precision, net->collapses_affine_ops, out, err);
}

clmlp_status clmlp_check_compute_type(clmlp_compute_type compute_type, clmlp_type precision,
                                      clmlp_error *err)
{
    if ((unsigned)compute_type > CLMLP_COMPUTE_FLOAT16)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "invalid options->compute_type %d: expected CLMLP_COMPUTE_DEFAULT or "
                          "CLMLP_COMPUTE_FLOAT16",
                          (int)compute_type);
    if (compute_type == CLMLP_COMPUTE_FLOAT16 && precision != CLMLP_FLOAT32)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "CLMLP_COMPUTE_FLOAT16 (--compute float16) needs float32 precision. Set the "
            "precision option to CLMLP_PRECISION_FLOAT32 (--precision float32)");
    return CLMLP_OK;
}

static clmlp_backend_choice get_forced_backend(const clmlp_device *device,
                                               const clmlp_net_options *options)
{
    if (options->route == CLMLP_ROUTE_HOST)
        return BACKEND_HOST;
    if (options->route != CLMLP_ROUTE_AUTO || options->profile ||
        device->mode == DEVICE_MODE_OPENCL)
        return BACKEND_DEVICE;
    return device->mode == DEVICE_MODE_HOST ? BACKEND_HOST : BACKEND_UNDECIDED;
}

static clmlp_status configure_net(clmlp_net *net, const clmlp_model *model,
                                  const clmlp_net_options *options, clmlp_queue *queue,
                                  clmlp_error *err)
{
    clmlp_type precision;
    CLMLP_TRY(clmlp_check_route(options->route, err));
    /* On the host's route, device buffers take the automatic one. */
    net->route = options->route == CLMLP_ROUTE_HOST ? CLMLP_ROUTE_AUTO : options->route;
    net->is_tunable = !options->profile && options->route == CLMLP_ROUTE_AUTO;
    net->collapses_affine_ops = !options->no_collapse;
    net->uses_float16_weights = options->half_weights;
    net->allows_float16_matmul = options->compute_type == CLMLP_COMPUTE_FLOAT16;
    CLMLP_TRY(clmlp_choose_precision(model, options->precision, &precision, err));
    CLMLP_TRY(clmlp_check_compute_type(options->compute_type, precision, err));
    CLMLP_TRY(clmlp_rewrite_model(model, NULL, NULL, &net->source_model, err));
    CLMLP_TRY(clmlp_net_lower_model(net, net->source_model, precision, &net->model, err));
    CLMLP_TRY(init_run_state(net, err));
    if (queue)
        CLMLP_TRY(clmlp_queue_acquire(net->device, queue, &net->queue, err));
    net->dispatcher.forced_backend =
        queue ? BACKEND_DEVICE : get_forced_backend(net->device, options);
    clmlp_reset_dispatcher(net);
    return net->dispatcher.forced_backend == BACKEND_DEVICE
               ? bind_with_profile(net, options->profile, err)
               : CLMLP_OK;
}

static clmlp_status return_or_destroy_net(clmlp_net *net, clmlp_status status, clmlp_net **out)
{
    if (status == CLMLP_OK)
        *out = net;
    else
        clmlp_net_destroy(net);
    return status;
}

clmlp_status clmlp_net_create(clmlp_device *device, const clmlp_model *model,
                              const clmlp_net_options *options, clmlp_net **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(device, err);
    CLMLP_REQUIRE_NON_NULL(model, err);
    clmlp_net_options settings;
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&settings, profile, options, err));
    return clmlp_net_create_on_queue(device, NULL, model, &settings, out, err);
}

clmlp_status clmlp_net_create_on_queue(clmlp_device *device, clmlp_queue *queue,
                                       const clmlp_model *model, const clmlp_net_options *options,
                                       clmlp_net **out, clmlp_error *err)
{
    clmlp_net *net = calloc(1, sizeof *net);
    if (!net)
        return CLMLP_NO_MEMORY(err, "the net");
    net->device = device;
    return return_or_destroy_net(net, configure_net(net, model, options, queue, err), out);
}

static clmlp_status init_net_copy(clmlp_net *copy, const clmlp_net *net, clmlp_queue *queue,
                                  clmlp_error *err)
{
    memcpy(copy->has_family_passed_probe, net->has_family_passed_probe,
           sizeof net->has_family_passed_probe);
    copy->dispatcher.max_fast_path_row_count = 0;
    CLMLP_TRY(clmlp_rewrite_model(net->source_model, NULL, NULL, &copy->source_model, err));
    CLMLP_TRY(clmlp_rewrite_model(net->model, NULL, NULL, &copy->model, err));
    CLMLP_TRY(init_run_state(copy, err));
    if (queue)
        CLMLP_TRY(clmlp_queue_acquire(net->device, queue, &copy->queue, err));
    return net->is_bound_to_device ? attach_workspace(copy, err) : CLMLP_OK;
}

clmlp_status clmlp_net_copy_without_pipelines(const clmlp_net *net, clmlp_queue *queue,
                                              clmlp_net **out, clmlp_error *err)
{
    clmlp_net *copy = malloc(sizeof *copy);
    if (!copy)
        return CLMLP_NO_MEMORY(err, "the net");
    *copy = (clmlp_net){net->device,
                        .dispatcher = net->dispatcher,
                        .host_executor = {clmlp_host_program_retain(net->host_executor.program)},
                        .profile = net->profile,
                        .route = net->route,
                        .is_tunable = net->is_tunable,
                        .collapses_affine_ops = net->collapses_affine_ops,
                        .uses_float16_weights = net->uses_float16_weights,
                        .allows_float16_matmul = net->allows_float16_matmul};
    return return_or_destroy_net(copy, init_net_copy(copy, net, queue, err), out);
}

void clmlp_net_destroy(clmlp_net *net)
{
    if (!net || (net->queue && clmlp_device_check_not_forked(net->device, NULL) != CLMLP_OK))
        return;
    if (net->queue)
        clmlp_queue_finish(net->queue, NULL);
    clmlp_device_save_programs(net->device);
    clmlp_staging_destroy(&net->staging, net->batch.port_count);
    while (net->pipelines)
        clmlp_net_remove_pipeline(net, net->pipelines);
    clmlp_analysis_cache_clear(&net->analysis_cache);
    if (net->is_bound_to_device)
        clmlp_workspace_destroy(&net->workspace, &net->profile);
    clmlp_net_release_host_executor(net);
    clmlp_queue_release(net->queue);
    clmlp_index_check_destroy(net->index_check);
    free(net->converted_inputs);
    free(net->input_label_cache);
    clmlp_model_destroy(net->model);
    clmlp_model_destroy(net->source_model);
    free(net->batch.arrays);
    free(net->batch.views);
    free(net);
}

clmlp_random_state clmlp_net_get_random_state(const clmlp_net *net)
{
    return net ? net->random_state : (clmlp_random_state){0};
}

void clmlp_net_set_random_state(clmlp_net *net, clmlp_random_state state)
{
    if (net)
        net->random_state = state;
}

clmlp_type clmlp_net_precision(const clmlp_net *net)
{
    return net ? net->model->precision : CLMLP_FLOAT32;
}

const clmlp_model *clmlp_net_model(const clmlp_net *net)
{
    return net ? net->source_model : NULL;
}
