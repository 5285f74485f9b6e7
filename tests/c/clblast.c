/* Calls to CLBlast, and the fallback when its GEMM fails or returns incorrect results. */
#include "spy.h"
#include "support.h"

#include <clblast_c.h>
#include <clmlp/train.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static size_t gemm_call_count;
static cl_mem temp_buffers[2]; /* temp_buffer of the last two GEMM calls */

/* With FAULT_BLOCKING_GEMM, a GEMM with this many outputs stands for a long compilation: it lasts
 * until is_gemm_blocked is cleared. */
enum { BLOCKING_GEMM_OUTPUT_WIDTH = 71, TIMEOUT_MILLISECONDS = 20000 };
static atomic_bool is_gemm_blocked;

/* Returns false on a timeout. */
static bool wait_for_gemm_blocked_state(bool expected)
{
    for (int i = 0; i < TIMEOUT_MILLISECONDS && is_gemm_blocked != expected; i++)
        usleep(1000);
    return is_gemm_blocked == expected;
}

CLBlastStatusCode
CLBlastSgemmWithTempBuffer(const CLBlastLayout layout, const CLBlastTranspose a_transpose,
                           const CLBlastTranspose b_transpose, const size_t m, const size_t n,
                           const size_t k, const float alpha, cl_mem a_buffer,
                           const size_t a_offset, const size_t a_ld, cl_mem b_buffer,
                           const size_t b_offset, const size_t b_ld, const float beta,
                           cl_mem c_buffer, const size_t c_offset, const size_t c_ld,
                           cl_command_queue *queue, cl_event *event, cl_mem temp_buffer)
{
    if (injected_fault == FAULT_BLOCKING_GEMM && n == BLOCKING_GEMM_OUTPUT_WIDTH) {
        is_gemm_blocked = true;
        wait_for_gemm_blocked_state(false);
        is_gemm_blocked = false;
        return CLBlastOpenCLBuildProgramFailure;
    }
    temp_buffers[gemm_call_count++ % 2] = temp_buffer;
    if (injected_fault == FAULT_FAILED_GEMM)
        return CLBlastInvalidLocalThreadsTotal;
    return GET_REAL_FUNCTION(CLBlastSgemmWithTempBuffer)(
        layout, a_transpose, b_transpose, m, n, k - (injected_fault == FAULT_INCORRECT_GEMM), alpha,
        a_buffer, a_offset, a_ld, b_buffer, b_offset, b_ld, beta, c_buffer, c_offset, c_ld, queue,
        event, temp_buffer);
}

