/* Runs on command queues and buffers that the application owns. */
#include "spy.h"
#include "support.h"

enum { VIEW_OFFSET = 3, STRIDE_PADDING = 5, GUARD_VALUE = 12345 };

typedef enum buffer_layout {
    LAYOUT_PACKED,
    LAYOUT_STRIDED,
    LAYOUT_FEATURE_MAJOR,
    LAYOUT_COUNT
} buffer_layout;

static cl_mem create_buffer(cl_mem_flags flags, size_t element_count, float *values)
{
    cl_mem buffer = clCreateBuffer(clmlp_device_context(get_test_device()),
                                   flags | (values ? CL_MEM_COPY_HOST_PTR : 0),
                                   element_count * sizeof(float), values, NULL);
    ck_assert_ptr_nonnull(buffer);
    return buffer;
}

/* A port's array in a device buffer. buffer_contents is a host copy of the entire buffer, including
 * the padding. */
typedef struct device_array {
    clmlp_view view;
    float *host_values;
    size_t row_count, width, element_count;
    float *buffer_contents;
} device_array;

static float *get_element_pointer(const device_array *array, size_t i)
{
    size_t row = i / array->width;
    size_t column = i % array->width;
    size_t stride = array->view.stride ? array->view.stride : array->width;
    return array->buffer_contents + array->view.offset +
           (array->view.feature_major ? column * stride + row : row * stride + column);
}

static device_array upload_array(float *host_values, size_t row_count, size_t width,
                                 buffer_layout layout)
{
    device_array array = {{NULL, layout == LAYOUT_PACKED ? 0 : VIEW_OFFSET,
                           layout == LAYOUT_PACKED
                               ? 0
                               : (layout == LAYOUT_STRIDED ? width : row_count) + STRIDE_PADDING,
                           layout == LAYOUT_FEATURE_MAJOR},
                          NULL,
                          row_count,
                          width,
                          VIEW_OFFSET + (row_count + STRIDE_PADDING) * (width + STRIDE_PADDING)};
    array.host_values = host_values;
    ck_assert((array.buffer_contents = calloc(array.element_count, sizeof(float))) != NULL);
    for (size_t i = 0; i < array.element_count; i++)
        array.buffer_contents[i] = GUARD_VALUE;
    for (size_t i = 0; i < row_count * width; i++)
        *get_element_pointer(&array, i) = host_values[i];
    array.view.buffer =
        create_buffer(CL_MEM_READ_WRITE, array.element_count, array.buffer_contents);
    return array;
}

/* Reads the array into host_values, and asserts that all padding still holds GUARD_VALUE. */
static void download_and_release_array(device_array *array, cl_command_queue queue)
{
    ck_assert_int_eq(clEnqueueReadBuffer(queue, array->view.buffer, CL_TRUE, 0,
                                         array->element_count * sizeof(float),
                                         array->buffer_contents, 0, NULL, NULL),
                     CL_SUCCESS);
    for (size_t i = 0; i < array->row_count * array->width; i++) {
        array->host_values[i] = *get_element_pointer(array, i);
        *get_element_pointer(array, i) = GUARD_VALUE;
    }
    size_t overwritten_count = 0;
    for (size_t i = 0; i < array->element_count; i++)
        overwritten_count += array->buffer_contents[i] != GUARD_VALUE;
    ck_assert_uint_eq(overwritten_count, 0);
    clReleaseMemObject(array->view.buffer);
    free(array->buffer_contents);
}

/* start_event completes only after clmlp_net_enqueue returns, so a blocking call would deadlock.
 * Returns the number of buffers that clmlp_net_enqueue created. */
