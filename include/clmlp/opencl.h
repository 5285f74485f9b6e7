/* Runs clmlp on the application's OpenCL context, queue and buffers. The conventions at the top of
 * clmlp.h also apply here. */
#ifndef CLMLP_OPENCL_H
#define CLMLP_OPENCL_H

#include <clmlp/train.h>

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Creates a device from the OpenCL device and context of `queue`, which must be an in-order queue.
 * All nets of the device enqueue their work on `queue`.
 * Ownership: the queue and its context are retained, so the application may release its
 *   references. */
CLMLP_API clmlp_status clmlp_device_adopt(cl_command_queue queue, clmlp_device **out,
                                          clmlp_error *err);

/* These do not retain the returned handle. It is valid until `device` or `net` is destroyed. They
 * start an automatic device's driver, and return NULL if there is no OpenCL device. */
CLMLP_API cl_context clmlp_device_context(const clmlp_device *device);
CLMLP_API cl_device_id clmlp_device_id(const clmlp_device *device);
CLMLP_API cl_command_queue clmlp_net_queue(const clmlp_net *net);

/* Like clmlp_net_clone, but the clone uses `queue`, which must be an in-order queue with the same
 * context and device as `net`. The queue is retained. */
CLMLP_API clmlp_status clmlp_net_clone_on(const clmlp_net *net, cl_command_queue queue,
                                          clmlp_net **out, clmlp_error *err);

/* The location of a port's values. `offset` and `stride` are in elements of the net's precision:
 *   row-major      buffer[offset + row * stride + column]
 *   feature-major  buffer[offset + column * stride + row]
 * A stride of 0 means tightly packed. */
typedef struct clmlp_view {
    cl_mem buffer;
    size_t offset;
    size_t stride;
    bool feature_major;
} clmlp_view;

/* Enqueues a run of `row_count` rows that starts after the `wait_count` events in `wait_list`.
 * `inputs` and `outputs` hold one view per port of the model. The views of unused inputs and
 * constant outputs are ignored. An output view may be interleaved with other views of the same
 * buffer, but must not overlap them, also through a sub-buffer or shared host memory.
 *
 * Nothing is copied to the host, and the queue is not flushed. The call does not block if
 * `row_count` is within the range passed to clmlp_net_prepare. Another run may be enqueued
 * immediately.
 *
 * Ownership: unless `event` is NULL, *event receives an event that completes with the run, and the
 *   caller releases it. On failure, *event is NULL and part of the run may have been enqueued. */
CLMLP_API clmlp_status clmlp_net_enqueue(clmlp_net *net, const clmlp_view *inputs,
                                         const clmlp_view *outputs, size_t row_count,
                                         cl_uint wait_count, const cl_event *wait_list,
                                         cl_event *event, clmlp_error *err);

/* ---- Training on device buffers ----
 *
 * These enqueue their work on the trainer's queue, which is the application's if the device was
 * adopted. They do not flush it, and wait only when the first call of a kind compiles. Each is the
 * function of train.h with the same last word. Targets are not validated, and a step whose loss or
 * gradient is not finite changes no weight, but still counts for the schedule. */

CLMLP_API cl_command_queue clmlp_trainer_queue(const clmlp_trainer *trainer);

typedef struct clmlp_device_examples {
    const clmlp_view *inputs; /* as in clmlp_net_enqueue */
    clmlp_view targets;
    size_t rows;
} clmlp_device_examples;

CLMLP_API clmlp_status clmlp_trainer_enqueue_step(clmlp_trainer *trainer,
                                                  const clmlp_device_examples *examples,
                                                  clmlp_error *err);
CLMLP_API clmlp_status clmlp_trainer_enqueue_gradient(clmlp_trainer *trainer,
                                                      const clmlp_device_examples *examples,
                                                      clmlp_error *err);

/* `input_gradients` is NULL, or has a view for each input, which receives the gradient with respect
 * to that input unless its buffer is NULL. */
CLMLP_API clmlp_status clmlp_trainer_enqueue_backward(clmlp_trainer *trainer,
                                                      const clmlp_device_examples *examples,
                                                      const clmlp_view *input_gradients,
                                                      clmlp_error *err);
CLMLP_API clmlp_status clmlp_trainer_enqueue_apply(clmlp_trainer *trainer, clmlp_error *err);

/* Runs inference with the weights as of the commands enqueued so far. */
CLMLP_API clmlp_status clmlp_trainer_enqueue_predict(clmlp_trainer *trainer,
                                                     const clmlp_device_examples *examples,
                                                     clmlp_view output, clmlp_error *err);

/* Waits for the queue, and reads the loss of the latest step or gradient. Returns
 * CLMLP_ERROR_DIVERGED if that loss or gradient is not finite. */
CLMLP_API clmlp_status clmlp_trainer_read_loss(clmlp_trainer *trainer, double *loss,
                                               clmlp_error *err);

#ifdef __cplusplus
}
#endif

#endif
