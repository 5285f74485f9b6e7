/* Host arrays on a device that copies them: pinned arrays, and copies on several threads. */
#include "runtime/parallel_copy.h"
#include "support.h"

enum { INPUT_WIDTH = 5, OUTPUT_WIDTH = 3, ROW_COUNT = 301 };

static float *create_pinned_floats(size_t count)
{
    void *array;
    ASSERT_OK(clmlp_pinned_array_create(get_test_device(), count * sizeof(float), &array, &err));
    return array;
}

/* Bits 0 and 1 of _i pin the input and the output. */
START_TEST(pinned_arrays_give_the_same_rows_without_staging)
{
    clmlp_model *model =
        create_random_mlp(LAYER_WIDTHS(INPUT_WIDTH, 8, OUTPUT_WIDTH), CLMLP_TANH, CLMLP_IDENTITY);
    clmlp_net *net = create_fused_or_matvec_net(0, model);
    net->profile.uses_staging_buffers = true;
    net->profile.row_chunk_budget_bytes = 2000;
    batch *b = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    ASSERT_OK(batch_run_on_net(b, net, &err));
    assert_matches_reference(net, model, ROW_COUNT);

    /* The rows start inside the arrays. */
    float *pinned_x = create_pinned_floats(1 + (size_t)ROW_COUNT * INPUT_WIDTH);
    float *pinned_y = create_pinned_floats(1 + (size_t)ROW_COUNT * OUTPUT_WIDTH);
    float pageable_y[ROW_COUNT * OUTPUT_WIDTH];
    const float *x = _i & 1
                         ? memcpy(pinned_x + 1, b->inputs[0], sizeof(float[ROW_COUNT][INPUT_WIDTH]))
                         : b->inputs[0];
    float *y = memset(_i & 2 ? pinned_y + 1 : pageable_y, 0xff, sizeof pageable_y);
    ASSERT_OK(clmlp_net_run(net, x, y, ROW_COUNT, &err));
    ck_assert_mem_eq(y, b->outputs[0], sizeof pageable_y);
    ck_assert(net->batch.arrays[0].is_pinned == (_i & 1) &&
              net->batch.arrays[1].is_pinned == _i >> 1);
    clmlp_pinned_array_destroy(get_test_device(), pinned_x);
    clmlp_pinned_array_destroy(get_test_device(), pinned_y);
}
END_TEST

START_TEST(only_bytes_within_a_live_array_are_pinned)
{
    clmlp_device *device = get_test_device();
    float *array = create_pinned_floats(10);
    ck_assert(clmlp_is_pinned(device, array + 9, sizeof(float)));
    ck_assert(!clmlp_is_pinned(device, array + 9, 2 * sizeof(float)));
    ck_assert(!clmlp_is_pinned(device, array, 11 * sizeof(float)));
    clmlp_pinned_array_destroy(device, NULL);
    clmlp_pinned_array_destroy(device, array);
    ck_assert_ptr_null(device->pinned_arrays);
    void *huge_array = device;
    ck_assert_int_ne(clmlp_pinned_array_create(device, SIZE_MAX, &huge_array, &err), CLMLP_OK);
    ck_assert_ptr_null(huge_array);
}
END_TEST

START_TEST(parallel_copy_copies_exactly_its_bytes)
{
    static const size_t sizes[] = {0, 1, (512 << 10) - 1, (512 << 10) + 4097, (3 << 20) + 5};
    static unsigned char source[4 << 20];
    static unsigned char destination[4 << 20];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (unsigned char)(1 + clmlp_draw_integer_below(&seed, 255));
    clmlp_copy_pool pool = {0};
    clmlp_copy_pool_init(&pool, SIZE_MAX);
    ck_assert_uint_eq(pool.worker_count, clmlp_min(clmlp_count_processors() - 1, MAX_COPY_WORKERS));
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(sizes); i++) {
        memset(destination, 0, sizeof destination);
        clmlp_copy_in_parallel(&pool, destination + 1, source, sizes[i]);
        ck_assert(memcmp(destination + 1, source, sizes[i]) == 0 && !destination[0] &&
                  !destination[sizes[i] + 1]);
    }
    clmlp_copy_pool_destroy(&pool);
}
END_TEST

Suite *staging_suite(void)
{
    Suite *suite = suite_create("staging");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, pinned_arrays_give_the_same_rows_without_staging, 1, 4);
    tcase_add_test(tests, only_bytes_within_a_live_array_are_pinned);
    tcase_add_test(tests, parallel_copy_copies_exactly_its_bytes);
    return suite;
}
