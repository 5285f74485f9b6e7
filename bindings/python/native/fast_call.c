/* Runs a net on arrays that need no conversion. The call takes about a microsecond, whereas the
 * general checks in Python take many times as long as one row of a small network. */
#include "arrays.h"
#include "module.h"

enum { MAX_PORT_COUNT = 32, NO_BATCH_AXIS = -1 };

typedef struct fast_call {
    clmlp_net *net;
    Py_ssize_t batch_size; /* or NO_BATCH_AXIS */
    bool inputs_have_net_precision;
    size_t buffer_count;
    Py_buffer buffers[2 * MAX_PORT_COUNT];
    clmlp_typed_array inputs[MAX_PORT_COUNT];
    const void *input_pointers[MAX_PORT_COUNT];
    void *output_pointers[MAX_PORT_COUNT];
} fast_call;

/* Returns false unless `buffer` has the row shape of `port`, after one batch axis or none. */
static bool find_batch_size(const Py_buffer *buffer, const clmlp_port *port, Py_ssize_t *batch_size)
{
    size_t row_rank = port->rank - port->row_axes;
    bool has_batch_axis = (size_t)buffer->ndim == row_rank + 1;
    /* One value may be a row or a batch, which the general path decides. */
    if (!has_batch_axis && ((size_t)buffer->ndim != row_rank || port->width == 1))
        return false;
    for (size_t i = 0; i < row_rank; i++)
        if (buffer->shape[has_batch_axis + i] != port->shape[port->row_axes + i])
            return false;
    *batch_size = has_batch_axis ? buffer->shape[0] : NO_BATCH_AXIS;
    return true;
}

/* Returns false, with no exception set, if the inputs need the general path. */
static bool acquire_inputs(fast_call *call, PyObject *tuple, PyObject *array_type)
{
    const clmlp_model *model = clmlp_net_model(call->net);
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 1 || count > MAX_PORT_COUNT || clmlp_model_input(model, (size_t)count) ||
        clmlp_model_output(model, MAX_PORT_COUNT))
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        const clmlp_port *port = clmlp_model_input(model, (size_t)i);
        PyObject *array = PyTuple_GetItem(tuple, i);
        Py_buffer *buffer = &call->buffers[call->buffer_count];
        if (!port || port->unused || port->type == CLMLP_STRING ||
            (PyObject *)Py_TYPE(array) != array_type ||
            PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO) != 0) {
            PyErr_Clear();
            return false;
        }
        call->buffer_count++;
        Py_ssize_t batch_size;
        if (!find_element_type(buffer, &call->inputs[i].type) ||
            !find_batch_size(buffer, port, &batch_size) || (i && batch_size != call->batch_size))
            return false;
        call->batch_size = batch_size;
        call->inputs[i].data = call->input_pointers[i] = buffer->buf;
        call->inputs_have_net_precision &= call->inputs[i].type == clmlp_net_precision(call->net);
    }
    return true;
}

static PyObject *create_output(fast_call *call, size_t index, PyObject *allocate, PyObject *dtype)
{
    const clmlp_port *port = clmlp_model_output(clmlp_net_model(call->net), index);
    size_t batch_rank = call->batch_size != NO_BATCH_AXIS;
    size_t rank = batch_rank + port->rank - port->row_axes;
    PyObject *shape = PyTuple_New((Py_ssize_t)rank);
    for (size_t i = 0; shape && i < rank; i++)
        set_tuple_item(&shape, i,
                       PyLong_FromLongLong(i < batch_rank
                                               ? call->batch_size
                                               : port->shape[port->row_axes + i - batch_rank]));
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(allocate, shape, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    Py_buffer *buffer = &call->buffers[call->buffer_count];
    if (!array || PyObject_GetBuffer(array, buffer, PyBUF_WRITABLE) != 0) {
        Py_XDECREF(array);
        return NULL;
    }
    call->buffer_count++;
    call->output_pointers[index] = buffer->buf;
    return array;
}

static PyObject *compute_outputs(fast_call *call, PyObject *allocate, PyObject *dtype)
{
    size_t count = 0;
    while (clmlp_model_output(clmlp_net_model(call->net), count))
        count++;
    PyObject *outputs = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; outputs && i < count; i++)
        set_tuple_item(&outputs, i, create_output(call, i, allocate, dtype));
    if (!outputs)
        return NULL;
    size_t row_count = call->batch_size == NO_BATCH_AXIS ? 1 : (size_t)call->batch_size;
    clmlp_error err;
    clmlp_status status;
    if (call->inputs_have_net_precision)
        WITHOUT_GIL(status =
                        clmlp_net_run_arrays(call->net, call->inputs[0].type, call->input_pointers,
                                             call->output_pointers, row_count, &err));
    else
        WITHOUT_GIL(status = clmlp_net_run_typed(call->net, call->inputs, call->output_pointers,
                                                 row_count, &err));
    if (status == CLMLP_OK)
        return outputs;
    Py_DECREF(outputs);
    return raise_error(&err);
}

static PyObject *try_run_without_conversion(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                            Py_ssize_t argument_count)
{
    enum { NET, INPUTS, ARRAY_TYPE, ALLOCATE, DTYPE, ARGUMENT_COUNT };
    if (argument_count != ARGUMENT_COUNT || !PyTuple_Check(arguments[INPUTS]))
        return PyErr_Format(PyExc_TypeError, "expected (net, inputs, array_type, allocate, dtype)");
    /* Zeroing the arrays would take a measurable time. */
    fast_call call;
    call.inputs_have_net_precision = true;
    call.buffer_count = 0;
    if (!unwrap_net(arguments[NET], &call.net))
        return NULL;
    PyObject *result = acquire_inputs(&call, arguments[INPUTS], arguments[ARRAY_TYPE])
                           ? compute_outputs(&call, arguments[ALLOCATE], arguments[DTYPE])
                           : Py_NewRef(Py_None);
    for (size_t i = 0; i < call.buffer_count; i++)
        PyBuffer_Release(&call.buffers[i]);
    return result;
}

PyMethodDef fast_call_methods[] = {FAST_METHOD(try_run_without_conversion), {0}};
