/* Training on the application's buffers, compared with training on host arrays. */
#include "train/shuffle.h"
#include "trainers.h"

enum { ROW_COUNT = 70, INPUT_WIDTH = 5, OUTPUT_WIDTH = 3 };

/* The device has the inputs feature-major and the targets with gaps, and room for results. */
static struct {
    float inputs[ROW_COUNT][INPUT_WIDTH];
    float targets[ROW_COUNT][OUTPUT_WIDTH];
    float transposed_inputs[INPUT_WIDTH][ROW_COUNT];
    float padded_targets[ROW_COUNT][OUTPUT_WIDTH + 1];
    float results[ROW_COUNT][INPUT_WIDTH];
} arrays;

typedef struct fixture {
    clmlp_model *model;
    clmlp_trainer *trainer;
    cl_mem buffer;
    clmlp_view input;
    clmlp_view result;
    clmlp_device_examples examples;
} fixture;

static size_t get_element_offset(const float *element)
{
    return (size_t)((const char *)element - (const char *)&arrays) / sizeof *element;
}

static void init_fixture(fixture *f)
{
    uint64_t seed = 0;
    for (size_t row = 0; row < ROW_COUNT; row++) {
        for (size_t j = 0; j < INPUT_WIDTH; j++)
            arrays.inputs[row][j] = arrays.transposed_inputs[j][row] =
                (float)clmlp_draw_signed_uniform(&seed);
        for (size_t j = 0; j < OUTPUT_WIDTH; j++)
            arrays.targets[row][j] = arrays.padded_targets[row][j] =
                (float)clmlp_draw_signed_uniform(&seed);
        arrays.padded_targets[row][OUTPUT_WIDTH] = NAN;
    }
    f->model =
        create_random_mlp(LAYER_WIDTHS(INPUT_WIDTH, 8, OUTPUT_WIDTH), CLMLP_TANH, CLMLP_IDENTITY);
    f->trainer = create_trainer(f->model, (clmlp_trainer_options){0});
    f->buffer = clCreateBuffer(clmlp_device_context(get_test_device()), CL_MEM_COPY_HOST_PTR,
                               sizeof arrays, &arrays, NULL);
    f->input = (clmlp_view){f->buffer, get_element_offset(*arrays.transposed_inputs),
                            .feature_major = true};
    f->result = (clmlp_view){f->buffer, get_element_offset(*arrays.results), INPUT_WIDTH};
    f->examples = (clmlp_device_examples){
        &f->input,
        {f->buffer, get_element_offset(*arrays.padded_targets), OUTPUT_WIDTH + 1},
        ROW_COUNT};
}

static void download_arrays(const fixture *f)
{
    ck_assert_int_eq(clEnqueueReadBuffer(clmlp_trainer_queue(f->trainer), f->buffer, CL_TRUE, 0,
                                         sizeof arrays, &arrays, 0, NULL, NULL),
                     CL_SUCCESS);
}

static void destroy_fixture(const fixture *f)
{
    clmlp_trainer_destroy(f->trainer);
    clReleaseMemObject(f->buffer);
}

