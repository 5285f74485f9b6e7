/* Tests clmlp_model_emit. The calling kernel deliberately defines names that the library uses
 * internally. */
#include "backend/opencl/status.h"
#include "base/text.h"
#include "model/arrays.h"

#include "examples.h"

#include <dlfcn.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

static clmlp_emitted *emit_function(const clmlp_model *model, clmlp_emit_options options)
{
    clmlp_emitted *emitted;
    ASSERT_OK(clmlp_model_emit(model, &options, &emitted, &err));
    return emitted;
}

static void append_caller_kernel(clmlp_string_builder *text, const batch *b, bool separate_weights)
{
    size_t port_count = b->info.inputs + b->info.outputs;
    const char *type = b->type == CLMLP_FLOAT64 ? "double" : "float";
    clmlp_string_append(
        text, "typedef int vec, real;\nint dense(int ONE) { return ONE; }\n__kernel void call(");
    for (size_t i = 0; i < port_count; i++)
        clmlp_string_append(text, "__global %s *g%zu, ", type, i);
    clmlp_string_append(text, "__global %s *w) {\nsize_t row = get_global_id(0);\n", type);
    for (size_t i = 0; i < port_count; i++) {
        size_t width = clmlp_get_port(b->model, i)->width;
        clmlp_string_append(
            text, "%s p%zu[%zu]; for (int k = 0; k < %zu; k++) p%zu[k] = g%zu[row * %zu + k];\n",
            type, i, width, width, i, i, width);
    }
    clmlp_string_append(text, "f(");
    for (size_t i = 0; i < port_count; i++)
        clmlp_string_append(text, "%sp%zu", i ? ", " : "", i);
    clmlp_string_append(text, "%s);\n", separate_weights ? ", w" : "");
    for (size_t i = b->info.inputs; i < port_count; i++) {
        size_t width = clmlp_get_port(b->model, i)->width;
        clmlp_string_append(text, "for (int k = 0; k < %zu; k++) g%zu[row * %zu + k] = p%zu[k];\n",
                            width, i, width, i);
    }
    clmlp_string_append(text, "}\n");
}

static void launch_caller_kernel(batch *b, const char *source, const clmlp_emitted *emitted)
{
    size_t port_count = b->info.inputs + b->info.outputs;
    cl_kernel kernel;
    cl_command_queue queue = create_test_queue(0);
    clmlp_buffer buffers[16];
    ck_assert_uint_lt(port_count, CLMLP_ARRAY_LENGTH(buffers));
    ASSERT_OK(clmlp_kernel_create(get_test_device(), source, "call", false,
                                  (clmlp_kernel **)&kernel, NULL, &err));
    for (size_t i = 0; i <= port_count; i++) {
        void *host_array = i == port_count      ? (void *)emitted->weights
                           : i < b->info.inputs ? b->inputs[i]
                                                : b->outputs[i - b->info.inputs];
        size_t bytes = i == port_count ? emitted->weight_bytes
                                       : b->row_count * clmlp_get_port(b->model, i)->width *
                                             clmlp_get_type_size(b->type);
        ASSERT_OK(clmlp_buffer_create(get_test_device(), BUFFER_COPY_FROM_HOST, bytes, host_array,
                                      &buffers[i], &err));
        ASSERT_OK(
            CL_CALL(&err, clSetKernelArg, kernel, (cl_uint)i, sizeof(cl_mem), &buffers[i].memory));
    }
    ASSERT_OK(CL_CALL(&err, clEnqueueNDRangeKernel, queue, kernel, 1, NULL, &b->row_count,
                      &(size_t){1}, 0, NULL, NULL));
    for (size_t i = 0; i <= port_count; i++) {
        if (i >= b->info.inputs && i < port_count)
            ASSERT_OK(CL_CALL(&err, clEnqueueReadBuffer, queue, (cl_mem)buffers[i].memory, CL_TRUE,
                              0, buffers[i].bytes, b->outputs[i - b->info.inputs], 0, NULL, NULL));
        clmlp_buffer_release(&buffers[i]);
    }
    clReleaseKernel(kernel);
    clReleaseCommandQueue(queue);
}

enum { SMALL_MLP, WIDE_MLP, DEEP_MLP, FLOAT32_GRAPH, FLOAT64_GRAPH, DISCRETE_GRAPH };

