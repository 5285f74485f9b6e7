#include "module.h"

static PyObject *wrap_model_or_raise(clmlp_status status, clmlp_model *model,
                                     const clmlp_error *err)
{
    if (status == CLMLP_OK)
        return wrap_model(model);
    clmlp_model_destroy(model);
    return raise_error(err);
}

static PyObject *load_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    PyObject *output_names;
    clmlp_load_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "yOz", &path, &output_names, &options.layers))
        return NULL;
    const char **names = borrow_strings(output_names, &options.output_count);
    if (!names)
        return NULL;
    options.outputs = options.output_count ? names : NULL;
    clmlp_error err;
    clmlp_status status;
    clmlp_model *model;
    WITHOUT_GIL(status = clmlp_model_load(path, &options, &model, &err));
    PyMem_Free(names);
    return wrap_model_or_raise(status, model, &err);
}

static PyObject *save_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    const char *path;
    Py_ssize_t source_path_length;
    clmlp_save_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "O&yz#", unwrap_model, &model, &path, &options.source_path,
                          &source_path_length))
        return NULL;
    clmlp_error err;
    clmlp_status status;
    WITHOUT_GIL(status = clmlp_model_save_with_options(model, path, &options, &err));
    return get_none_or_raise(status, &err);
}

static PyObject *create_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    size_t input_width;
    if (!PyArg_ParseTuple(arguments, "n", &input_width))
        return NULL;
    clmlp_error err;
    clmlp_model *model;
    clmlp_status status = clmlp_model_create(input_width, &model, &err);
    return wrap_model_or_raise(status, model, &err);
}

static PyObject *add_random_dense(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    size_t width;
    unsigned long long seed;
    enumeration_argument activation = {"activation"};
    for (int i = 0; clmlp_activation_name(i); i++)
        activation.names[i] = clmlp_activation_name(i);
    if (!PyArg_ParseTuple(arguments, "O&nO&K", unwrap_model, &model, &width, convert_enumeration,
                          &activation, &seed))
        return NULL;
    clmlp_error err;
    return get_none_or_raise(clmlp_model_add_random_dense(model, width, activation.value,
                                                          CLMLP_INITIALISE_AUTO, seed, &err),
                             &err);
}

static PyObject *set_column_names(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    PyObject *tuple;
    if (!PyArg_ParseTuple(arguments, "O&O", unwrap_model, &model, &tuple))
        return NULL;
    size_t count;
    const char **names = borrow_strings(tuple, &count);
    if (!names)
        return NULL;
    clmlp_error err;
    clmlp_status status =
        clmlp_model_set_column_names(model, clmlp_model_input(model, 0)->name, names, count, &err);
    PyMem_Free(names);
    return get_none_or_raise(status, &err);
}

static PyObject *differentiate_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    int is_jacobian;
    int has_values;
    clmlp_derivative_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "O&pzzp", unwrap_model, &model, &is_jacobian, &options.input,
                          &options.output, &has_values))
        return NULL;
    options.no_values = !has_values;
    clmlp_error err;
    clmlp_status status;
    clmlp_model *result;
    WITHOUT_GIL(status = (is_jacobian ? clmlp_model_jacobian : clmlp_model_vjp)(model, &options,
                                                                                &result, &err));
    return wrap_model_or_raise(status, result, &err);
}

static PyObject *trace_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_model, &model))
        return NULL;
    clmlp_error err;
    clmlp_status status;
    clmlp_model *result;
    WITHOUT_GIL(status = clmlp_model_trace(model, &result, &err));
    return wrap_model_or_raise(status, result, &err);
}

