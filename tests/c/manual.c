/* Runs the manual's C code blocks, which the build extracts into the .inc files. */
#include "backend/opencl/status.h"

#include "examples.h"

#include <clmlp/train.h>

START_TEST(enqueue_example_computes_xor)
{
    float values[][4] = {{0, 1}, {1, 1}};
    size_t row_count = CLMLP_ARRAY_LENGTH(values);
    size_t max_row_count = row_count;
    clmlp_buffer buffer;
    cl_command_queue queue = create_test_queue(0);
    ASSERT_OK(clmlp_buffer_create(get_test_device(), BUFFER_COPY_FROM_HOST, sizeof values, values,
                                  &buffer, &err));
    const clmlp_model *model = create_xor_model(CLMLP_RELU);
    cl_mem particles = (cl_mem)buffer.memory;
    cl_uint wait_count = 0;
    const cl_event *wait_list = NULL;
    clmlp_device *device;
    clmlp_net *net;
    cl_event completion_event;
#include "embedding-1.inc"
    ASSERT_OK(CL_CALL(&err, clEnqueueReadBuffer, queue, particles, CL_TRUE, 0, sizeof values,
                      values, 1, &completion_event, NULL));
    ck_assert(values[0][2] == 1 && values[1][2] == 0);
    clReleaseEvent(completion_event);
    clmlp_net_destroy(net);
    clmlp_device_destroy(device);
    clmlp_buffer_release(&buffer);
    clReleaseCommandQueue(queue);
}
END_TEST

START_TEST(parameter_example_reads_and_replaces_weights)
{
    clmlp_model *model = create_two_layer_model(CLMLP_RELU);
    model->parameters[0].name = "fc1.weight";
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    float data[4] = {0};
    size_t value_count = CLMLP_ARRAY_LENGTH(data);
#include "embedding-2.inc"
    ck_assert(data[1] == -1 &&
              clmlp_net_model(net)->parameters[0].tensor != model->parameters[0].tensor);
}
END_TEST

START_TEST(jacobian_example_returns_value_and_gradient)
{
    const clmlp_model *model = create_xor_model(CLMLP_RELU);
    const float x[] = {1, 0.5F};
    float value[1] = {0};
    float gradient[2] = {0};
    size_t row_count = 1;
    clmlp_device *device;
    clmlp_model *jacobian_model;
    clmlp_net *net;
    ASSERT_OK(clmlp_device_open(NULL, &device, &err));
#include "training-1.inc"
    ck_assert(*value == 0.5F && gradient[0] == -1 && gradient[1] == -1);
    clmlp_net_destroy(net);
    clmlp_model_destroy(jacobian_model);
    clmlp_device_destroy(device);
}
END_TEST

START_TEST(training_example_increases_target_probability)
{
    static float images[2][784] = {{1, 1, 1, 1}, {[780] = 1, 1, 1, 1}};
    const float class_indices[] = {7, 2};
    size_t row_count = CLMLP_ARRAY_LENGTH(class_indices);
    uint64_t seed = 1;
    clmlp_device *device;
    clmlp_model *model;
    clmlp_model *trained_model;
    clmlp_trainer *trainer;
    ASSERT_OK(clmlp_device_open(NULL, &device, &err));
#include "training-2.inc"
    double initial_probabilities[10];
    double trained_probabilities[10];
    const double *image[] = {(double[784]){1, 1, 1, 1}};
    ASSERT_OK(clmlp_model_evaluate(register_model_for_teardown(model), image,
                                   (double *[]){initial_probabilities}, 1, &err));
    ASSERT_OK(clmlp_model_evaluate(register_model_for_teardown(trained_model), image,
                                   (double *[]){trained_probabilities}, 1, &err));
    ck_assert_double_gt(trained_probabilities[7], 1.2 * initial_probabilities[7]);
    clmlp_trainer_destroy(trainer);
    clmlp_device_destroy(device);
}
END_TEST

Suite *manual_suite(void)
{
    Suite *suite = suite_create("manual");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, enqueue_example_computes_xor);
    tcase_add_test(tests, parameter_example_reads_and_replaces_weights);
    tcase_add_test(tests, jacobian_example_returns_value_and_gradient);
    tcase_add_test(tests, training_example_increases_target_probability);
    return suite;
}