static size_t assert_enqueue_matches_reference(clmlp_net *net, const clmlp_model *model,
                                               size_t row_count, buffer_layout layout)
{
    batch *b = create_random_batch(model, CLMLP_FLOAT32, row_count);
    size_t port_count = b->info.inputs + b->info.outputs;
    device_array ports[8];
    clmlp_view views[8];
    for (size_t i = 0; i < port_count; i++) {
        float *host_values = i < b->info.inputs ? b->inputs[i] : b->outputs[i - b->info.inputs];
        ports[i] = upload_array(host_values, row_count, clmlp_get_port(model, i)->width,
                                (buffer_layout)((layout + i) % LAYOUT_COUNT));
        views[i] = ports[i].view;
    }
    cl_event start_event = clCreateUserEvent(clmlp_device_context(get_test_device()), NULL);
    cl_event completion_event;
    cl_int execution_status;
    size_t initial_buffer_count = call_counts.buffer_count;
    ASSERT_OK(clmlp_net_enqueue(net, views, views + b->info.inputs, row_count, 1, &start_event,
                                &completion_event, &err));
    size_t created_buffer_count = call_counts.buffer_count - initial_buffer_count;
    clGetEventInfo(completion_event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof execution_status,
                   &execution_status, NULL);
    ck_assert_int_gt(execution_status, CL_COMPLETE);
    clSetUserEventStatus(start_event, CL_COMPLETE);
    ck_assert_int_eq(clWaitForEvents(1, &completion_event), CL_SUCCESS);
    clReleaseEvent(completion_event);
    clReleaseEvent(start_event);

    double max_error;
    for (size_t i = 0; i < port_count; i++)
        download_and_release_array(&ports[i], clmlp_net_queue(net));
    ASSERT_OK(measure_max_relative_error(b, &max_error, &err));
    ck_assert_double_le(max_error, FLOAT32_TOLERANCE);
    return created_buffer_count;
}

START_TEST(every_layout_matches_reference)
{
    clmlp_model *model =
        _i == 0   ? create_random_graph(2, 6, 4)
        : _i == 1 ? create_random_mlp(LAYER_WIDTHS(3, 21, 19), CLMLP_TANH, CLMLP_IDENTITY)
                  : create_random_mlp(LAYER_WIDTHS(19, 100, 100, 2), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){0});
    for (buffer_layout layout = LAYOUT_PACKED; layout < LAYOUT_COUNT; layout++) {
        assert_enqueue_matches_reference(net, model, 70, layout);
        assert_enqueue_matches_reference(net, model, 3, layout);
    }
}
END_TEST

START_TEST(prepared_runs_compile_and_allocate_nothing)
{
    static const size_t row_counts[] = {1, 5, 40, 64, 100, 129, 300};
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(45, 70, 3), CLMLP_RELU, CLMLP_IDENTITY);
    clmlp_net *net = create_net(model, (clmlp_net_options){.profile = _i ? "generic" : NULL});
    set_tuning_parameter(&net->profile, "large_layer_bytes", 8192);
    net->profile.max_flops_per_launch = 9e5;
    if (net->profile.is_gpu && clmlp_route_is_available(CLMLP_ROUTE_CLBLAST))
        set_tuning_parameter(&net->profile, "row_threshold", 63);
    ASSERT_OK(clmlp_net_prepare(net, 1, 300, &err));
    size_t program_count = call_counts.source_program_count + call_counts.binary_program_count;
    ck_assert_uint_gt(program_count, 0);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(row_counts); i++) {
        ck_assert_uint_eq(assert_enqueue_matches_reference(net, model, row_counts[i],
                                                           (buffer_layout)(i % LAYOUT_COUNT)),
                          0);
        size_t buffer_count = call_counts.buffer_count;
        assert_matches_reference(net, model, row_counts[i]);
        ck_assert_uint_eq(call_counts.buffer_count, buffer_count);
    }
    ck_assert_uint_eq(call_counts.source_program_count + call_counts.binary_program_count,
                      program_count);
}
END_TEST