START_TEST(enqueued_steps_equal_host_steps_and_never_wait)
{
    fixture f;
    init_fixture(&f);
    clmlp_trainer *host_trainer = create_trainer(f.model, (clmlp_trainer_options){0});
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){arrays.inputs}, arrays.targets,
                               ROW_COUNT};
    double expected_loss;
    double loss;
    float expected[ROW_COUNT][OUTPUT_WIDTH];
    ASSERT_OK(clmlp_trainer_predict(host_trainer, &examples, expected, &err));
    for (int step = 0; step < 3; step++)
        ASSERT_OK(clmlp_trainer_step(host_trainer, &examples, &expected_loss, &err));
    ASSERT_OK(clmlp_trainer_predict(host_trainer, &examples, expected, &err));

    ASSERT_OK(clmlp_trainer_enqueue_predict(f.trainer, &f.examples, f.result, &err));
    ASSERT_OK(clmlp_trainer_enqueue_step(f.trainer, &f.examples, &err));
    /* A call that waited for the queue would never return. */
    cl_event start_event = clCreateUserEvent(clmlp_device_context(get_test_device()), NULL);
    ck_assert_int_eq(
        clEnqueueBarrierWithWaitList(clmlp_trainer_queue(f.trainer), 1, &start_event, NULL),
        CL_SUCCESS);
    ASSERT_OK(clmlp_trainer_enqueue_gradient(f.trainer, &f.examples, &err));
    ASSERT_OK(clmlp_trainer_enqueue_apply(f.trainer, &err));
    ASSERT_OK(clmlp_trainer_enqueue_step(f.trainer, &f.examples, &err));
    ASSERT_OK(clmlp_trainer_enqueue_predict(f.trainer, &f.examples, f.result, &err));
    clSetUserEventStatus(start_event, CL_COMPLETE);
    clReleaseEvent(start_event);
    ASSERT_OK(clmlp_trainer_read_loss(f.trainer, &loss, &err));
    ck_assert_double_eq(loss, expected_loss);
    download_arrays(&f);
    for (size_t row = 0; row < ROW_COUNT; row++)
        ck_assert_mem_eq(arrays.results[row], expected[row], sizeof *expected);
    assert_models_equivalent(get_trained_model(f.trainer), get_trained_model(host_trainer), 0);

    /* These targets include the NaN of each row. */
    f.examples.targets.offset++;
    ASSERT_OK(clmlp_trainer_enqueue_step(f.trainer, &f.examples, &err));
    ASSERT_FAILS_WITH(clmlp_trainer_read_loss(f.trainer, &loss, &err), CLMLP_ERROR_DIVERGED, "NaN");
    assert_models_equivalent(get_trained_model(f.trainer), get_trained_model(host_trainer), 0);
    f.examples.rows = 1000;
    ASSERT_FAILS_WITH(clmlp_trainer_enqueue_step(f.trainer, &f.examples, &err),
                      CLMLP_ERROR_ARGUMENT, "input");
    clmlp_trainer_destroy(host_trainer);
    destroy_fixture(&f);
}
END_TEST

START_TEST(backward_gives_the_gradient_of_the_inputs)
{
    fixture f;
    init_fixture(&f);
    ASSERT_OK(clmlp_trainer_enqueue_backward(f.trainer, &f.examples, &f.result, &err));
    download_arrays(&f);
    batch *b = create_random_batch(f.model, CLMLP_FLOAT64, 1);
    for (size_t row = 0; row < ROW_COUNT; row++) {
        double *x = b->inputs[0];
        double weights[OUTPUT_WIDTH];
        for (size_t j = 0; j < INPUT_WIDTH; j++)
            x[j] = arrays.inputs[row][j];
        for (size_t j = 0; j < OUTPUT_WIDTH; j++)
            weights[j] = arrays.targets[row][j];
        for (size_t j = 0; j < INPUT_WIDTH; j++)
            ASSERT_NEAR(arrays.results[row][j], compute_central_difference(b, x + j, 0, weights),
                        1e-5);
    }
    destroy_fixture(&f);
}
END_TEST

/* In a backward graph, only the gradients of the table and the weights read the input. */
START_TEST(backward_reads_an_input_that_no_operation_needs)
{
    enum { TABLE_ROW_COUNT = 3, MAX_WEIGHT_COUNT = 128 };
    fixture f;
    init_fixture(&f);
    uint64_t seed = 1;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, _i ? 1 : INPUT_WIDTH);
    clmlp_operand y = add_random_dense(&b, x, OUTPUT_WIDTH, &seed);
    if (_i) {
        clmlp_operand table =
            add_random_parameter(&b, (size_t)TABLE_ROW_COUNT * OUTPUT_WIDTH, 0, 1, &seed);
        b.model->parameters[table.index].source.name = "initializer";
        y = BUILD_MAP(
            &b, FN_ADD, add_random_dense(&b, y, OUTPUT_WIDTH, &seed),
            clmlp_build_lookup(&b, "items", x, table, OUTPUT_WIDTH, INDEX_CHECK_IN_RANGE));
        for (size_t row = 0; row < ROW_COUNT; row++)
            arrays.transposed_inputs[0][row] = (float)(row % TABLE_ROW_COUNT);
        ck_assert_int_eq(clEnqueueWriteBuffer(clmlp_trainer_queue(f.trainer), f.buffer, CL_TRUE, 0,
                                              sizeof arrays, &arrays, 0, NULL, NULL),
                         CL_SUCCESS);
    }
    add_output(&b, y);
    clmlp_trainer *trainer = create_trainer(finish_model(&b), (clmlp_trainer_options){0});
    float gradient[MAX_WEIGHT_COUNT];
    ASSERT_OK(clmlp_trainer_enqueue_backward(trainer, &f.examples, NULL, &err));
    ASSERT_OK(clmlp_trainer_read_gradient(trainer, gradient, trainer->weight_count, &err));
    /* The element for output 0 and either input 0 or table row 0 is first in any layout. */
    double expected = 0;
    for (size_t row = 0; row < ROW_COUNT; row++)
        expected += arrays.targets[row][0] *
                    (_i ? (double)(row % TABLE_ROW_COUNT == 0) : arrays.inputs[row][0]);
    ASSERT_NEAR(gradient[_i ? trainer->weight_count - (size_t)TABLE_ROW_COUNT * OUTPUT_WIDTH : 0],
                expected, 1e-4);
    clmlp_trainer_destroy(trainer);
    destroy_fixture(&f);
}
END_TEST

