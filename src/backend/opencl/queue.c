#include "backend/opencl/queue.h"

#include "backend/opencl/device.h"
#include "base/memory.h"

#include <stdlib.h>

/* Bounds the completed events that a long batch keeps. */
enum { COMMANDS_PER_POLL = 64 };

struct clmlp_event {
    clmlp_queue *queue;
    clmlp_command_list commands; /* ends with a marker */
};

/* ---- Lists of commands ---- */

static void destroy_command_list(clmlp_command_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        clmlp_icd.clReleaseEvent(list->events[i]);
    free(list->events);
}

/* A query that fails counts as a termination, because the outcome is then unknown. */
static cl_int get_execution_status(cl_event event)
{
    cl_int execution_status;
    cl_int code = clmlp_icd.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                           sizeof execution_status, &execution_status, NULL);
    return code == CL_SUCCESS ? execution_status : code;
}

/* Looks no further than the first pending command. Returns the first negative execution status, or
 * 0. */
static cl_int remove_completed_commands(clmlp_command_list *list)
{
    cl_int termination_code = 0;
    cl_int execution_status = CL_COMPLETE;
    size_t remaining_count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (execution_status <= CL_COMPLETE)
            execution_status = get_execution_status(list->events[i]);
        if (execution_status < CL_COMPLETE && !termination_code)
            termination_code = execution_status;
        if (execution_status == CL_COMPLETE)
            clmlp_icd.clReleaseEvent(list->events[i]);
        else
            list->events[remaining_count++] = list->events[i];
    }
    list->count = remaining_count;
    return termination_code;
}

/* Takes over the reference to `event`. */
static clmlp_status append_command(clmlp_command_list *list, cl_event event, clmlp_error *err)
{
    if (list->count % COMMANDS_PER_POLL == 0)
        remove_completed_commands(list);
    cl_event *added = clmlp_array_append_zeroed(&list->events, &list->count, sizeof(cl_event));
    if (!added) {
        clmlp_icd.clReleaseEvent(event);
        return CLMLP_NO_MEMORY(err, "a command's event");
    }
    *added = event;
    return CLMLP_OK;
}

static clmlp_status move_commands(clmlp_command_list *source, clmlp_command_list *destination,
                                  clmlp_error *err)
{
    clmlp_status status = CLMLP_OK;
    for (size_t i = 0; i < source->count; i++)
        if (append_command(destination, source->events[i], err) != CLMLP_OK)
            status = CLMLP_ERROR_MEMORY;
    source->count = 0;
    return status;
}

/* Each termination is reported once. */
static clmlp_status report_termination(clmlp_queue *queue, clmlp_command_list *list, cl_int code,
                                       clmlp_error *err)
{
    move_commands(list, &queue->untracked_commands, NULL);
    return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL,
                      "the driver terminated a queued command with execution status %d", code);
}

static clmlp_status check_commands(clmlp_queue *queue, clmlp_command_list *list, clmlp_error *err)
{
    cl_int code = remove_completed_commands(list);
    return code ? report_termination(queue, list, code, err) : CLMLP_OK;
}

/* ---- Queues ---- */

/* Takes over the reference to `handle`. */
static clmlp_status allocate_queue(cl_command_queue handle, clmlp_queue **out, clmlp_error *err)
{
    if (!(*out = malloc(sizeof **out))) {
        clmlp_icd.clReleaseCommandQueue(handle);
        return CLMLP_NO_MEMORY(err, "a queue");
    }
    **out = (clmlp_queue){handle, .reference_count = 1};
    return CLMLP_OK;
}

clmlp_status clmlp_queue_create(const clmlp_device *device, clmlp_queue **out, clmlp_error *err)
{
    cl_int code;
    *out = NULL;
    cl_command_queue handle =
        clmlp_icd.clCreateCommandQueue(clmlp_get_opencl_device(device)->context,
                                       clmlp_get_opencl_device(device)->properties.id, 0, &code);
    CLMLP_TRY(clmlp_check_cl_status(code, "clCreateCommandQueue", err));
    return allocate_queue(handle, out, err);
}

clmlp_status clmlp_queue_wrap(cl_command_queue handle, clmlp_queue **out, clmlp_error *err)
{
    CLMLP_TRY(CL_CALL(err, clRetainCommandQueue, handle));
    return allocate_queue(handle, out, err);
}

clmlp_status clmlp_queue_acquire(const clmlp_device *device, clmlp_queue *preferred,
                                 clmlp_queue **out, clmlp_error *err)
{
    CLMLP_TRY(clmlp_device_check_not_forked(device, err));
    if (preferred) {
        preferred->reference_count++;
        *out = preferred;
        return CLMLP_OK;
    }
    cl_command_queue adopted_queue = clmlp_get_opencl_device(device)->adopted_queue;
    return adopted_queue ? clmlp_queue_wrap(adopted_queue, out, err)
                         : clmlp_queue_create(device, out, err);
}

