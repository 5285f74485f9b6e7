/* Opens, adopts and destroys devices. */
#include "backend/opencl/device.h"

#include "backend/opencl/discover.h"
#include "base/os.h"

#include <stdlib.h>
#include <string.h>

/* Takes over one reference to the context. */
static void attach_context(clmlp_opencl_device *device, const clmlp_device_properties *properties,
                           cl_context context)
{
    device->base.info = properties->info;
    device->base.caps = properties->caps;
    device->base.host_pointer_alignment = properties->host_pointer_alignment;
    device->properties = *properties;
    device->context = context;
    device->programs.device = &device->base;
    device->programs.properties = &device->properties;
    device->programs.context = context;
}

static clmlp_status open_context(clmlp_opencl_device *device, const char *selector,
                                 clmlp_error *err)
{
    if (device->base.mode == DEVICE_MODE_HOST)
        return CLMLP_FAIL(err, CLMLP_ERROR_NO_DEVICE,
                          "this needs an OpenCL device, but the selected device is 'host'");
    clmlp_device_properties properties;
    CLMLP_TRY(clmlp_find_device(selector, &properties, err));
    CLMLP_TRY(clmlp_check_not_forked(&properties, err));
    cl_int code;
    cl_context_properties context_properties[] = {CL_CONTEXT_PLATFORM,
                                                  (cl_context_properties)properties.platform, 0};
    cl_context context =
        clmlp_icd.clCreateContext(context_properties, 1, &properties.id, NULL, NULL, &code);
    CLMLP_TRY(clmlp_check_cl_status(code, "clCreateContext", err));
    attach_context(device, &properties, context);
    return CLMLP_OK;
}

clmlp_status clmlp_device_start_driver(clmlp_device *device, clmlp_error *err)
{
    clmlp_opencl_device *opencl = clmlp_get_opencl_device(device);
    if (!opencl->is_driver_start_attempted) {
        clmlp_lock_compilation_mutex();
        if (!opencl->is_driver_start_attempted &&
            open_context(opencl, "", &opencl->driver_start_error) != CLMLP_OK)
            device->info = clmlp_describe_host(device);
        opencl->is_driver_start_attempted = true;
        clmlp_unlock_compilation_mutex();
    }
    if (opencl->context)
        return CLMLP_OK;
    if (err)
        *err = opencl->driver_start_error;
    return opencl->driver_start_error.status;
}

static bool has_context(const clmlp_device *device)
{
    const clmlp_opencl_device *opencl = clmlp_get_opencl_device(device);
    return opencl->is_driver_start_attempted && opencl->context;
}

/* Destroy *out even after a failure. */
static clmlp_status create_device(clmlp_device_mode mode, clmlp_device **out, clmlp_error *err)
{
    clmlp_opencl_device *device = calloc(1, sizeof *device);
    if (!device)
        return CLMLP_NO_MEMORY(err, "the device");
    device->is_driver_start_attempted = mode == DEVICE_MODE_OPENCL;
    *out = &device->base;
    return clmlp_device_init(*out, mode, err);
}

static clmlp_status destroy_on_failure(clmlp_status status, clmlp_device **device)
{
    if (status != CLMLP_OK) {
        clmlp_device_destroy(*device);
        *device = NULL;
    }
    return status;
}

clmlp_status clmlp_device_open(const char *selector, clmlp_device **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    bool is_from_environment = !selector || !*selector;
    if (is_from_environment)
        selector = getenv("CLMLP_DEVICE");
    if (!selector || !*selector)
        return destroy_on_failure(create_device(DEVICE_MODE_AUTOMATIC, out, err), out);
    if (clmlp_is_host_selector(selector))
        return destroy_on_failure(create_device(DEVICE_MODE_HOST, out, err), out);
    CLMLP_TRY(destroy_on_failure(create_device(DEVICE_MODE_OPENCL, out, err), out));
    clmlp_status status = open_context(clmlp_get_opencl_device(*out), selector, err);
    if (status != CLMLP_OK && is_from_environment)
        clmlp_error_add_prefix(err, "CLMLP_DEVICE");
    return destroy_on_failure(status, out);
}

const clmlp_device_info *clmlp_device_describe(const clmlp_device *device)
{
    if (!device)
        return NULL;
    clmlp_device_start_driver((clmlp_device *)device, NULL);
    return &device->info;
}