static clmlp_net *create_net_with_large_layer(clmlp_model **model, clmlp_route route)
{
    *model = create_random_mlp(LAYER_WIDTHS(45, 70, 3), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(*model, (clmlp_net_options){.route = route, .profile = "generic"});
    set_tuning_parameter(&net->profile, "large_layer_bytes", 8192);
    /* With more cores, CLBlast would have too few tiles to be preferred. */
    net->profile.rates.core_count = 1;
    if (!getenv("CLBLAST_BUILD_OPTIONS"))
        ck_assert_int_eq(get_stage_info(net, 300, 0).route, CLMLP_ROUTE_CLBLAST);
    return net;
}

START_TEST(correct_clblast_is_verified_once)
{
    clmlp_model *model;
    clmlp_net *net = create_net_with_large_layer(&model, CLMLP_ROUTE_AUTO);
    assert_matches_reference(net, model, 300);
    ck_assert_uint_eq(gemm_call_count, 2);
    assert_matches_reference(net, model, 301);
    ck_assert_uint_eq(gemm_call_count, 3);
}
END_TEST

typedef struct gemm_tuning {
    size_t gemmk, mwg, nwg;
} gemm_tuning;

/* Replaces the device's tuning. GEMMs from 32 x 32 x 32 on then use the indirect kernel. */
static void override_tuning(gemm_tuning tuning)
{
    const char *names[] = {"GEMMK", "MWG",   "NWG", "KREG", "KWG", "KWI", "MDIMA", "MDIMC",
                           "NDIMB", "NDIMC", "VWM", "VWN",  "SA",  "SB",  "STRM",  "STRN"};
    const size_t values[CLMLP_ARRAY_LENGTH(names)] = {tuning.gemmk,
                                                      tuning.mwg,
                                                      tuning.nwg,
                                                      tuning.gemmk ? 2 : 1,
                                                      tuning.gemmk ? 1 : 16,
                                                      1,
                                                      8,
                                                      8,
                                                      8,
                                                      8,
                                                      2,
                                                      2};
    cl_device_id id = clmlp_device_id(get_test_device());
    ck_assert_int_eq(CLBlastOverrideParameters(id, "Xgemm", CLBlastPrecisionSingle,
                                               CLMLP_ARRAY_LENGTH(names), names, values),
                     CLBlastSuccess);
    ck_assert_int_eq(CLBlastOverrideParameters(id, "GemmRoutine", CLBlastPrecisionSingle, 1,
                                               (const char *[]){"XGEMM_MIN_INDIRECT_SIZE"},
                                               (size_t[]){32}),
                     CLBlastSuccess);
}

/* It copies x and y, which it transposes. */
static const gemm_tuning transposing_tuning = {0, 16, 32};

/* The sizes are whole tiles, so that the weights need no padding. */
START_TEST(clblast_temp_buffer_is_reused_and_holds_no_weights)
{
    enum { ROW_COUNT = 32, INPUT_WIDTH = 64, OUTPUT_WIDTH = 96 };
    override_tuning(transposing_tuning);
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(INPUT_WIDTH, OUTPUT_WIDTH), CLMLP_RELU, CLMLP_RELU);
    clmlp_net *net = create_net(model, (clmlp_net_options){.route = CLMLP_ROUTE_CLBLAST});
    assert_matches_reference(net, model, ROW_COUNT);
    assert_matches_reference(net, model, ROW_COUNT);
    ck_assert(temp_buffers[0] && temp_buffers[0] == temp_buffers[1]);
    size_t bytes = 0;
    clGetMemObjectInfo(temp_buffers[0], CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    ck_assert_uint_eq(bytes, sizeof(float[ROW_COUNT][INPUT_WIDTH + OUTPUT_WIDTH]));
}
END_TEST

START_TEST(clblast_reads_unaligned_host_array)
{
    enum { ROW_COUNT = 256, WIDTH = 256 };
    override_tuning(transposing_tuning);
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(WIDTH, 32), CLMLP_RELU, CLMLP_RELU);
    clmlp_net *net = create_net(model, (clmlp_net_options){.route = CLMLP_ROUTE_CLBLAST});
    batch *expected = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    batch *actual = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT + 1);
    float *x = memcpy((float *)actual->inputs[0] + 1, expected->inputs[0],
                      sizeof(float[ROW_COUNT][WIDTH]));
    ASSERT_OK(batch_run_on_net(expected, net, &err));
    ASSERT_OK(clmlp_net_run(net, x, actual->outputs[0], ROW_COUNT, &err));
    ck_assert_mem_eq(actual->outputs[0], expected->outputs[0], sizeof(float[ROW_COUNT][32]));
}
END_TEST

START_TEST(trainer_repacks_weights_and_bias_for_clblast)
{
    enum { ROW_COUNT = 5 };
    clmlp_trainer *trainer;
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 2), CLMLP_IDENTITY, CLMLP_IDENTITY);
    clmlp_trainer_options options = {.learning_rate = 0.1, .route = CLMLP_ROUTE_CLBLAST};
    batch *b = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    clmlp_examples examples = {CLMLP_FLOAT32, (const void *const *)b->inputs, b->inputs[0],
                               ROW_COUNT};
    ASSERT_OK(clmlp_trainer_create(get_test_device(), model, &options, &trainer, &err));
    ASSERT_OK(clmlp_trainer_step(trainer, &examples, NULL, &err));
    ASSERT_OK(clmlp_trainer_predict(trainer, &examples, b->outputs[0], &err));
    ASSERT_OK(clmlp_trainer_model(trainer, &model, &err));
    clmlp_trainer_destroy(trainer);
    b->model = register_model_for_teardown(model);
    double max_error;
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
}
END_TEST

START_TEST(temp_buffer_beyond_device_memory_causes_fallback)
{
    clmlp_model *model;
    override_tuning(transposing_tuning);
    clmlp_net *net = create_net_with_large_layer(&model, CLMLP_ROUTE_AUTO);
    get_test_device()->info.memory_bytes = 64 << 10;
    assert_matches_reference(net, model, 300);
    ck_assert_uint_eq(gemm_call_count, 0);
}
END_TEST

/* The GEMM itself is made to fail, so that no tuning is compiled. */
START_TEST(tuning_that_writes_out_of_bounds_is_never_called)
{
    static const gemm_tuning tunings[] = {{1, 32, 64}, {1, 64, 16}, {1, 32, 32}};
    bool is_tuning_in_bounds = tunings[_i].mwg == tunings[_i].nwg;
    clmlp_model *model;
    injected_fault = FAULT_FAILED_GEMM;
    clmlp_net *net = create_net_with_large_layer(&model, CLMLP_ROUTE_AUTO);
    override_tuning(tunings[_i]);
    assert_matches_reference(net, model, 300);
    ck_assert_uint_eq(gemm_call_count, is_tuning_in_bounds);
    net = create_net_with_large_layer(&model, CLMLP_ROUTE_CLBLAST);
    ASSERT_FAILS_WITH(clmlp_net_prepare(net, 300, 300, &err), CLMLP_ERROR_OPENCL,
                      is_tuning_in_bounds ? "CL_INVALID_WORK_GROUP_SIZE" : "MWG != NWG");
}
END_TEST

