/* Lookups and random values, through the public interface. */
#include "support.h"

static clmlp_net *create_fused_matvec_or_host_net(int route_index, const clmlp_model *model)
{
    return route_index == 2
               ? create_net_on_device(open_test_device("host"), model, (clmlp_net_options){0})
               : create_fused_or_matvec_net(route_index, model);
}

static clmlp_model *load_test_model(const char *path)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_load(path, NULL, &model, &err));
    return register_model_for_teardown(model);
}

START_TEST(discrete_operations_match_reference)
{
    uint64_t seed = (uint64_t)_i;
    clmlp_model *model = create_random_graph(seed, 1, 0);
    append_lookup_and_quantized_outputs(model, true, &seed);
    assert_matches_reference(create_fused_matvec_or_host_net(_i, model), model, _i % 2 ? 3 : 37);
}
END_TEST

static clmlp_model *create_lookup_model(size_t row_count, size_t width)
{
    uint64_t seed = 0;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand table = add_random_parameter(&b, row_count * width, 0, 1, &seed);
    add_output(
        &b, clmlp_build_lookup(&b, "items", add_input(&b, 1), table, width, INDEX_CHECK_IN_RANGE));
    return finish_model(&b);
}

static const float invalid_indices[] = {5, -6, 0.5F, 3e9F, -1e30F, INFINITY};

START_TEST(invalid_index_in_a_host_array_is_an_error)
{
    clmlp_net *net = create_fused_matvec_or_host_net(_i, create_lookup_model(5, 2));
    float y[3][2];
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(invalid_indices); i++)
        ASSERT_FAILS_WITH(clmlp_net_run(net, (float[]){0, 4, invalid_indices[i]}, *y, 3, &err),
                          CLMLP_ERROR_ARGUMENT, "index 2 looks up");
    ASSERT_OK(clmlp_net_run(net, (float[]){-5, NAN, 0}, *y, 3, &err));
    ck_assert(y[0][0] == y[2][0] && y[0][1] == y[2][1] && isnan(y[1][0]) && isnan(y[1][1]));
}
END_TEST

START_TEST(invalid_index_in_a_device_buffer_gives_nan_in_its_row)
{
    enum { ROW_COUNT = 2 * CLMLP_ARRAY_LENGTH(invalid_indices) };
    clmlp_net *net =
        create_net(create_lookup_model(5, 1),
                   (clmlp_net_options){.route = _i ? CLMLP_ROUTE_MATVEC : CLMLP_ROUTE_FUSED});
    cl_command_queue queue = clmlp_net_queue(net);
    float x[ROW_COUNT] = {0};
    float y[ROW_COUNT];
    for (size_t i = 0; i < ROW_COUNT; i += 2)
        x[i] = invalid_indices[i / 2];
    cl_context context = clmlp_device_context(get_test_device());
    clmlp_view input = {clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, NULL)};
    clmlp_view output = {clCreateBuffer(context, 0, sizeof y, NULL, NULL)};
    ASSERT_OK(clmlp_net_enqueue(net, &input, &output, ROW_COUNT, 0, NULL, NULL, &err));
    ck_assert_int_eq(
        clEnqueueReadBuffer(queue, output.buffer, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL),
        CL_SUCCESS);
    for (size_t i = 0; i < ROW_COUNT; i += 2)
        ck_assert(isnan(y[i]) && y[i + 1] == y[1]);
    clReleaseMemObject(input.buffer);
    clReleaseMemObject(output.buffer);
}
END_TEST

START_TEST(host_reads_a_table_without_copying_it)
{
    clmlp_model *model = create_lookup_model(1 << 16, 8);
    clmlp_net *net = create_fused_matvec_or_host_net(2, model);
    ASSERT_OK(clmlp_net_prepare(net, 1, 1, &err));
    ck_assert_ptr_eq(net->host_executor.program->steps[0].table.tensor,
                     model->parameters[0].tensor);
}
END_TEST

