/* Saving and loading through the C API. */
#include "base/os.h"
#include "formats/onnx/writer.h"
#include "support.h"

#include <locale.h>
#include <unistd.h>

static char test_directory[] = "/tmp/clmlp-test-XXXXXX";

static void enter_test_directory(void)
{
    ck_assert(mkdtemp(test_directory) && chdir(test_directory) == 0);
}

/* Fails if the test left any other file in the directory. */
static void remove_test_directory(void)
{
    unlink("m.onnx");
    unlink("m.onnx.data");
    ck_assert_int_eq(rmdir(test_directory), 0);
}

static clmlp_model *load_saved_model(const clmlp_load_options *options)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_load("m.onnx", options, &model, &err));
    return register_model_for_teardown(model);
}

static size_t read_saved_file(char *bytes, size_t capacity)
{
    FILE *file;
    uint64_t size;
    ASSERT_OK(clmlp_file_open("m.onnx", &file, &size, &err));
    ck_assert_uint_le(size, capacity);
    ASSERT_OK(clmlp_file_read(file, 0, bytes, (size_t)size, &err));
    fclose(file);
    return (size_t)size;
}

START_TEST(saved_graphs_reload_to_equal_results)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        clmlp_model *model = create_random_graph(seed, 20, 4);
        ASSERT_OK(clmlp_model_save(model, "m.onnx", &err));
        assert_models_equivalent(model, load_saved_model(NULL), 1e-6);
    }
}
END_TEST

static void assert_reloads_to_equal_results(const clmlp_model *model)
{
    ASSERT_OK(clmlp_model_save(model, "m.onnx", &err));
    assert_models_equivalent(model, load_saved_model(NULL), 1e-12);
}

START_TEST(every_function_reloads_to_equal_results)
{
    for (clmlp_function function = 0; function < FN_COUNT; function++) {
        clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
        double scale = function == FN_QUANTIZE ? 4 : 1; /* its bounds are integers */
        add_output(&b, BUILD_MAP(&b, function, add_input(&b, 5), clmlp_make_scalar(0.25 * scale),
                                 clmlp_make_scalar(0.5 * scale)));
        assert_reloads_to_equal_results(finish_model(&b));
    }
}
END_TEST

START_TEST(every_reduction_reloads_to_equal_results)
{
#define LIST_REDUCTION(reduction, name) reduction,
    static const clmlp_reduction reductions[] = {CLMLP_FOR_EACH_REDUCTION(LIST_REDUCTION)};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(reductions); i++) {
        clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT64, &err);
        clmlp_operand x = add_input(&b, 6);
        add_output(&b, clmlp_build_reduce(&b, reductions[i], x, 1));
        add_output(&b, clmlp_build_reduce(&b, reductions[i], x, 2));
        assert_reloads_to_equal_results(finish_model(&b));
    }
}
END_TEST

START_TEST(unselected_outputs_are_pruned)
{
    clmlp_model *model = create_random_graph(1, 20, 7);
    ASSERT_OK(clmlp_model_save(model, "m.onnx", &err));
    clmlp_load_options options = {sizeof options, (const char *[]){"y3", "y2"}, 2};
    clmlp_model *pruned = load_saved_model(&options);
    ck_assert_uint_eq(clmlp_model_describe(pruned).layers, 0);
    ck_assert_str_eq(clmlp_model_output(pruned, 0)->name, "y3");
    options.outputs = (const char *[]){"y2", "z"};
    ASSERT_FAILS_WITH(clmlp_model_load("m.onnx", &options, &pruned, &err), CLMLP_ERROR_ARGUMENT,
                      "y0, y1, y2, y3");
}
END_TEST

START_TEST(repeated_outputs_and_label_outputs_get_distinct_names)
{
    ASSERT_OK(clmlp_model_save(create_random_graph(1, 2, 5), "m.onnx", &err));
    clmlp_load_options options = {sizeof options, (const char *[]){"y0", "y1", "y0"}, 3};
    clmlp_model *model = load_saved_model(&options);
    ck_assert_str_eq(clmlp_model_output(model, 0)->name, "y0");
    ck_assert_str_eq(clmlp_model_output(model, 2)->name, "y02");

    model = create_random_mlp(LAYER_WIDTHS(2, 2), CLMLP_SOFTMAX, CLMLP_SOFTMAX);
    model->inputs[0].port.name = "probability";
    ASSERT_OK(clmlp_model_add_labels(model, (const char *[]){"a", "b"}, 2, &err));
    ck_assert_str_eq(clmlp_model_output(model, 0)->name, "label");
    ck_assert_str_eq(clmlp_model_output(model, 1)->name, "probability2");
}
END_TEST

START_TEST(large_weights_are_saved_as_external_data)
{
    static char bytes[4096];
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(40, 50, 30), CLMLP_RELU, CLMLP_IDENTITY);
    ASSERT_OK(clmlp_save_onnx(model, "m.onnx", sizeof bytes, &err));
    size_t size = read_saved_file(bytes, sizeof bytes);
    assert_models_equivalent(model, load_saved_model(NULL), 0);

    clmlp_model *copy;
    ASSERT_FAILS_WITH(clmlp_model_load_memory(bytes, size, NULL, &copy, &err), CLMLP_ERROR_ARGUMENT,
                      "data_folder");
    ASSERT_OK(clmlp_model_load_memory(
        bytes, size, &(clmlp_load_options){.data_folder = test_directory}, &copy, &err));
    assert_models_equivalent(model, register_model_for_teardown(copy), 0);
}
END_TEST

