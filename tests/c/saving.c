/* Saving with options, and the model functions that fine-tuning uses. */
#include "formats/onnx/writer.h"
#include "support.h"

#include <glob.h>
#include <unistd.h>

static char directory[] = "/tmp/clmlp-test-XXXXXX";

static void enter_temporary_directory(void)
{
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
}

static void remove_directory(void)
{
    unlink("m.onnx");
    unlink("m.onnx.data");
    unlink("source.onnx");
    ck_assert_int_eq(rmdir(directory), 0);
}

static clmlp_model *load_model(const char *path)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_load(path, NULL, &model, &err));
    return model;
}

/* The new values are exact in every floating-point type, and stay so when divided by 2. */
static void replace_layer_parameters(clmlp_model *model)
{
    uint64_t seed = 1;
    for (const clmlp_op *op = model->ops; op < model->ops + model->op_count; op++) {
        for (size_t k = 1; op->kind == OP_DENSE && k < op->operand_count; k++) {
            clmlp_parameter *parameter = &model->parameters[op->operands[k].index];
            clmlp_tensor *tensor = clmlp_tensor_create(CLMLP_FLOAT32, parameter->tensor->count);
            for (size_t i = 0; i < tensor->count; i++)
                clmlp_tensor_set(tensor, i,
                                 ((double)clmlp_draw_integer_below(&seed, 65) - 32) / 128);
            clmlp_tensor_release(parameter->tensor);
            parameter->tensor = tensor;
        }
    }
}

START_TEST(weights_of_every_exported_model_can_be_replaced)
{
    glob_t paths;
    ck_assert_int_eq(glob(EXPORTED_MODEL_DIRECTORY "/*/model.onnx", 0, NULL, &paths), 0);
    size_t model_count = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        if (strstr(paths.gl_pathv[i], "/reject-") ||
            strstr(paths.gl_pathv[i], "/ort-dynamic-int8/"))
            continue;
        clmlp_model *model = load_model(paths.gl_pathv[i]);
        replace_layer_parameters(model);
        ASSERT_OK(clmlp_model_save_with_options(
            model, "m.onnx", &(clmlp_save_options){.source_path = paths.gl_pathv[i]}, &err));
        clmlp_model *saved = load_model("m.onnx");
        assert_models_equivalent(model, saved, 0);
        clmlp_model_destroy(model);
        clmlp_model_destroy(saved);
        model_count++;
    }
    globfree(&paths);
    ck_assert_uint_gt(model_count, 50);
}
END_TEST

static clmlp_model *save_and_load_source(const size_t *widths)
{
    ASSERT_OK(clmlp_model_save(create_random_mlp(widths, CLMLP_RELU, CLMLP_IDENTITY), "source.onnx",
                               &err));
    return register_model_for_teardown(load_model("source.onnx"));
}

START_TEST(large_replaced_weights_are_saved_as_external_data)
{
    clmlp_model *model = save_and_load_source(LAYER_WIDTHS(40, 50, 1));
    replace_layer_parameters(model);
    clmlp_model_source source = {0};
    ASSERT_OK(clmlp_model_source_open("source.onnx", &source, &err));
    ASSERT_OK(
        clmlp_onnx_update_parameters(model, &source, &(onnx_destination){"m.onnx", 4096}, &err));
    clmlp_model_source_close(&source);
    const clmlp_model *saved = register_model_for_teardown(load_model("m.onnx"));
    assert_models_equivalent(model, saved, 0);
    ck_assert_ptr_nonnull(strstr(clmlp_model_get_data_path(saved, 0), "/m.onnx.data"));
    ck_assert_ptr_null(clmlp_model_get_data_path(saved, 1));
}
END_TEST

static clmlp_status reject_file(void *context, const char *temporary_path, clmlp_error *error)
{
    assert_models_equivalent(context, register_model_for_teardown(load_model(temporary_path)), 0);
    return CLMLP_FAIL(error, CLMLP_ERROR_LIMIT, "rejected");
}

