/* clFinish, and on some drivers a blocking transfer, succeed even if a command was terminated, and
 * a command that is enqueued after the termination may run normally. Only a command's own event
 * shows its outcome, so a queue keeps each event until a wait has checked it. */
#ifndef CLMLP_BACKEND_OPENCL_QUEUE_H
#define CLMLP_BACKEND_OPENCL_QUEUE_H

#include "backend/backend.h"
#include "backend/opencl/status.h"

typedef struct clmlp_command_list {
    cl_event *events; /* oldest first */
    size_t count;
} clmlp_command_list;

/* Several of these may have one handle. Each is used by one thread at a time. */
struct clmlp_queue {
    cl_command_queue handle;
    size_t reference_count;
    clmlp_command_list unchecked_commands;
    /* Commands that no wait reports. Those that are terminated stay until the queue is released,
     * because PoCL 3.1 still accesses their events after it has dropped its own reference. */
    clmlp_command_list untracked_commands;
    cl_event new_command_event;
    bool omits_events; /* saves their cost where nothing would check them */
    bool has_terminated_command;
};

/* Retains `handle`. */
clmlp_status clmlp_queue_wrap(cl_command_queue handle, clmlp_queue **out, clmlp_error *err);

/* Returns the `event` argument for a call that enqueues a command. If the call succeeds, follow it
 * with clmlp_queue_track_command. */
static inline cl_event *clmlp_queue_get_event_argument(clmlp_queue *queue)
{
    queue->new_command_event = NULL;
    return queue->omits_events ? NULL : &queue->new_command_event;
}

/* Returns enqueue_status unless that is CLMLP_OK. */
clmlp_status clmlp_queue_track_command(clmlp_queue *queue, clmlp_status enqueue_status,
                                       clmlp_error *err);

/* Calls a clEnqueue function whose last parameter is `event`. The variable arguments are those
 * between the queue and that. */
#define ENQUEUE_COMMAND(err, function, queue, ...)                                                 \
    clmlp_queue_track_command(queue,                                                               \
                              CL_CALL(err, function, (queue)->handle, __VA_ARGS__,                 \
                                      clmlp_queue_get_event_argument(queue)),                      \
                              err)

clmlp_status clmlp_queue_enqueue_barrier(clmlp_queue *queue, cl_uint wait_count,
                                         const cl_event *wait_list, clmlp_error *err);

/* Ends the tracking of commands that the application waits for, whatever `status` is, and returns
 * the first failure. Unless `event` is NULL, *event receives on success an event that completes
 * with them. */
clmlp_status clmlp_queue_stop_tracking_commands(clmlp_queue *queue, clmlp_status status,
                                                cl_event *event, clmlp_error *err);

#endif
