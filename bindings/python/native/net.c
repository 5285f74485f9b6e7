#include "arrays.h"
#include "module.h"

#include <clmlp/opencl.h>

static PyObject *create_net(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {
        "", "", "precision", "route", "profile", "collapse", "half_weights", "compute_type", NULL};
    clmlp_device *device;
    clmlp_model *model;
    clmlp_net_options options = {sizeof options};
    enumeration_argument precision = make_precision_enumeration();
    enumeration_argument route = make_route_enumeration();
    enumeration_argument compute_type = {
        "compute_type", {[CLMLP_COMPUTE_DEFAULT] = "default", [CLMLP_COMPUTE_FLOAT16] = "float16"}};
    int should_collapse = 1;
    int has_half_weights = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O&O&|$O&O&zppO&:Model", names,
                                     unwrap_device, &device, unwrap_model, &model,
                                     convert_enumeration, &precision, convert_enumeration, &route,
                                     &options.profile, &should_collapse, &has_half_weights,
                                     convert_enumeration, &compute_type))
        return NULL;
    options.precision = precision.value;
    options.route = route.value;
    options.no_collapse = !should_collapse;
    options.half_weights = has_half_weights;
    options.compute_type = compute_type.value;
    clmlp_error err;
    clmlp_status status;
    clmlp_net *net;
    WITHOUT_GIL(status = clmlp_net_create(device, model, &options, &net, &err));
    return status == CLMLP_OK ? wrap_net(net, PyTuple_GetItem(arguments, 0)) : raise_error(&err);
}

static PyObject *prepare_net(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_net *net;
    size_t min_row_count;
    size_t max_row_count;
    if (!PyArg_ParseTuple(arguments, "O&nn", unwrap_net, &net, &min_row_count, &max_row_count))
        return NULL;
    clmlp_error err;
    clmlp_status status;
    WITHOUT_GIL(status = clmlp_net_prepare(net, min_row_count, max_row_count, &err));
    return get_none_or_raise(status, &err);
}

static PyObject *seed_net(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_net *net;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "O&K", unwrap_net, &net, &seed))
        return NULL;
    clmlp_net_set_random_state(net, (clmlp_random_state){seed});
    return Py_NewRef(Py_None);
}

static PyObject *run_arrays(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_net *net;
    PyObject *input_tuple;
    PyObject *output_tuple;
    size_t row_count;
    if (!PyArg_ParseTuple(arguments, "O&OOn", unwrap_net, &net, &input_tuple, &output_tuple,
                          &row_count))
        return NULL;
    array_list inputs = {0};
    array_list outputs = {0};
    PyObject *result = NULL;
    if (acquire_arrays(&inputs, input_tuple, false) &&
        acquire_arrays(&outputs, output_tuple, true) &&
        check_port_sizes(&inputs, clmlp_net_model(net), false, row_count) &&
        check_port_sizes(&outputs, clmlp_net_model(net), true, row_count) &&
        check_element_types(&outputs, clmlp_net_precision(net))) {
        clmlp_error err;
        clmlp_status status;
        WITHOUT_GIL(status = clmlp_net_run_typed(net, inputs.typed_arrays, outputs.data_pointers,
                                                 row_count, &err));
        result = get_none_or_raise(status, &err);
    }
    release_arrays(&inputs);
    release_arrays(&outputs);
    return result;
}

/* Each item of `view_tuple` is (buffer, offset, stride, feature_major). */
static bool convert_enqueue_arguments(PyObject *view_tuple, clmlp_view *views, size_t view_count,
                                      PyObject *event_tuple, void **events, size_t event_count)
{
    for (size_t i = 0; i < view_count; i++) {
        PyObject *item = PyTuple_GetItem(view_tuple, (Py_ssize_t)i);
        void *buffer;
        int is_feature_major;
        if (!item || !PyArg_ParseTuple(item, "O&nnp", convert_address, &buffer, &views[i].offset,
                                       &views[i].stride, &is_feature_major))
            return false;
        views[i].buffer = buffer;
        views[i].feature_major = is_feature_major;
    }
    for (size_t i = 0; i < event_count; i++)
        if (!convert_address(PyTuple_GetItem(event_tuple, (Py_ssize_t)i), &events[i]))
            return false;
    return true;
}

static PyObject *enqueue_run(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_net *net;
    PyObject *view_tuple;
    PyObject *event_tuple;
    size_t row_count;
    if (!PyArg_ParseTuple(arguments, "O&OnO!", unwrap_net, &net, &view_tuple, &row_count,
                          &PyTuple_Type, &event_tuple))
        return NULL;
    clmlp_model_info info = clmlp_model_describe(clmlp_net_model(net));
    size_t event_count = (size_t)PyTuple_Size(event_tuple);
    clmlp_view *views = PyMem_Calloc(info.inputs + info.outputs, sizeof *views);
    void **events = PyMem_Calloc(event_count, sizeof *events);
    PyObject *result = NULL;
    if (!views || !events) {
        PyErr_NoMemory();
    } else if (convert_enqueue_arguments(view_tuple, views, info.inputs + info.outputs, event_tuple,
                                         events, event_count)) {
        clmlp_error err;
        clmlp_status status;
        cl_event event;
        WITHOUT_GIL(status = clmlp_net_enqueue(
                        net, views, views + info.inputs, row_count, (cl_uint)event_count,
                        event_count ? (cl_event *)events : NULL, &event, &err));
        result = status == CLMLP_OK ? PyLong_FromVoidPtr(event) : raise_error(&err);
    }
    PyMem_Free(views);
    PyMem_Free(events);
    return result;
}

PyMethodDef net_methods[] = {
    KEYWORD_METHOD(create_net),    POSITIONAL_METHOD(prepare_net), POSITIONAL_METHOD(seed_net),
    POSITIONAL_METHOD(run_arrays), POSITIONAL_METHOD(enqueue_run), {0},
};