/* A stage can bind only one of the two tables, and the first is read again after the second. */
START_TEST(plans_share_large_tables_and_fuse_their_lookups)
{
    enum { TABLE_WIDTH = 5, TABLE_SIZE = TABLE_WIDTH << 16 };
    uint64_t seed = 0;
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand indices = BUILD_MAP(&b, FN_SIGN, add_input(&b, 1));
    clmlp_operand tables[2] = {add_random_parameter(&b, TABLE_SIZE, 0, 1, &seed)};
    tables[1] = add_random_parameter(&b, TABLE_SIZE, 0, 1, &seed);
    clmlp_operand y = clmlp_make_scalar(1);
    for (size_t i = 0; i < 3; i++) {
        indices = BUILD_MAP(&b, FN_ADD, indices, clmlp_make_scalar(1000));
        y = BUILD_MAP(&b, FN_MUL, y,
                      clmlp_build_lookup(&b, "items", indices, tables[i % 2], TABLE_WIDTH,
                                         INDEX_CHECK_IN_RANGE));
    }
    add_output(&b, add_random_dense(&b, y, 3, &seed));
    clmlp_model *model = finish_model(&b);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    assert_matches_reference(net, model, 300);
    assert_matches_reference(net, model, 1);
    ck_assert_uint_eq(count_stages(net, 300), 3);
    ck_assert_ptr_ne(get_pipeline(net, 1), get_pipeline(net, 300));
    ck_assert_ptr_eq(get_pipeline(net, 1)->stages[0].large_lookup_table.memory,
                     get_pipeline(net, 300)->stages[2].large_lookup_table.memory);
    ck_assert_uint_eq(net->workspace.memory_usage.weight_bytes / (TABLE_SIZE * sizeof(float)), 2);
}
END_TEST

START_TEST(typed_inputs_equal_encoded_inputs)
{
    enum { ROW_COUNT = 40000 };
    static const char *const colours[] = {"red", "green", "purple", "blue", "", NULL};
    static const char *strings[ROW_COUNT];
    static int64_t integers[ROW_COUNT];
    static double doubles[ROW_COUNT];
    clmlp_model *model =
        load_test_model(EXPORTED_MODEL_DIRECTORY "/../extended/sklearn-one-hot-string/model.onnx");
    clmlp_net *net = create_net_on_device(open_test_device("host"), model, (clmlp_net_options){0});
    ASSERT_OK(clmlp_device_configure(
        net->device, &(clmlp_device_options){sizeof(clmlp_device_options), .host_thread_count = 3},
        &err));
    batch *b = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    for (size_t i = 0; i < ROW_COUNT; i++) {
        strings[i] = colours[i % CLMLP_ARRAY_LENGTH(colours)];
        integers[i] = (int64_t)(i % 5) - 2;
        doubles[i] = ((float *)b->inputs[1])[i];
        ((float *)b->inputs[0])[i] = (float)integers[i];
        ((float *)b->inputs[2])[i] =
            (float[]){2, 1, -1, 0, -1, -1}[i % CLMLP_ARRAY_LENGTH(colours)];
    }
    clmlp_typed_array inputs[] = {
        {CLMLP_INT64, integers}, {CLMLP_FLOAT64, doubles}, {CLMLP_STRING, strings}};
    double max_error;
    ASSERT_OK(clmlp_net_run_typed(net, inputs, b->outputs, ROW_COUNT, &err));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
    inputs[2].type = CLMLP_INT64;
    ASSERT_FAILS_WITH(clmlp_net_run_typed(net, inputs, b->outputs, 1, &err), CLMLP_ERROR_ARGUMENT,
                      "'colour' is int64");
}
END_TEST