START_TEST(corrupt_files_load_or_fail_with_a_message)
{
    static char bytes[1 << 16];
    ASSERT_OK(clmlp_model_save(create_random_graph(3, 6, 4), "m.onnx", &err));
    size_t size = read_saved_file(bytes, sizeof bytes);
    clmlp_model *model;
    for (size_t length = 0; length < size; length++)
        ck_assert(clmlp_model_load_memory(bytes, length, NULL, &model, &err) != CLMLP_OK && !model);
    uint64_t seed = 1;
    for (size_t offset = 0; offset < size; offset++) {
        char original_byte = bytes[offset];
        bytes[offset] = (char)clmlp_draw_integer_below(&seed, 128);
        *err.message = '\0';
        clmlp_status status = clmlp_model_load_memory(bytes, size, NULL, &model, &err);
        ck_assert(status == CLMLP_OK ? model != NULL : !model && *err.message);
        clmlp_model_destroy(model);
        bytes[offset] = original_byte;
    }
}
END_TEST

/* Returns the output of a layer with the single weight -1 and `metadata`, for the input 1. */
static double evaluate_safetensors_layer(const char *metadata, const char *layers)
{
    char bytes[512];
    char *header = bytes + sizeof(uint64_t);
    uint64_t header_size = (uint64_t)sprintf(
        header,
        "{\"__metadata__\":%s,"
        "\"fc.weight\":{\"dtype\":\"F32\",\"shape\":[1,1],\"data_offsets\":[0,4]}}",
        metadata);
    memcpy(bytes, &header_size, sizeof header_size);
    memcpy(header + header_size, &(float){-1}, sizeof(float));
    clmlp_model *model;
    double y;
    ASSERT_OK(clmlp_model_load_memory(bytes, sizeof header_size + header_size + sizeof(float),
                                      &(clmlp_load_options){.layers = layers}, &model, &err));
    ASSERT_OK(clmlp_model_evaluate(register_model_for_teardown(model),
                                   (const double *[]){&(double){1}}, (double *[]){&y}, 1, &err));
    return y;
}

START_TEST(safetensors_metadata_may_contain_nul)
{
    static const char *const metadata[] = {"{\"a\":\"b\\u0000\\u0000\"}",
                                           "{\"a\\u0000\":\"\",\"a\":\"\"}",
                                           "{\"\\\\u0000\":\"\\\\\\u0000\",\"\\\\ufffd\":\"\"}"};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(metadata); i++)
        ck_assert_double_eq(evaluate_safetensors_layer(metadata[i], "fc:none"), -1);
}
END_TEST

/* Pashto's decimal mark is U+066B. */
START_TEST(safetensors_loads_in_a_locale_with_a_multi_byte_decimal_mark)
{
    /* NOLINTBEGIN(cert-env33-c): the commands are constants. */
    ck_assert_int_eq(system("localedef -i ps_AF -f UTF-8 ./ps_AF.UTF-8"), 0);
    setenv("LOCPATH", test_directory, 1);
    ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, "ps_AF.UTF-8"));
    ck_assert_int_eq(system("rm -r ps_AF.UTF-8"), 0);
    /* NOLINTEND(cert-env33-c) */
    ck_assert(evaluate_safetensors_layer("{}", "fc:leaky_relu:0.25") == -0.25);
    ck_assert(evaluate_safetensors_layer("{\"loss\":0.5}", "fc:none") == -1);
    ck_assert_str_eq(localeconv()->decimal_point, "\u066b");
    setlocale(LC_NUMERIC, "C");
    unsetenv("LOCPATH");
}
END_TEST

START_TEST(io_errors_name_the_path)
{
    clmlp_model *model = create_random_graph(1, 2, 5);
    ASSERT_FAILS_WITH(clmlp_model_save(model, "missing/m.onnx", &err), CLMLP_ERROR_IO,
                      "missing/m.onnx");
    ASSERT_FAILS_WITH(clmlp_model_load("m.onnx", NULL, &model, &err), CLMLP_ERROR_IO,
                      "m.onnx: No such file");
    ASSERT_FAILS_WITH(clmlp_model_load(".", NULL, &model, &err), CLMLP_ERROR_IO, "a directory");
}
END_TEST

Suite *files_suite(void)
{
    Suite *suite = suite_create("files");
    TCase *tests = add_test_case(suite);
    tcase_add_checked_fixture(tests, enter_test_directory, remove_test_directory);
    tcase_add_test(tests, saved_graphs_reload_to_equal_results);
    tcase_add_test(tests, every_function_reloads_to_equal_results);
    tcase_add_test(tests, every_reduction_reloads_to_equal_results);
    tcase_add_test(tests, unselected_outputs_are_pruned);
    tcase_add_test(tests, repeated_outputs_and_label_outputs_get_distinct_names);
    tcase_add_test(tests, large_weights_are_saved_as_external_data);
    tcase_add_test(tests, corrupt_files_load_or_fail_with_a_message);
    tcase_add_test(tests, safetensors_metadata_may_contain_nul);
    tcase_add_test(tests, safetensors_loads_in_a_locale_with_a_multi_byte_decimal_mark);
    tcase_add_test(tests, io_errors_name_the_path);
    return suite;
}
