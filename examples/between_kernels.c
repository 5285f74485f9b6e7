/* Runs a net between two of the application's kernels, on the application's queue and buffer.
 * Usage: between-kernels models/xor.onnx */
#include "example.h"

enum { PARTICLE_COUNT = 1024, FLOATS_PER_PARTICLE = 4 };

/* Each particle is a float4: the net's two inputs (x, y), its output (z), and a score (w). */
static const char *source = "__kernel void initialise_particles(__global float4 *particles) {\n"
                            "    size_t i = get_global_id(0);\n"
                            "    particles[i] = (float4)(i / 2 % 2, i % 2, 0, 0);\n"
                            "}\n"
                            "__kernel void compute_scores(__global float4 *particles) {\n"
                            "    size_t i = get_global_id(0);\n"
                            "    particles[i].w = 10 * particles[i].z;\n"
                            "}\n";

int main(int argc, char **argv)
{
    application app = create_application(&source, 1);
    cl_mem particles = create_float_buffer(&app, (size_t)PARTICLE_COUNT * FLOATS_PER_PARTICLE);

    clmlp_device *device;
    clmlp_model *model;
    clmlp_net *net;
    check_status(clmlp_device_adopt(app.queue, &device, &err));
    check_status(clmlp_model_load(argc > 1 ? argv[1] : "", NULL, &model, &err));
    check_status(clmlp_net_create(device, model, NULL, &net, &err));
    check_status(clmlp_net_prepare(net, PARTICLE_COUNT, PARTICLE_COUNT, &err));

    /* One frame of the application. None of these calls blocks, compiles or copies data. */
    const clmlp_view x = {particles, .offset = 0, .stride = FLOATS_PER_PARTICLE};
    const clmlp_view y = {particles, .offset = 2, .stride = FLOATS_PER_PARTICLE};
    enqueue_kernel(&app, "initialise_particles", particles, PARTICLE_COUNT);
    check_status(clmlp_net_enqueue(net, &x, &y, PARTICLE_COUNT, 0, NULL, NULL, &err));
    enqueue_kernel(&app, "compute_scores", particles, PARTICLE_COUNT);

    float last_particles[4][FLOATS_PER_PARTICLE];
    size_t byte_offset =
        sizeof(float) * PARTICLE_COUNT * FLOATS_PER_PARTICLE - sizeof last_particles;
    check_cl_status(clEnqueueReadBuffer(app.queue, particles, CL_TRUE, byte_offset,
                                        sizeof last_particles, last_particles, 0, NULL, NULL));
    for (int i = 0; i < 4; i++)
        printf("%g %g: %g\n", last_particles[i][0], last_particles[i][1], last_particles[i][3]);

    clmlp_net_destroy(net);
    clmlp_model_destroy(model);
    clmlp_device_destroy(device);
    clReleaseMemObject(particles);
    destroy_application(&app);
    return 0;
}
