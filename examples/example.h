/* Error handling and OpenCL set-up for the examples, in place of a real application's code. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <clmlp/opencl.h>
#include <stdio.h>
#include <stdlib.h>

static clmlp_error err;

static inline void check_status(clmlp_status status)
{
    if (status != CLMLP_OK) {
        fprintf(stderr, "%s\n", err.message);
        exit(1);
    }
}

static inline void check_cl_status(cl_int status)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "OpenCL error %d\n", status);
        exit(1);
    }
}

typedef struct application {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
} application;

/* Creates a context and a queue on clmlp's default device, and builds a program from `sources`. */
static inline application create_application(const char **sources, cl_uint source_count)
{
    clmlp_device *default_device;
    check_status(clmlp_device_open(NULL, &default_device, &err));
    cl_device_id device_id = clmlp_device_id(default_device);
    clmlp_device_destroy(default_device);

    cl_int status;
    application app = {clCreateContext(NULL, 1, &device_id, NULL, NULL, &status)};
    check_cl_status(status);
    app.queue = clCreateCommandQueue(app.context, device_id, 0, &status);
    check_cl_status(status);
    app.program = clCreateProgramWithSource(app.context, source_count, sources, NULL, &status);
    check_cl_status(status);
    check_cl_status(clBuildProgram(app.program, 1, &device_id, NULL, NULL, NULL));
    return app;
}

static inline cl_mem create_float_buffer(const application *app, size_t element_count)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(app->context, CL_MEM_READ_WRITE, element_count * sizeof(float),
                                   NULL, &status);
    check_cl_status(status);
    return buffer;
}

/* Enqueues the kernel `kernel_name`, with `buffer` as its only argument. */
static inline void enqueue_kernel(const application *app, const char *kernel_name, cl_mem buffer,
                                  size_t global_size)
{
    cl_int status;
    cl_kernel kernel = clCreateKernel(app->program, kernel_name, &status);
    check_cl_status(status);
    check_cl_status(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    check_cl_status(
        clEnqueueNDRangeKernel(app->queue, kernel, 1, NULL, &global_size, NULL, 0, NULL, NULL));
    clReleaseKernel(kernel);
}

static inline void destroy_application(const application *app)
{
    clReleaseProgram(app->program);
    clReleaseCommandQueue(app->queue);
    clReleaseContext(app->context);
}

#endif