START_TEST(typed_index_is_never_rounded)
{
    clmlp_model *model =
        load_test_model(EXPORTED_MODEL_DIRECTORY "/../extended/embedding-pair/model.onnx");
    clmlp_typed_array inputs[] = {{CLMLP_INT64, &(int64_t){((int64_t)1 << 32) + 1}},
                                  {CLMLP_INT64, &(int64_t){0}}};
    ASSERT_FAILS_WITH(clmlp_net_run_typed(create_fused_matvec_or_host_net(2, model), inputs,
                                          create_random_batch(model, CLMLP_FLOAT32, 1)->outputs, 1,
                                          &err),
                      CLMLP_ERROR_ARGUMENT, "4294967297");
}
END_TEST

START_TEST(random_sequence_depends_on_seed_and_row_alone)
{
    enum { ROW_COUNT = 70, WIDTH = 3 };
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    add_output(&b, BUILD_MAP(&b, FN_ADD, add_input(&b, 1), clmlp_build_random(&b, WIDTH)));
    clmlp_model *model = finish_model(&b);
    clmlp_net *net = create_fused_matvec_or_host_net(_i, model);
    double expected[ROW_COUNT][WIDTH];
    float actual[ROW_COUNT][WIDTH];
    ASSERT_OK(clmlp_model_evaluate_seeded(model, (clmlp_random_state){9, 1ULL << 40},
                                          (const double *[]){(double[ROW_COUNT]){0}},
                                          (double *[]){*expected}, ROW_COUNT, &err));
    clmlp_net_set_random_state(net, (clmlp_random_state){9, 1ULL << 40});
    for (size_t row = 0, chunk_row_count = 40; row < ROW_COUNT;
         row += chunk_row_count, chunk_row_count -= 10)
        ASSERT_OK(clmlp_net_run(net, (float[ROW_COUNT]){0}, actual[row], chunk_row_count, &err));
    for (size_t row = 0; row < ROW_COUNT; row++)
        for (size_t i = 0; i < WIDTH; i++)
            ck_assert(actual[row][i] == expected[row][i] &&
                      (!row || actual[row][i] != actual[0][i]));
    ck_assert_uint_ne(clmlp_net_get_random_state(create_fused_matvec_or_host_net(2, model)).seed,
                      clmlp_net_get_random_state(create_fused_matvec_or_host_net(2, model)).seed);
}
END_TEST

START_TEST(clones_share_the_weights_of_a_step_table)
{
    size_t widths[62] = {0};
    for (size_t i = 0; i < 61; i++)
        widths[i] = 3;
    clmlp_net *net =
        create_net(create_random_mlp(widths, CLMLP_RELU, CLMLP_TANH), (clmlp_net_options){0});
    clmlp_net *clone;
    ASSERT_OK(clmlp_net_prepare(net, 500, 500, &err));
    ASSERT_OK(clmlp_net_clone(net, &clone, &err));
    ck_assert(clmlp_stages_have_equal_weights(get_pipeline(net, 500)->plan.stages,
                                              get_pipeline(clone, 500)->plan.stages));
    assert_matches_reference(clone, net->source_model, 500);
    clmlp_net_destroy(clone);
}
END_TEST

Suite *lookups_suite(void)
{
    Suite *suite = suite_create("lookups");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, discrete_operations_match_reference, 0, 3);
    tcase_add_loop_test(tests, invalid_index_in_a_host_array_is_an_error, 1, 3);
    tcase_add_loop_test(tests, invalid_index_in_a_device_buffer_gives_nan_in_its_row, 0, 2);
    tcase_add_loop_test(tests, random_sequence_depends_on_seed_and_row_alone, 0, 3);
    tcase_add_test(tests, host_reads_a_table_without_copying_it);
    tcase_add_test(tests, plans_share_large_tables_and_fuse_their_lookups);
    tcase_add_test(tests, typed_inputs_equal_encoded_inputs);
    tcase_add_test(tests, typed_index_is_never_rounded);
    tcase_add_test(tests, clones_share_the_weights_of_a_step_table);
    return suite;
}