START_TEST(failed_saves_write_nothing)
{
    clmlp_model *model = save_and_load_source(LAYER_WIDTHS(3, 4, 2));
    replace_layer_parameters(model);
    clmlp_save_options options = {sizeof options, "source.onnx", .verify = reject_file,
                                  .verify_context = model};
    ASSERT_FAILS_WITH(clmlp_model_save_with_options(model, "m.onnx", &options, &err),
                      CLMLP_ERROR_LIMIT, "rejected");
    save_and_load_source(LAYER_WIDTHS(3, 5, 2));
    ASSERT_FAILS_WITH(clmlp_model_save_with_options(model, "m.onnx", &options, &err),
                      CLMLP_ERROR_FORMAT, "another type or shape");
    ASSERT_OK(clmlp_model_add_affine(model, (float[]){1, 2}, NULL, &err));
    ASSERT_FAILS_WITH(clmlp_model_save_with_options(model, "m.onnx", &options, &err),
                      CLMLP_ERROR_UNSUPPORTED, "no tensor of its own");
    options.input_offsets = (double[]){1, 2, 3};
    ASSERT_FAILS_WITH(clmlp_model_save_with_options(model, "m.onnx", &options, &err),
                      CLMLP_ERROR_ARGUMENT, "both offsets and");
    ck_assert_int_ne(access("m.onnx", F_OK), 0);
}
END_TEST

START_TEST(offsets_are_applied_in_float64_and_removed_with_the_scaling)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(1, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), 1, (float[]){2},
                                    (float[]){1}, CLMLP_IDENTITY, &err));
    ASSERT_OK(clmlp_model_add_affine(model, (float[]){4}, (float[]){8}, &err));
    clmlp_save_options options = {sizeof options, NULL, (double[]){1e12}, (double[]){1e9}};
    ASSERT_OK(clmlp_model_save_with_options(model, "m.onnx", &options, &err));
    model = register_model_for_teardown(load_model("m.onnx"));
    const double *inputs[] = {(double[]){1e12 + 0.25}};
    double y;
    ASSERT_OK(clmlp_model_evaluate(model, inputs, (double *[]){&y}, 1, &err));
    ck_assert(y == 1e9 + 14 && clmlp_model_describe(model).precision == CLMLP_FLOAT64);

    double scale;
    double shift;
    clmlp_model *unscaled;
    ASSERT_OK(clmlp_model_remove_output_scaling(model, 0, &scale, &shift, &unscaled, &err));
    ASSERT_OK(clmlp_model_evaluate(register_model_for_teardown(unscaled), inputs, (double *[]){&y},
                                   1, &err));
    ck_assert(y == 1.5 && scale == 4 && shift == 1e9 + 8);
    ASSERT_OK(clmlp_model_add_affine(model, (float[]){0}, NULL, &err));
    ASSERT_OK(clmlp_model_remove_output_scaling(model, 0, &scale, &shift, &unscaled, &err));
    assert_models_equivalent(model, register_model_for_teardown(unscaled), 0);
    ck_assert(scale == 1 && shift == 0);
}
END_TEST

START_TEST(column_names_are_validated_and_saved)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(2, 2), CLMLP_RELU, CLMLP_IDENTITY);
    const char *names[] = {"", "b, c"};
    ASSERT_FAILS_WITH(clmlp_model_set_column_names(model, "x", names, 2, &err),
                      CLMLP_ERROR_ARGUMENT, "no input or output 'x'");
    ASSERT_FAILS_WITH(clmlp_model_set_column_names(model, "input", names, 1, &err),
                      CLMLP_ERROR_ARGUMENT, "has width 2");
    ASSERT_FAILS_WITH(
        clmlp_model_set_column_names(model, "input", (const char *[]){"a", "\n"}, 2, &err),
        CLMLP_ERROR_ARGUMENT, "names[1]");
    ASSERT_OK(clmlp_model_set_column_names(model, "input", names, 2, &err));
    ASSERT_OK(clmlp_model_set_column_names(model, "output", names, 2, &err));
    ASSERT_OK(clmlp_model_add_random_dense(model, 3, CLMLP_RELU, CLMLP_INITIALISE_AUTO, 1, &err));
    ASSERT_OK(clmlp_model_save(model, "m.onnx", &err));
    model = register_model_for_teardown(load_model("m.onnx"));
    ck_assert_str_eq(clmlp_model_input(model, 0)->column_names[0], names[0]);
    ck_assert_str_eq(clmlp_model_input(model, 0)->column_names[1], names[1]);
    ck_assert_ptr_null(clmlp_model_output(model, 0)->column_names);
}
END_TEST

Suite *saving_suite(void)
{
    Suite *suite = suite_create("saving");
    TCase *tests = add_test_case(suite);
    tcase_add_checked_fixture(tests, enter_temporary_directory, remove_directory);
    tcase_add_test(tests, weights_of_every_exported_model_can_be_replaced);
    tcase_add_test(tests, large_replaced_weights_are_saved_as_external_data);
    tcase_add_test(tests, failed_saves_write_nothing);
    tcase_add_test(tests, offsets_are_applied_in_float64_and_removed_with_the_scaling);
    tcase_add_test(tests, column_names_are_validated_and_saved);
    return suite;
}