START_TEST(adopted_queue_is_retained)
{
    clmlp_model *model = create_random_mlp(LAYER_WIDTHS(3, 21, 19), CLMLP_TANH, CLMLP_IDENTITY);
    cl_command_queue queue = create_test_queue(0);
    clmlp_device *adopted_device;
    clmlp_net *net;
    clmlp_net *clone;
    ASSERT_OK(clmlp_device_adopt(queue, &adopted_device, &err));
    clReleaseCommandQueue(queue);
    ck_assert_uint_eq(clmlp_device_describe(adopted_device)->index,
                      clmlp_device_describe(get_test_device())->index);
    ASSERT_OK(clmlp_net_create(adopted_device, model, NULL, &net, &err));
    ck_assert_ptr_eq(clmlp_net_queue(net), queue);
    assert_enqueue_matches_reference(net, model, 70, LAYOUT_STRIDED);

    queue = create_test_queue(0);
    ASSERT_OK(clmlp_net_clone_on(net, queue, &clone, &err));
    clmlp_net_destroy(net);
    ck_assert_ptr_eq(clmlp_net_queue(clone), queue);
    assert_enqueue_matches_reference(clone, model, 70, LAYOUT_PACKED);
    clmlp_net_destroy(clone);
    clmlp_device_destroy(adopted_device);
    clReleaseCommandQueue(queue);
}
END_TEST

START_TEST(out_of_order_queue_is_rejected)
{
    clmlp_device *adopted_device;
    cl_command_queue queue = clCreateCommandQueue(clmlp_device_context(get_test_device()),
                                                  clmlp_device_id(get_test_device()),
                                                  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    /* queue is NULL if the driver does not support out-of-order queues. */
    ASSERT_FAILS_WITH(clmlp_device_adopt(queue, &adopted_device, &err),
                      queue ? CLMLP_ERROR_UNSUPPORTED : CLMLP_ERROR_ARGUMENT,
                      queue ? "out of order" : "NULL");
    if (queue)
        clReleaseCommandQueue(queue);
}
END_TEST

START_TEST(invalid_views_are_rejected)
{
    clmlp_net *net = create_net(create_random_mlp(LAYER_WIDTHS(3, 2), CLMLP_RELU, CLMLP_RELU),
                                (clmlp_net_options){0});
    cl_mem read_write_buffer = create_buffer(CL_MEM_READ_WRITE, 50, NULL);
    cl_mem read_only_buffer = create_buffer(CL_MEM_READ_ONLY, 50, NULL);
    const struct {
        clmlp_view x, y;
        const char *message_substring;
    } cases[] = {
        {{read_write_buffer}, {NULL}, "'output' is NULL"},
        {{read_write_buffer}, {read_only_buffer}, "'output' is read-only"},
        {{read_only_buffer, 21},
         {read_write_buffer},
         "'input' ends at element 51, but its buffer has 50"},
        {{read_only_buffer, SIZE_MAX - 9}, {read_write_buffer}, "'input' ends at"},
        {{read_only_buffer, 0, 2},
         {read_write_buffer},
         "stride for 'input' is 2, but must be at least 3"},
        {{read_only_buffer, 0, 9, true}, {read_write_buffer}, "at least 10"},
        {{read_write_buffer}, {read_write_buffer, 29}, "overlap"},
        {{read_write_buffer, 0, 5}, {read_write_buffer, 2, 5}, "overlap"},
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(cases); i++)
        ASSERT_FAILS_WITH(clmlp_net_enqueue(net, &cases[i].x, &cases[i].y, 10, 0, NULL, NULL, &err),
                          CLMLP_ERROR_ARGUMENT, cases[i].message_substring);
    cl_event completion_event;
    ASSERT_OK(clmlp_net_enqueue(net, NULL, NULL, 0, 0, NULL, &completion_event, &err));
    ck_assert_int_eq(clWaitForEvents(1, &completion_event), CL_SUCCESS);
    clReleaseEvent(completion_event);
    clReleaseMemObject(read_write_buffer);
    clReleaseMemObject(read_only_buffer);
}
END_TEST

Suite *buffers_suite(void)
{
    Suite *suite = suite_create("buffers");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, every_layout_matches_reference, 0, 3);

    tcase_add_test(tests, adopted_queue_is_retained);
    tcase_add_test(tests, out_of_order_queue_is_rejected);
    tcase_add_test(tests, invalid_views_are_rejected);
    return suite;
}

/* This is a separate suite because it is too slow for Oclgrind. */
Suite *prepared_runs_suite(void)
{
    Suite *suite = suite_create("prepared_runs");
    tcase_add_loop_test(add_test_case(suite), prepared_runs_compile_and_allocate_nothing, 0, 2);
    return suite;
}
