/* Views of one memory through different buffers. Oclgrind reports such memory as uninitialised, so
 * these tests are apart from those of buffers.c. */
#include "support.h"

/* In elements. It is a multiple of every driver's alignment of sub-buffers. */
enum { REGION_SIZE = 1024 };

/* Returns a buffer that aliases `parent` from region_index on: a sub-buffer, or if host_values is
 * not NULL, another buffer over the parent's host memory. */
static cl_mem create_alias(cl_mem parent, float *host_values, size_t region_index)
{
    cl_buffer_region region = {region_index * sizeof(float[REGION_SIZE]),
                               sizeof(float[2][REGION_SIZE])};
    cl_mem alias =
        host_values ? clCreateBuffer(clmlp_device_context(get_test_device()), CL_MEM_USE_HOST_PTR,
                                     region.size, host_values + region_index * REGION_SIZE, NULL)
                    : clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    ck_assert_ptr_nonnull(alias);
    return alias;
}

START_TEST(overlap_through_aliased_buffers_is_rejected)
{
    static float values[4 * REGION_SIZE];
    clmlp_net *net = create_net(create_random_mlp(LAYER_WIDTHS(3, 2), CLMLP_RELU, CLMLP_RELU),
                                (clmlp_net_options){0});
    cl_mem parent = clCreateBuffer(clmlp_device_context(get_test_device()),
                                   _i ? CL_MEM_USE_HOST_PTR : CL_MEM_COPY_HOST_PTR, sizeof values,
                                   values, NULL);
    cl_mem aliases[] = {create_alias(parent, _i == 2 ? values : NULL, 1),
                        create_alias(parent, _i == 2 ? values : NULL, 2)};
    const struct {
        clmlp_view x, y;
        bool overlaps;
    } cases[] = {
        {{parent, REGION_SIZE - 29}, {aliases[0]}, true},
        {{parent, REGION_SIZE - 30}, {aliases[0]}, false},
        {{aliases[0]}, {parent, REGION_SIZE + 29}, true},
        {{aliases[0], REGION_SIZE}, {aliases[1], 29}, true},
        {{aliases[0]}, {aliases[1]}, false},
        {{parent, REGION_SIZE, 5}, {aliases[0], 2, 5}, true},
        {{parent, REGION_SIZE, 5}, {aliases[0], 3, 5}, false},
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(cases); i++) {
        clmlp_status status =
            clmlp_net_enqueue(net, &cases[i].x, &cases[i].y, 10, 0, NULL, NULL, &err);
        if (cases[i].overlaps)
            ASSERT_FAILS_WITH(status, CLMLP_ERROR_ARGUMENT, "overlap");
        else
            ASSERT_OK(status);
    }
    ck_assert_int_eq(clFinish(clmlp_net_queue(net)), CL_SUCCESS);
    clReleaseMemObject(aliases[0]);
    clReleaseMemObject(aliases[1]);
    clReleaseMemObject(parent);
}
END_TEST

Suite *aliases_suite(void)
{
    Suite *suite = suite_create("aliases");
    tcase_add_loop_test(add_test_case(suite), overlap_through_aliased_buffers_is_rejected, 0, 3);
    return suite;
}
