#include "backend/opencl/views.h"

#include "model/arrays.h"

/* A view as segment_count segments of segment_length adjacent elements. */
typedef struct strided_range {
    clmlp_view view;
    size_t segment_count;
    size_t segment_length;
} strided_range;

/* The buffer is NULL for a port that has no array. */
static strided_range get_port_range(const clmlp_port_views *port_views, size_t index)
{
    const clmlp_port *port = clmlp_get_port(port_views->model, index);
    size_t input_count = port_views->model->input_count;
    const clmlp_view *views = index < input_count ? port_views->inputs : port_views->outputs;
    if (!views || !clmlp_port_needs_caller_array(port))
        return (strided_range){0};
    clmlp_view view = views[index < input_count ? index : index - input_count];
    size_t segment_length = view.feature_major ? port_views->row_count : port->width;
    view.stride = view.stride ? view.stride : segment_length;
    return (strided_range){view, view.feature_major ? port->width : port_views->row_count,
                           segment_length};
}

/* Saturates at SIZE_MAX. */
static size_t compute_range_end(const strided_range *range)
{
    size_t span = clmlp_multiply_saturating(range->segment_count - 1, range->view.stride);
    span = span + range->segment_length < span ? SIZE_MAX : span + range->segment_length;
    return span + range->view.offset < span ? SIZE_MAX : span + range->view.offset;
}

/* A sub-buffer aliases its parent, and a buffer over host memory aliases that memory. Converts a
 * valid range to bytes of that storage; view.buffer is NULL for host memory. */
static clmlp_status convert_to_storage_byte_range(strided_range *range, size_t element_size,
                                                  clmlp_error *err)
{
    cl_mem buffer = range->view.buffer;
    cl_mem parent;
    cl_mem_flags flags;
    size_t origin = 0;
    CLMLP_TRY(CL_CALL(err, clGetMemObjectInfo, buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem),
                      &parent, NULL));
    if (parent) {
        CLMLP_TRY(
            CL_CALL(err, clGetMemObjectInfo, buffer, CL_MEM_OFFSET, sizeof origin, &origin, NULL));
        buffer = parent;
    }
    CLMLP_TRY(CL_CALL(err, clGetMemObjectInfo, buffer, CL_MEM_FLAGS, sizeof flags, &flags, NULL));
    if (flags & CL_MEM_USE_HOST_PTR) {
        void *host_data;
        CLMLP_TRY(CL_CALL(err, clGetMemObjectInfo, buffer, CL_MEM_HOST_PTR, sizeof host_data,
                          &host_data, NULL));
        origin += (uintptr_t)host_data;
        buffer = NULL;
    }
    range->view.buffer = buffer;
    range->view.offset = origin + range->view.offset * element_size;
    range->view.stride = clmlp_multiply_saturating(range->view.stride, element_size);
    range->segment_length *= element_size;
    return CLMLP_OK;
}

static bool ranges_overlap(const strided_range *a, const strided_range *b)
{
    if (a->view.buffer != b->view.buffer || compute_range_end(a) <= b->view.offset ||
        compute_range_end(b) <= a->view.offset)
        return false;
    /* With equal strides the segments may interleave. */
    size_t stride = a->view.stride;
    size_t offset_within_stride =
        (b->view.offset % stride + stride - a->view.offset % stride) % stride;
    return stride != b->view.stride || offset_within_stride < a->segment_length ||
           stride - offset_within_stride < b->segment_length;
}

/* Whether a kernel may read the port: an input, or an output that a later operation uses. */
static bool is_port_read(const clmlp_model *model, size_t index)
{
    if (index < model->input_count)
        return true;
    size_t output_op_index = model->outputs[index - model->input_count].op_index;
    for (size_t i = output_op_index; i < model->op_count; i++)
        for (size_t k = 0; k < model->ops[i].operand_count; k++)
            if (clmlp_is_op_result(model->ops[i].operands[k]) &&
                model->ops[i].operands[k].index == output_op_index)
                return true;
    return false;
}

static clmlp_status check_view(const clmlp_port_views *port_views, const strided_range *range,
                               size_t index, clmlp_error *err)
{
    const char *name = clmlp_get_port(port_views->model, index)->name;
    cl_context context;
    cl_mem_flags flags;
    size_t bytes;
    CLMLP_TRY(CL_CALL(err, clGetMemObjectInfo, range->view.buffer, CL_MEM_CONTEXT,
                      sizeof(cl_context), &context, NULL));
    CLMLP_TRY(CL_CALL(err, clGetMemObjectInfo, range->view.buffer, CL_MEM_FLAGS, sizeof flags,
                      &flags, NULL));
    CLMLP_TRY(CL_CALL(err, clGetMemObjectInfo, range->view.buffer, CL_MEM_SIZE, sizeof bytes,
                      &bytes, NULL));
    if (context != clmlp_get_opencl_device(port_views->device)->context)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the buffer for '%s' belongs to another context", name);
    if ((flags & CL_MEM_READ_ONLY) && index >= port_views->model->input_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the buffer for '%s' is read-only", name);
    if ((flags & CL_MEM_WRITE_ONLY) && is_port_read(port_views->model, index))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the buffer for '%s' is write-only, but the net reads it", name);
    if (range->view.stride < range->segment_length)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the stride for '%s' is %zu, but must be at least %zu", name,
                          range->view.stride, range->segment_length);
    size_t element_count = bytes / clmlp_get_type_size(port_views->model->precision);
    if (compute_range_end(range) > element_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the view for '%s' ends at element %zu, but its buffer has %zu", name,
                          compute_range_end(range), element_count);
    return CLMLP_OK;
}

static clmlp_status check_overlaps(const clmlp_port_views *port_views, size_t index,
                                   clmlp_error *err)
{
    size_t element_size = clmlp_get_type_size(port_views->model->precision);
    strided_range range = get_port_range(port_views, index);
    CLMLP_TRY(convert_to_storage_byte_range(&range, element_size, err));
    for (size_t i = 0; i < index; i++) {
        strided_range other = get_port_range(port_views, i);
        if (!other.view.buffer)
            continue;
        CLMLP_TRY(convert_to_storage_byte_range(&other, element_size, err));
        if (ranges_overlap(&range, &other))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the views for '%s' and '%s' overlap",
                              clmlp_get_port(port_views->model, i)->name,
                              clmlp_get_port(port_views->model, index)->name);
    }
    return CLMLP_OK;
}

clmlp_status clmlp_check_views(const clmlp_port_views *port_views, clmlp_error *err)
{
    for (size_t i = 0; i < port_views->model->input_count + port_views->model->output_count; i++) {
        const clmlp_port *port = clmlp_get_port(port_views->model, i);
        bool is_output = i >= port_views->model->input_count;
        strided_range range = get_port_range(port_views, i);
        CLMLP_TRY(clmlp_check_port_array(port, range.view.buffer, port_views->row_count, err));
        if (range.view.buffer)
            CLMLP_TRY(check_view(port_views, &range, i, err));
        if (range.view.buffer && is_output)
            CLMLP_TRY(check_overlaps(port_views, i, err));
    }
    return CLMLP_OK;
}

clmlp_buffer_view clmlp_get_port_buffer_view(const clmlp_port_views *port_views, size_t index)
{
    clmlp_view view = get_port_range(port_views, index).view;
    return (clmlp_buffer_view){
        (clmlp_memory_object *)view.buffer,
        {view.offset, view.feature_major ? 1 : view.stride, view.feature_major ? view.stride : 1}};
}