static clmlp_model *create_test_model(int index)
{
    if (index == DISCRETE_GRAPH) {
        clmlp_model *model = create_random_mlp(LAYER_WIDTHS(6, 2), CLMLP_RELU, CLMLP_RELU);
        append_lookup_and_quantized_outputs(model, false, &(uint64_t){1});
        return model;
    }
    size_t deep_widths[61] = {0};
    for (size_t i = 0; i < 60; i++)
        deep_widths[i] = 3;
    return index == SMALL_MLP
               ? create_random_mlp(LAYER_WIDTHS(3, 16, 9, 2), CLMLP_SINE, CLMLP_SOFTMAX)
           : index == WIDE_MLP
               ? create_random_mlp(LAYER_WIDTHS(70, 300, 5), CLMLP_RELU, CLMLP_IDENTITY)
           : index == DEEP_MLP ? create_random_mlp(deep_widths, CLMLP_RELU, CLMLP_TANH)
                               : create_random_graph((uint64_t)index, 14, 4);
}

START_TEST(emitted_function_matches_reference_without_name_collisions)
{
    bool is_float64 = _i == FLOAT64_GRAPH;
    SKIP_IF_UNSUPPORTED_FLOAT64(is_float64);
    clmlp_model *model = create_test_model(_i);
    clmlp_emitted *other_function =
        emit_function(create_two_layer_model(CLMLP_RELU), (clmlp_emit_options){0});
    clmlp_emitted *tested_function =
        emit_function(model, (clmlp_emit_options){.name = "f",
                                                  .precision = is_float64 ? CLMLP_PRECISION_FLOAT64
                                                                          : CLMLP_PRECISION_MODEL,
                                                  .separate_weights = _i % 2});
    batch *b = create_random_batch(model, is_float64 ? CLMLP_FLOAT64 : CLMLP_FLOAT32, 9);
    clmlp_string_builder source = {0};
    clmlp_string_append(&source, "#define LANES 7\n%s%s", other_function->source,
                        tested_function->source);
    append_caller_kernel(&source, b, _i % 2);
    launch_caller_kernel(b, source.data, tested_function);
    free(source.data);
    clmlp_emitted_destroy(tested_function);
    clmlp_emitted_destroy(other_function);

    double max_error;
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, is_float64 ? 1e-12 : FLOAT32_TOLERANCE);
}
END_TEST

static void append_c_caller(clmlp_string_builder *text, const batch *b)
{
    const char *type = b->type == CLMLP_FLOAT64 ? "double" : "float";
    clmlp_string_append(text, "void call(%s **x, %s **y, size_t row) {\nnetwork(", type, type);
    const char *separator = "";
    for (size_t i = 0; i < b->info.inputs + b->info.outputs; i++) {
        const clmlp_port *port = clmlp_get_port(b->model, i);
        bool is_input = i < b->info.inputs;
        if (!clmlp_port_needs_caller_array(port))
            continue;
        clmlp_string_append(text, "%s%s[%zu] + row * %zu", separator, is_input ? "x" : "y",
                            is_input ? i : i - b->info.inputs, port->width);
        separator = ", ";
    }
    clmlp_string_append(text, ");\n}\n");
}

static void *compile_c_library(const char *source)
{
    char path[] = "/tmp/clmlp-emit-XXXXXX";
    ck_assert_int_eq(close(mkstemp(path)), 0);
    char command[256];
    snprintf(command, sizeof command,
             "cc -std=c99 -Wall -Wextra -pedantic -Werror -fsanitize=bounds "
             "-fsanitize-undefined-trap-on-error -shared -fPIC -xc - -lm -o %s",
             path);
    FILE *compiler = popen(command, "w"); /* NOLINT(cert-env33-c): the command is a constant. */
    ck_assert_ptr_nonnull(compiler);
    fputs(source, compiler);
    int status = pclose(compiler);
    void *library = dlopen(path, RTLD_NOW);
    remove(path);
    ck_assert_msg(status == 0 && library, "cannot compile and load the emitted C");
    return library;
}