static void *prepare_net(void *net)
{
    clmlp_net_prepare(net, 1, 1, NULL);
    return NULL;
}

START_TEST(compilation_blocks_no_prepared_net_and_no_other_route)
{
    clmlp_net_options options = {.route = CLMLP_ROUTE_CLBLAST};
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 2), CLMLP_IDENTITY, CLMLP_IDENTITY);
    clmlp_net *prepared_net = create_net(model, options);
    clmlp_net *compiling_net = create_net(
        create_random_mlp(LAYER_WIDTHS(3, BLOCKING_GEMM_OUTPUT_WIDTH), CLMLP_RELU, CLMLP_RELU),
        options);
    ASSERT_OK(clmlp_net_prepare(prepared_net, 1, 1, &err));
    assert_matches_reference(create_fused_or_matvec_net(1, model), model, 1);
    injected_fault = FAULT_BLOCKING_GEMM;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, prepare_net, compiling_net), 0);
    ck_assert(wait_for_gemm_blocked_state(true));
    assert_matches_reference(prepared_net, model, 1);
    assert_matches_reference(create_fused_or_matvec_net(1, model), model, 1);
    bool was_blocked = atomic_exchange(&is_gemm_blocked, false);
    pthread_join(thread, NULL);
    ck_assert(was_blocked);
}
END_TEST

START_TEST(invalid_build_options_print_nothing_on_automatic_route)
{
    clmlp_model *model;
    setenv("CLBLAST_BUILD_OPTIONS", "-DXgemm=1", 1);
    clmlp_net *net = create_net_with_large_layer(&model, CLMLP_ROUTE_AUTO);
    FILE *captured_stdout = tmpfile();
    ck_assert(captured_stdout && fflush(stdout) == 0);
    int original_stdout = dup(STDOUT_FILENO);
    dup2(fileno(captured_stdout), STDOUT_FILENO);
    assert_matches_reference(net, model, 300);
    fflush(stdout);
    dup2(original_stdout, STDOUT_FILENO);
    close(original_stdout);
    unsetenv("CLBLAST_BUILD_OPTIONS");
    ck_assert_int_eq(lseek(fileno(captured_stdout), 0, SEEK_END), 0);
    fclose(captured_stdout);
}
END_TEST

START_TEST(faulty_clblast_falls_back_to_builtin_kernel)
{
    clmlp_model *model;
    clmlp_net *net = create_net_with_large_layer(&model, CLMLP_ROUTE_AUTO);
    injected_fault = _i;
    assert_matches_reference(net, model, 300);
    assert_matches_reference(net, model, 300);
    ck_assert_uint_eq(gemm_call_count, 1);
    ck_assert_int_eq(get_stage_info(net, 300, 0).route, CLMLP_ROUTE_FUSED);
}
END_TEST

START_TEST(forced_clblast_route_reports_gemm_fault)
{
    clmlp_model *model;
    clmlp_net *net = create_net_with_large_layer(&model, CLMLP_ROUTE_CLBLAST);
    injected_fault = _i;
    ASSERT_FAILS_WITH(batch_run_on_net(create_random_batch(model, CLMLP_FLOAT32, 300), net, &err),
                      CLMLP_ERROR_OPENCL,
                      _i == FAULT_INCORRECT_GEMM ? "layer1: CLBlast's GEMM of 300 x 45 x 70 differs"
                                                 : "CL_INVALID_WORK_GROUP_SIZE");
}
END_TEST

Suite *clblast_suite(void)
{
    Suite *suite = suite_create("clblast");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, correct_clblast_is_verified_once);
    tcase_add_test(tests, clblast_temp_buffer_is_reused_and_holds_no_weights);
    tcase_add_test(tests, clblast_reads_unaligned_host_array);
    tcase_add_test(tests, trainer_repacks_weights_and_bias_for_clblast);
    tcase_add_test(tests, temp_buffer_beyond_device_memory_causes_fallback);
    tcase_add_test(tests, compilation_blocks_no_prepared_net_and_no_other_route);
    tcase_add_test(tests, invalid_build_options_print_nothing_on_automatic_route);
    tcase_add_loop_test(tests, tuning_that_writes_out_of_bounds_is_never_called, 0, 3);
    tcase_add_loop_test(tests, faulty_clblast_falls_back_to_builtin_kernel, FAULT_INCORRECT_GEMM,
                        FAULT_FAILED_GEMM + 1);
    tcase_add_loop_test(tests, forced_clblast_route_reports_gemm_fault, FAULT_INCORRECT_GEMM,
                        FAULT_FAILED_GEMM + 1);
    return suite;
}