static PyObject *convert_port(const clmlp_port *port)
{
    PyObject *row_shape = PyTuple_New((Py_ssize_t)(port->rank - port->row_axes));
    for (size_t i = port->row_axes; row_shape && i < port->rank; i++)
        set_tuple_item(&row_shape, i - port->row_axes, PyLong_FromLongLong(port->shape[i]));
    PyObject *constant = port->constant ? PyTuple_New((Py_ssize_t)port->width) : Py_NewRef(Py_None);
    for (size_t i = 0; port->constant && constant && i < port->width; i++)
        set_tuple_item(&constant, i, PyFloat_FromDouble(port->constant[i]));
    return Py_BuildValue("{sN ss sN sn sN sN sN sN sN}", "name", decode_string(port->name),
                         "element_type", clmlp_type_name(port->type), "row_shape", row_shape,
                         "batch_axis_count", port->row_axes, "labels",
                         decode_strings(port->labels, port->label_count), "column_names",
                         decode_strings(port->column_names, port->width), "constant", constant,
                         "is_unused", PyBool_FromLong(port->unused), "requires_exact_integers",
                         PyBool_FromLong(port->requires_exact_integers));
}

static PyObject *convert_ports(const clmlp_model *model, size_t count,
                               const clmlp_port *(*get_port)(const clmlp_model *, size_t))
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        set_tuple_item(&tuple, i, convert_port(get_port(model, i)));
    return tuple;
}

static PyObject *convert_notes(const clmlp_model *model)
{
    size_t count = 0;
    while (clmlp_model_note(model, count))
        count++;
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        set_tuple_item(&tuple, i, decode_string(clmlp_model_note(model, i)));
    return tuple;
}

static PyObject *describe_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_model, &model))
        return NULL;
    clmlp_model_info info = clmlp_model_describe(model);
    return Py_BuildValue("NNsKN", convert_ports(model, info.inputs, clmlp_model_input),
                         convert_ports(model, info.outputs, clmlp_model_output),
                         clmlp_type_name(info.precision), (unsigned long long)info.parameters,
                         convert_notes(model));
}

static PyObject *list_layers(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_model, &model))
        return NULL;
    size_t count = clmlp_model_describe(model).layers;
    clmlp_layer *layers = PyMem_Calloc(count, sizeof *layers);
    if (!layers)
        return PyErr_NoMemory();
    clmlp_error err;
    PyObject *tuple = clmlp_model_layers(model, layers, &err) == CLMLP_OK
                          ? PyTuple_New((Py_ssize_t)count)
                          : raise_error(&err);
    for (size_t i = 0; tuple && i < count; i++)
        set_tuple_item(&tuple, i,
                       Py_BuildValue("NN", decode_string(layers[i].name),
                                     decode_string(layers[i].activation)));
    PyMem_Free(layers);
    return tuple;
}

static PyObject *read_parameter(const clmlp_model *model, clmlp_parameter_info info)
{
    clmlp_type type = clmlp_model_describe(model).precision;
    size_t size = info.count * (type == CLMLP_FLOAT64 ? sizeof(double) : sizeof(float));
    PyObject *data = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!data)
        return NULL;
    clmlp_error err;
    clmlp_values values = {info.name, type, PyByteArray_AsString(data), info.count};
    if (clmlp_model_read_parameter(model, &values, &err) != CLMLP_OK) {
        Py_DECREF(data);
        return raise_error(&err);
    }
    return Py_BuildValue("NNnN", decode_string(info.name), data, info.inputs,
                         PyBool_FromLong(info.input_major));
}

static PyObject *read_parameters(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_model *model;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_model, &model))
        return NULL;
    size_t count = 0;
    while (clmlp_model_parameter(model, count).name)
        count++;
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        set_tuple_item(&tuple, i, read_parameter(model, clmlp_model_parameter(model, i)));
    return tuple;
}

PyMethodDef model_methods[] = {
    POSITIONAL_METHOD(load_model),
    POSITIONAL_METHOD(save_model),
    POSITIONAL_METHOD(create_model),
    POSITIONAL_METHOD(add_random_dense),
    POSITIONAL_METHOD(set_column_names),
    POSITIONAL_METHOD(differentiate_model),
    POSITIONAL_METHOD(trace_model),
    POSITIONAL_METHOD(describe_model),
    POSITIONAL_METHOD(list_layers),
    POSITIONAL_METHOD(read_parameters),
    {0},
};
