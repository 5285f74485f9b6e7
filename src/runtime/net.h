/* A net holds a program for the host, and a pipeline for each range of row counts that the device
 * has run. Each is created on first use. */
#ifndef CLMLP_RUNTIME_NET_H
#define CLMLP_RUNTIME_NET_H

#include "backend/host/executor.h"
#include "runtime/dispatch_state.h"
#include "runtime/index_check.h"
#include "runtime/transfer.h"

struct clmlp_net {
    clmlp_device *device;
    clmlp_queue *queue;        /* NULL until it is needed */
    clmlp_model *source_model; /* as the caller knows it */
    clmlp_model *model;        /* as it runs */
    clmlp_dispatcher dispatcher;
    clmlp_host_executor host_executor;
    bool is_bound_to_device; /* to an OpenCL device, which the profile and the workspace need */
    clmlp_profile profile;
    clmlp_route route;
    bool is_tunable; /* the caller chose neither a route nor a profile */
    bool collapses_affine_ops;
    bool uses_float16_weights;
    bool allows_float16_matmul;
    clmlp_row_range prepared_row_range; /* zeros if none */
    clmlp_pipeline *pipelines;          /* a list; each is planned and built on first use */
    bool has_family_passed_probe[CLMLP_MAX_KERNEL_FAMILIES];
    clmlp_analysis_cache analysis_cache;
    clmlp_workspace workspace;
    clmlp_host_batch batch;
    clmlp_staging staging;
    clmlp_random_state random_state;
    clmlp_index_check *index_check; /* NULL if the model needs none */
    char *converted_inputs;         /* for clmlp_net_run_typed */
    size_t converted_row_capacity;
    struct clmlp_label_cache *input_label_cache; /* of the inputs' vocabulary */
};

/* Starts the driver, and checks that the device supports the precision. */
clmlp_status clmlp_require_device_precision(clmlp_device *device, clmlp_type precision,
                                            clmlp_error *err);

/* A NULL name selects the device's own profile. */
clmlp_status clmlp_create_device_profile(const clmlp_device *device, const char *name,
                                         clmlp_profile *profile, clmlp_error *err);

/* A net that is given a queue runs only on the device. */
clmlp_status clmlp_net_create_on_queue(clmlp_device *device, clmlp_queue *queue,
                                       const clmlp_model *model, const clmlp_net_options *options,
                                       clmlp_net **out, clmlp_error *err);

/* Starts the driver, and gives the net its profile and its queue, unless it has them. */
clmlp_status clmlp_net_ensure_device_started(clmlp_net *net, clmlp_error *err);
/* Gives it only the queue, and may be called concurrently. */
clmlp_status clmlp_net_ensure_queue(clmlp_net *net, clmlp_error *err);

/* Creates a net with the same model, settings and host program, and no pipelines. */
clmlp_status clmlp_net_copy_without_pipelines(const clmlp_net *net, clmlp_queue *queue,
                                              clmlp_net **out, clmlp_error *err);

/* Creates the model that runs, after rounding the source's weights if the net is to. */
clmlp_status clmlp_net_lower_model(const clmlp_net *net, clmlp_model *source, clmlp_type precision,
                                   clmlp_model **out, clmlp_error *err);

/* Plans a pipeline and adds it to the net. */
clmlp_status clmlp_net_add_pipeline(clmlp_net *net, const clmlp_profile *profile,
                                    clmlp_row_range row_range, clmlp_pipeline **out,
                                    clmlp_error *err);
void clmlp_net_remove_pipeline(clmlp_net *net, clmlp_pipeline *pipeline);

/* Returns the pipeline for row_count rows, which is planned but perhaps not built. */
clmlp_status clmlp_net_get_pipeline(clmlp_net *net, size_t row_count, clmlp_pipeline **out,
                                    clmlp_error *err);

typedef clmlp_status clmlp_pipeline_callback(clmlp_net *net, clmlp_pipeline *pipeline,
                                             const void *context, clmlp_error *err);

/* Calls `callback` with the built pipeline for row_count rows. If a kernel family fails to build,
 * fit or verify, it is shrunk or disabled and the plan is made again. A net whose outputs are all
 * constant has nothing to run. */
clmlp_status clmlp_net_call_with_pipeline(clmlp_net *net, size_t row_count,
                                          clmlp_pipeline_callback *callback, const void *context,
                                          clmlp_error *err);

clmlp_status clmlp_net_run_on_device(clmlp_net *net, const clmlp_host_batch *batch,
                                     clmlp_error *err);
clmlp_status clmlp_net_run_on_host(clmlp_net *net, const clmlp_host_batch *batch, clmlp_error *err);

/* Discards all decisions between the host and the device. Requires the net's batch and
 * forced_backend. */
void clmlp_reset_dispatcher(clmlp_net *net);

const clmlp_host_kernel_table *clmlp_net_get_host_kernels(const clmlp_net *net);
/* Allocates and touches all that the host needs for up to max_row_count rows. */
clmlp_status clmlp_net_warm_up_host(clmlp_net *net, size_t max_row_count, clmlp_error *err);
/* Frees the host's program, which the next run on the host creates again. */
void clmlp_net_release_host_executor(clmlp_net *net);

clmlp_status clmlp_check_compute_type(clmlp_compute_type compute_type, clmlp_type precision,
                                      clmlp_error *err);

#endif