static clmlp_status query_and_check_queue(cl_command_queue queue, cl_context *context,
                                          cl_device_id *id, clmlp_error *err)
{
    cl_command_queue_properties properties = 0;
    CLMLP_TRY(CL_CALL(err, clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof(cl_context),
                      context, NULL));
    CLMLP_TRY(CL_CALL(err, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), id,
                      NULL));
    CLMLP_TRY(CL_CALL(err, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties,
                      &properties, NULL));
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "the queue is out of order. Give clmlp an in-order queue of the same "
                          "context, and join the two with events");
    return CLMLP_OK;
}

clmlp_status clmlp_device_check_queue(const clmlp_device *device, cl_command_queue queue,
                                      clmlp_error *err)
{
    cl_context context;
    cl_device_id id;
    CLMLP_TRY(clmlp_device_start_driver((clmlp_device *)device, err));
    CLMLP_TRY(query_and_check_queue(queue, &context, &id, err));
    if (context != clmlp_get_opencl_device(device)->context ||
        id != clmlp_get_opencl_device(device)->properties.id)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the queue belongs to another context or device than the net");
    return CLMLP_OK;
}

static clmlp_status adopt_queue(cl_command_queue queue, clmlp_device **out, clmlp_error *err)
{
    cl_context context;
    cl_device_id id;
    clmlp_device_properties properties;
    CLMLP_TRY(clmlp_load_opencl(err));
    CLMLP_TRY(query_and_check_queue(queue, &context, &id, err));
    CLMLP_TRY(clmlp_query_device_by_id(id, &properties, err));
    CLMLP_TRY(clmlp_check_not_forked(&properties, err));
    CLMLP_TRY(create_device(DEVICE_MODE_OPENCL, out, err));
    clmlp_opencl_device *device = clmlp_get_opencl_device(*out);
    CLMLP_TRY(CL_CALL(err, clRetainContext, context));
    attach_context(device, &properties, context);
    CLMLP_TRY(CL_CALL(err, clRetainCommandQueue, queue));
    device->adopted_queue = queue;
    return CLMLP_OK;
}

clmlp_status clmlp_device_adopt(cl_command_queue queue, clmlp_device **out, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(queue, err);
    return destroy_on_failure(adopt_queue(queue, out, err), out);
}

/* Returns NULL if there is no OpenCL device. */
static clmlp_opencl_device *get_device_for_handle_export(const clmlp_device *device)
{
    if (!device || clmlp_device_start_driver((clmlp_device *)device, NULL) != CLMLP_OK)
        return NULL;
    clmlp_get_opencl_device(device)->has_exported_cl_handles = true;
    return clmlp_get_opencl_device(device);
}

cl_context clmlp_device_context(const clmlp_device *device)
{
    const clmlp_opencl_device *opencl = get_device_for_handle_export(device);
    return opencl ? opencl->context : NULL;
}

cl_device_id clmlp_device_id(const clmlp_device *device)
{
    const clmlp_opencl_device *opencl = get_device_for_handle_export(device);
    return opencl ? opencl->properties.id : NULL;
}

bool clmlp_device_may_have_external_buffers(const clmlp_device *device)
{
    return clmlp_get_opencl_device(device)->has_exported_cl_handles || clmlp_is_opencl_linked();
}

clmlp_status clmlp_device_check_not_forked(const clmlp_device *device, clmlp_error *err)
{
    return has_context(device)
               ? clmlp_check_not_forked(&clmlp_get_opencl_device(device)->properties, err)
               : CLMLP_OK;
}

void clmlp_device_save_programs(clmlp_device *device)
{
    if (has_context(device) && clmlp_device_check_not_forked(device, NULL) == CLMLP_OK)
        clmlp_save_programs(&clmlp_get_opencl_device(device)->programs);
}

void clmlp_device_destroy(clmlp_device *device)
{
    if (!device || clmlp_device_check_not_forked(device, NULL) != CLMLP_OK)
        return;
    clmlp_opencl_device *opencl = clmlp_get_opencl_device(device);
    if (device->on_destroy)
        device->on_destroy();
    clmlp_release_programs(&opencl->programs);
    clmlp_device_free_members(device);
    if (opencl->adopted_queue)
        clmlp_icd.clReleaseCommandQueue(opencl->adopted_queue);
    if (opencl->context)
        clmlp_icd.clReleaseContext(opencl->context);
    free(opencl);
}