/* The examples stay in host memory if the device has too little. */
START_TEST(fit_has_the_same_row_order_on_the_device_and_the_host)
{
    fixture f;
    init_fixture(&f);
    clmlp_trainer *host_trainer = create_trainer(f.model, (clmlp_trainer_options){0});
    host_trainer->context.profile.caps.memory_bytes = 0;
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *[]){arrays.inputs}, arrays.targets,
                               ROW_COUNT};
    clmlp_fit_options options = {sizeof options, 2, 30, .validation = 0.2};
    ASSERT_OK(clmlp_trainer_fit(f.trainer, &examples, &options, NULL, &err));
    ASSERT_OK(clmlp_trainer_fit(host_trainer, &examples, &options, NULL, &err));
    assert_models_equivalent(get_trained_model(f.trainer), get_trained_model(host_trainer), 0);
    clmlp_trainer_destroy(host_trainer);
    destroy_fixture(&f);
}
END_TEST

START_TEST(shuffle_is_uniform_and_keeps_the_validation_rows)
{
    enum { MAX_ROW_COUNT = 70, EPOCH_COUNT = 4000 };
    size_t row_count = (size_t[]){3, 17, MAX_ROW_COUNT}[_i];
    size_t training_row_count = row_count - row_count / 4;
    size_t shuffled_first_counts[MAX_ROW_COUNT] = {0};
    for (uint64_t epoch = 1; epoch <= EPOCH_COUNT; epoch++) {
        bool is_used[MAX_ROW_COUNT] = {false};
        for (size_t i = 0; i < row_count; i++) {
            uint64_t row =
                get_shuffled_row(i, row_count, training_row_count, 9, clmlp_derive_seed(0, epoch));
            if (row >= row_count || is_used[row] ||
                (i >= training_row_count &&
                 row != get_shuffled_row(i, row_count, training_row_count, 9, 0)))
                ck_abort_msg("position %zu has row %zu", i, (size_t)row);
            is_used[row] = true;
            shuffled_first_counts[row] += i == 0;
        }
    }
    double expected_count = (double)EPOCH_COUNT / (double)training_row_count;
    for (size_t i = 0; i < training_row_count; i++)
        ck_assert_double_eq_tol(
            (double)shuffled_first_counts[get_shuffled_row(i, row_count, training_row_count, 9, 0)],
            expected_count, 4 * sqrt(expected_count));
}
END_TEST

Suite *device_training_suite(void)
{
    Suite *suite = suite_create("device_training");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, enqueued_steps_equal_host_steps_and_never_wait);
    tcase_add_test(tests, backward_gives_the_gradient_of_the_inputs);
    tcase_add_loop_test(tests, backward_reads_an_input_that_no_operation_needs, 0, 2);
    tcase_add_test(tests, fit_has_the_same_row_order_on_the_device_and_the_host);
    tcase_add_loop_test(tests, shuffle_is_uniform_and_keeps_the_validation_rows, 0, 3);
    return suite;
}
