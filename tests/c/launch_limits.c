/* The limits on a launch's work and work-group size, on a GPU's profile. */
#include "spy.h"
#include "support.h"
#include "train/trainer.h"

enum {
    ROW_COUNT = 300,
    INPUT_WIDTH = 39,
    OUTPUT_WIDTH = 32,
    WEIGHT_COUNT = INPUT_WIDTH * OUTPUT_WIDTH,
    PARAMETER_COUNT = WEIGHT_COUNT + OUTPUT_WIDTH
};

static clmlp_trainer *create_gpu_trainer(clmlp_precision precision)
{
    clmlp_trainer *trainer;
    clmlp_trainer_options options = {.precision = precision, .profile = "generic"};
    ASSERT_OK(clmlp_trainer_create(
        get_test_device(),
        create_random_mlp(LAYER_WIDTHS(INPUT_WIDTH, OUTPUT_WIDTH), CLMLP_IDENTITY, CLMLP_IDENTITY),
        &options, &trainer, &err));
    return trainer;
}

/* With an output gradient of 1, that of a weight is the sum of its input over the rows. */
static void assert_gradient_is_input_sum(clmlp_trainer *trainer)
{
    static double gradient[PARAMETER_COUNT];
    clmlp_type type = clmlp_trainer_describe(trainer).precision;
    batch *b = create_random_batch(trainer->model, type, ROW_COUNT);
    for (size_t i = 0; i < (size_t)ROW_COUNT * OUTPUT_WIDTH; i++)
        clmlp_element_set(type, b->outputs[0], i, 1);
    clmlp_examples examples = {type, (const void *const *)b->inputs, b->outputs[0], ROW_COUNT};
    ASSERT_OK(clmlp_trainer_backward(trainer, &examples, &err));
    ASSERT_OK(clmlp_trainer_read_gradient(trainer, gradient, PARAMETER_COUNT, &err));
    for (size_t i = 0; i < PARAMETER_COUNT; i++) {
        double expected = 0;
        for (size_t row = 0; row < ROW_COUNT; row++)
            expected += i < WEIGHT_COUNT ? clmlp_element_get(type, b->inputs[0],
                                                             row * INPUT_WIDTH + i % INPUT_WIDTH)
                                         : 1;
        ck_assert_double_eq_tol(clmlp_element_get(type, gradient, i), expected, 1e-3);
    }
}

START_TEST(kernel_work_group_limit_shrinks_training_kernels)
{
    injected_fault = _i;
    clmlp_trainer *trainer = create_gpu_trainer(CLMLP_PRECISION_MODEL);
    if (_i == FAULT_LOW_WORK_GROUP_LIMIT)
        ck_assert_uint_eq(trainer->context.config.work_group_size, 16);
    assert_gradient_is_input_sum(trainer);
    ASSERT_OK(clmlp_trainer_apply(trainer, &err));
    ck_assert_uint_eq(trainer->context.config.work_group_size, 16);
    clmlp_trainer_destroy(trainer);
}
END_TEST

/* A GPU's launch may have this many times less work in float64. */
enum { FLOAT64_SLOWDOWN = 64 };

START_TEST(training_does_not_exceed_launch_flops)
{
    SKIP_IF_UNSUPPORTED_FLOAT64(_i);
    clmlp_trainer *trainer =
        create_gpu_trainer(_i ? CLMLP_PRECISION_FLOAT64 : CLMLP_PRECISION_FLOAT32);
    /* A work-item computes 8 x 4 floats or 4 x 2 doubles, for a partition of 128 rows. */
    double work_item_flops = 2.0 * (_i ? 8 : 32) * 128;
    trainer->context.profile.max_flops_per_launch =
        64 * work_item_flops * (_i ? FLOAT64_SLOWDOWN : 1);
    assert_gradient_is_input_sum(trainer);
    ck_assert_uint_eq(call_counts.max_gradient_work_item_count, 64);
    clmlp_trainer_destroy(trainer);
}
END_TEST

START_TEST(inference_does_not_exceed_launch_flops)
{
    SKIP_IF_UNSUPPORTED_FLOAT64(_i);
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(INPUT_WIDTH, OUTPUT_WIDTH), CLMLP_IDENTITY, CLMLP_IDENTITY);
    clmlp_net *net =
        create_net(model, (clmlp_net_options){.precision = _i ? CLMLP_PRECISION_FLOAT64
                                                              : CLMLP_PRECISION_FLOAT32,
                                              .profile = "generic"});
    double max_flops = 2e5;
    net->profile.max_flops_per_launch = max_flops * (_i ? FLOAT64_SLOWDOWN : 1);
    double flops = 2.0 * WEIGHT_COUNT * (double)get_pipeline(net, ROW_COUNT)->plan.max_chunk_rows;
    ck_assert(flops <= max_flops && flops > max_flops / 3);
    assert_matches_reference(net, model, ROW_COUNT);
}
END_TEST

Suite *launch_limits_suite(void)
{
    Suite *suite = suite_create("launch_limits");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, kernel_work_group_limit_shrinks_training_kernels,
                        FAULT_LOW_WORK_GROUP_LIMIT, FAULT_UNREPORTED_WORK_GROUP_LIMIT + 1);
    tcase_add_loop_test(tests, training_does_not_exceed_launch_flops, 0, 2);
    tcase_add_loop_test(tests, inference_does_not_exceed_launch_flops, 0, 2);
    return suite;
}
