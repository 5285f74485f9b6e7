/* Emits a model as an OpenCL C function, which each work-item of the application's kernel calls.
 * Usage: inside-kernel models/xor.onnx */
#include "example.h"

static const char *source = "__kernel void compute_scores(__global float *scores) {\n"
                            "    size_t i = get_global_id(0);\n"
                            "    float x[2] = {i / 2, i % 2}, y[1];\n"
                            "    evaluate_policy(x, y);\n"
                            "    scores[i] = 10 * y[0];\n"
                            "}\n";

int main(int argc, char **argv)
{
    clmlp_model *model;
    clmlp_emitted *emitted;
    clmlp_emit_options options = {.struct_size = sizeof options, .name = "evaluate_policy"};
    check_status(clmlp_model_load(argc > 1 ? argv[1] : "", NULL, &model, &err));
    check_status(clmlp_model_emit(model, &options, &emitted, &err));
    application app = create_application((const char *[]){emitted->source, source}, 2);
    clmlp_emitted_destroy(emitted);
    clmlp_model_destroy(model);

    float scores[4];
    cl_mem buffer = create_float_buffer(&app, 4);
    enqueue_kernel(&app, "compute_scores", buffer, 4);
    check_cl_status(
        clEnqueueReadBuffer(app.queue, buffer, CL_TRUE, 0, sizeof scores, scores, 0, NULL, NULL));
    for (int i = 0; i < 4; i++)
        printf("%d %d: %g\n", i / 2, i % 2, scores[i]);

    clReleaseMemObject(buffer);
    destroy_application(&app);
    return 0;
}