/* Only C pads its arrays. The compiler checks their bounds. */
START_TEST(emitted_c_matches_reference_on_random_graphs)
{
    bool is_float64 = _i % 2;
    clmlp_model *model = create_random_graph((uint64_t)_i + 100, 20, 4);
    if (_i % 4 >= 2)
        append_lookup_and_quantized_outputs(model, false, &(uint64_t){(uint64_t)_i});
    clmlp_emitted *emitted =
        emit_function(model, (clmlp_emit_options){sizeof(clmlp_emit_options),
                                                  .precision = is_float64 ? CLMLP_PRECISION_FLOAT64
                                                                          : CLMLP_PRECISION_FLOAT32,
                                                  .language = CLMLP_LANGUAGE_C});
    batch *b = create_random_batch(model, is_float64 ? CLMLP_FLOAT64 : CLMLP_FLOAT32, 9);
    clmlp_string_builder source = {0};
    clmlp_string_append(&source, "#include <stddef.h>\n%s", emitted->source);
    clmlp_emitted_destroy(emitted);
    append_c_caller(&source, b);
    void *library = compile_c_library(source.data);
    free(source.data);
    void (*call)(void **, void **, size_t);
    *(void **)&call = dlsym(library, "call");
    for (size_t row = 0; row < b->row_count; row++)
        call(b->inputs, b->outputs, row);
    dlclose(library);

    double max_error;
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, is_float64 ? 1e-11 : FLOAT32_TOLERANCE);
}
END_TEST

/* This locale's decimal mark has two bytes. */
START_TEST(source_does_not_depend_on_the_locale)
{
    clmlp_model *model = create_test_model(SMALL_MLP);
    clmlp_emitted *expected = emit_function(model, (clmlp_emit_options){0});
    char directory[] = "/tmp/clmlp-locale-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(directory));
    setenv("LOCPATH", directory, 1);
    /* NOLINTBEGIN(cert-env33-c): the commands are constants. */
    ck_assert_int_eq(system("localedef -i ps_AF -f UTF-8 \"$LOCPATH/ps_AF.UTF-8\""), 0);
    ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, "ps_AF.UTF-8"));
    ck_assert_int_eq(system("rm -r \"$LOCPATH\""), 0);
    /* NOLINTEND(cert-env33-c) */
    clmlp_emitted *actual = emit_function(model, (clmlp_emit_options){0});
    setlocale(LC_NUMERIC, "C");
    unsetenv("LOCPATH");
    ck_assert_int_eq(strcmp(actual->source, expected->source), 0);
    clmlp_emitted_destroy(actual);
    clmlp_emitted_destroy(expected);
}
END_TEST

START_TEST(options_of_the_first_release_select_opencl)
{
    clmlp_emit_options options = {offsetof(clmlp_emit_options, language),
                                  .language = CLMLP_LANGUAGE_GLSL};
    clmlp_emitted *emitted = emit_function(create_test_model(SMALL_MLP), options);
    ck_assert_ptr_nonnull(strstr(emitted->source, "__constant float"));
    clmlp_emitted_destroy(emitted);
}
END_TEST

START_TEST(oversized_models_and_invalid_options_are_rejected)
{
    clmlp_emitted *emitted;
    ASSERT_FAILS_WITH(clmlp_model_emit(create_test_model(WIDE_MLP), NULL, &emitted, &err),
                      CLMLP_ERROR_LIMIT, "separate_weights");
    ASSERT_FAILS_WITH(
        clmlp_model_emit(create_random_mlp(LAYER_WIDTHS(1, 20000, 1), CLMLP_RELU, CLMLP_RELU), NULL,
                         &emitted, &err),
        CLMLP_ERROR_LIMIT, "private memory");
    ASSERT_FAILS_WITH(clmlp_model_emit(create_test_model(SMALL_MLP),
                                       &(clmlp_emit_options){.name = "a b"}, &emitted, &err),
                      CLMLP_ERROR_ARGUMENT, "'a b'");
    clmlp_emit_options options = {sizeof options, .language = CLMLP_LANGUAGE_GLSL};
    ASSERT_FAILS_WITH(clmlp_model_emit(create_test_model(WIDE_MLP), &options, &emitted, &err),
                      CLMLP_ERROR_LIMIT, "separate_weights");
    options.language = CLMLP_LANGUAGE_HLSL + 1;
    ASSERT_FAILS_WITH(clmlp_model_emit(create_test_model(SMALL_MLP), &options, &emitted, &err),
                      CLMLP_ERROR_ARGUMENT, "options->language 5");
    ck_assert_ptr_null(emitted);
}
END_TEST

Suite *emit_suite(void)
{
    Suite *suite = suite_create("emit");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, emitted_function_matches_reference_without_name_collisions, 0, 6);
    tcase_add_loop_test(tests, emitted_c_matches_reference_on_random_graphs, 0,
                        get_random_graph_count(8));
    tcase_add_test(tests, source_does_not_depend_on_the_locale);
    tcase_add_test(tests, options_of_the_first_release_select_opencl);
    tcase_add_test(tests, oversized_models_and_invalid_options_are_rejected);
    return suite;
}