void clmlp_queue_release(clmlp_queue *queue)
{
    if (!queue || --queue->reference_count)
        return;
    destroy_command_list(&queue->unchecked_commands);
    destroy_command_list(&queue->untracked_commands);
    clmlp_icd.clReleaseCommandQueue(queue->handle);
    free(queue);
}

clmlp_status clmlp_queue_track_command(clmlp_queue *queue, clmlp_status enqueue_status,
                                       clmlp_error *err)
{
    CLMLP_TRY(enqueue_status);
    return queue->new_command_event
               ? append_command(&queue->unchecked_commands, queue->new_command_event, err)
               : CLMLP_OK;
}

clmlp_status clmlp_queue_finish(clmlp_queue *queue, clmlp_error *err)
{
    clmlp_status status = CL_CALL(err, clFinish, queue->handle);
    clmlp_status command_status = check_commands(queue, &queue->unchecked_commands, err);
    queue->has_terminated_command = command_status != CLMLP_OK;
    return queue->has_terminated_command ? command_status : status;
}

bool clmlp_queue_has_terminated_command(const clmlp_queue *queue)
{
    return queue->has_terminated_command;
}

clmlp_status clmlp_queue_enqueue_barrier(clmlp_queue *queue, cl_uint wait_count,
                                         const cl_event *wait_list, clmlp_error *err)
{
    /* On PoCL 3.1, a command would wait for such an event forever. */
    for (cl_uint i = 0; wait_list && i < wait_count; i++) {
        cl_int execution_status = get_execution_status(wait_list[i]);
        if (execution_status < CL_COMPLETE)
            return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL,
                              "event %u of the wait list is invalid or was terminated (%d)", i,
                              execution_status);
    }
    return ENQUEUE_COMMAND(err, clEnqueueBarrierWithWaitList, queue, wait_count, wait_list);
}

/* A marker reflects only the terminations that follow it, so the earlier ones are checked here. */
static clmlp_status enqueue_completion_marker(clmlp_queue *queue, cl_event *out, clmlp_error *err)
{
    cl_event marker;
    CLMLP_TRY(CL_CALL(err, clEnqueueMarkerWithWaitList, queue->handle, 0, NULL, &marker));
    clmlp_status status = check_commands(queue, &queue->unchecked_commands, err);
    if (status == CLMLP_OK)
        *out = marker;
    else
        clmlp_icd.clReleaseEvent(marker);
    return status;
}

clmlp_status clmlp_queue_stop_tracking_commands(clmlp_queue *queue, clmlp_status status,
                                                cl_event *event, clmlp_error *err)
{
    if (status == CLMLP_OK && event)
        status = enqueue_completion_marker(queue, event, err);
    move_commands(&queue->unchecked_commands, &queue->untracked_commands, NULL);
    return status;
}

/* ---- Events ---- */

clmlp_status clmlp_queue_record_event(clmlp_queue *queue, clmlp_event **out, clmlp_error *err)
{
    if (!(*out = calloc(1, sizeof **out)))
        return CLMLP_NO_MEMORY(err, "an event");
    CLMLP_TRY(ENQUEUE_COMMAND(err, clEnqueueMarkerWithWaitList, queue, 0, NULL));
    **out = (clmlp_event){queue, queue->unchecked_commands};
    queue->unchecked_commands = (clmlp_command_list){0};
    return CL_CALL(err, clFlush, queue->handle);
}

static const cl_event *get_marker_event(const clmlp_event *event)
{
    return &event->commands.events[event->commands.count - 1];
}

clmlp_status clmlp_queue_add_dependency(clmlp_queue *queue, clmlp_queue *dependency,
                                        clmlp_error *err)
{
    if (queue == dependency)
        return CLMLP_OK;
    clmlp_event *event;
    clmlp_status status = clmlp_queue_record_event(dependency, &event, err);
    if (status == CLMLP_OK)
        status = clmlp_queue_enqueue_barrier(queue, 1, get_marker_event(event), err);
    if (status == CLMLP_OK)
        status = move_commands(&event->commands, &queue->unchecked_commands, err);
    clmlp_event_release(event);
    return status;
}

clmlp_status clmlp_event_wait(clmlp_event *event, clmlp_error *err)
{
    cl_int code =
        event->commands.count ? clmlp_icd.clWaitForEvents(1, get_marker_event(event)) : CL_SUCCESS;
    CLMLP_TRY(check_commands(event->queue, &event->commands, err));
    /* The marker may be terminated while a command of another queue is still pending. */
    if (code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        return report_termination(event->queue, &event->commands, code, err);
    return clmlp_check_cl_status(code, "clWaitForEvents", err);
}

void clmlp_event_release(clmlp_event *event)
{
    if (!event)
        return;
    if (event->queue)
        move_commands(&event->commands, &event->queue->untracked_commands, NULL);
    free(event->commands.events);
    free(event);
}
