/* Eviction and configuration of the disk cache, and stored tuning results. The CLI tests cover the
 * caching of program binaries in a context of one device. */
#include "backend/cache.h"
#include "base/os.h"
#include "runtime/tuning_cache.h"
#include "spy.h"
#include "support.h"

#include <unistd.h>

static void accumulate_file_size(const clmlp_directory_entry *file, void *total_bytes)
{
    *(uint64_t *)total_bytes += file->bytes;
}

static void remove_file(const clmlp_directory_entry *file, void *context)
{
    (void)context;
    clmlp_file_remove(file->path);
}

START_TEST(eviction_bounds_size_and_preserves_unrelated_files)
{
    static unsigned char binary[5000];
    char directory[] = "/tmp/clmlp-test-XXXXXX";
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    FILE *unrelated_file = fopen("0123456789abcdef.txt", "w");
    ck_assert(unrelated_file && fclose(unrelated_file) == 0);
    clmlp_cache cache = {directory, 4000};
    for (char key[] = "a"; *key <= 'z'; ++*key) {
        unsigned char *loaded_binary;
        size_t size;
        uint64_t total_bytes = 0;
        *binary = (unsigned char)*key;
        ASSERT_OK(clmlp_cache_write(&cache, key, binary, 1000, &err));
        ASSERT_OK(clmlp_cache_read(&cache, key, &loaded_binary, &size, &err));
        ck_assert(loaded_binary && size == 1000 && *loaded_binary == *binary);
        free(loaded_binary);
        clmlp_list_directory(directory, accumulate_file_size, &total_bytes);
        ck_assert_uint_le(total_bytes, cache.max_bytes);
    }
    ASSERT_FAILS_WITH(clmlp_cache_write(&cache, "large", binary, sizeof binary, &err),
                      CLMLP_ERROR_LIMIT, "5000");
    ck_assert_int_eq(access("0123456789abcdef.txt", F_OK), 0);
    clmlp_list_directory(directory, remove_file, NULL);
    ck_assert_int_eq(rmdir(directory), 0);
}
END_TEST

START_TEST(options_override_environment_variable)
{
    clmlp_cache cache = {0};
    setenv("CLMLP_CACHE", "off", 1);
    clmlp_cache_configure(&cache, &(clmlp_device_options){.cache_folder = "/mine"});
    ck_assert_str_eq(cache.directory, "/mine");
    setenv("CLMLP_CACHE", "/theirs", 1);
    clmlp_cache_configure(&cache, &(clmlp_device_options){.no_cache = true});
    ck_assert_ptr_null(cache.directory);
}
END_TEST

/* The first device compiles the program, and the second reads it from the cache. */
START_TEST(program_is_cached_in_context_of_two_devices)
{
    char directory[] = "/tmp/clmlp-test-XXXXXX";
    cl_platform_id platform;
    cl_device_id ids[2];
    cl_uint device_count = 0;
    setenv("POCL_DEVICES", "pthread basic", 1);
    clGetDeviceInfo(clmlp_device_id(get_test_device()), CL_DEVICE_PLATFORM, sizeof(cl_platform_id),
                    &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, ids, &device_count);
    SKIP_UNLESS(device_count >= 2, "the platform has one device");
    cl_context context = clCreateContext(NULL, 2, ids, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, ids[_i], 0, NULL);
    clmlp_device_options options = {sizeof options, .cache_folder = mkdtemp(directory)};
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    for (size_t cached_count = 0; cached_count < 2; cached_count++) {
        clmlp_device *device;
        clmlp_net *net;
        ASSERT_OK(clmlp_device_adopt(queue, &device, &err));
        ASSERT_OK(clmlp_device_configure(device, &options, &err));
        ASSERT_OK(clmlp_net_create(device, model, NULL, &net, &err));
        assert_matches_reference(net, model, 1);
        clmlp_net_destroy(net);
        clmlp_device_destroy(device);
        ck_assert_uint_eq(call_counts.source_program_count, 1);
        ck_assert_uint_eq(call_counts.binary_program_count, cached_count);
    }
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    clmlp_list_directory(directory, remove_file, NULL);
    ck_assert_int_eq(rmdir(directory), 0);
}
END_TEST

START_TEST(stored_tuning_is_keyed_by_model_shape)
{
    char directory[] = "/tmp/clmlp-test-XXXXXX";
    clmlp_device_options options = {sizeof options, .cache_folder = mkdtemp(directory)};
    ASSERT_OK(clmlp_device_configure(get_test_device(), &options, &err));
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    set_tuning_parameter(&net->profile, "max_rows", 500);
    ASSERT_OK(clmlp_store_tuning_in_cache(get_test_device(), net->model, &net->profile, &err));

    clmlp_tensor_set(model->parameters[0].tensor, 0, 2);
    ck_assert_int_eq(get_stage_info(create_net(model, (clmlp_net_options){0}), 500, 0).route,
                     CLMLP_ROUTE_MATVEC);
    net = create_net(model, (clmlp_net_options){.profile = "generic"});
    ck_assert_int_eq(get_stage_info(net, 500, 0).route, CLMLP_ROUTE_FUSED);
    ASSERT_FAILS_WITH(clmlp_net_tune(net, 1, NULL, NULL, &err), CLMLP_ERROR_ARGUMENT, "profile");
    net = create_net(create_random_mlp(LAYER_WIDTHS(3, 6, 2), CLMLP_TANH, CLMLP_IDENTITY),
                     (clmlp_net_options){0});
    ck_assert_int_eq(get_stage_info(net, 500, 0).route, CLMLP_ROUTE_FUSED);
    clmlp_list_directory(directory, remove_file, NULL);
    ck_assert_int_eq(rmdir(directory), 0);
}
END_TEST

static void record_speedup(void *context, const char *parameter_name, size_t value,
                           double trial_speedup, bool accepted)
{
    ck_assert_msg(strstr(parameter_name, ".max_rows") && value == 0 &&
                      accepted == (trial_speedup >= 1.05),
                  "unexpected trial: %s = %zu, speedup %g, accepted %d", parameter_name, value,
                  trial_speedup, accepted);
    *(double *)context = trial_speedup;
}

START_TEST(first_tuning_trial_switches_route)
{
    double trial_speedup = 0;
    double final_speedup = 0;
    ASSERT_OK(
        clmlp_device_configure(get_test_device(), &(clmlp_device_options){.no_cache = true}, &err));
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 5, 2), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    clmlp_tune_options options = {sizeof options, 1e-9, record_speedup, &trial_speedup};
    ASSERT_OK(clmlp_net_tune(net, 1, &options, &final_speedup, &err));
    ck_assert(trial_speedup > 0 && final_speedup == (trial_speedup >= 1.05 ? trial_speedup : 1));
    ck_assert_int_eq(get_stage_info(net, 1, 0).route,
                     final_speedup > 1 ? CLMLP_ROUTE_FUSED : CLMLP_ROUTE_MATVEC);
    assert_matches_reference(net, model, 1);
}
END_TEST

Suite *cache_suite(void)
{
    Suite *suite = suite_create("cache");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, eviction_bounds_size_and_preserves_unrelated_files);
    tcase_add_test(tests, options_override_environment_variable);
    tcase_add_loop_test(tests, program_is_cached_in_context_of_two_devices, 0, 2);
    tcase_add_test(tests, stored_tuning_is_keyed_by_model_shape);
    tcase_add_test(tests, first_tuning_trial_switches_route);
    return suite;
}
