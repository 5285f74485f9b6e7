#include "convert.h"

#include <string.h>

PyObject *raise_error(const clmlp_error *err)
{
    PyObject *module = PyImport_ImportModule("clmlp._errors");
    if (!module)
        return NULL;
    Py_XDECREF(PyObject_CallMethod(module, "raise_error", "iN", (int)err->status,
                                   decode_string(err->message)));
    Py_DECREF(module);
    return NULL;
}

PyObject *get_none_or_raise(clmlp_status status, const clmlp_error *err)
{
    return status == CLMLP_OK ? Py_NewRef(Py_None) : raise_error(err);
}

/* Destruction may wait for a queue or compile for the cache, so it releases the GIL. */
#define DEFINE_HANDLE(kind)                                                                        \
    static void destroy_##kind##_handle(PyObject *handle)                                          \
    {                                                                                              \
        clmlp_##kind *object = PyCapsule_GetPointer(handle, "clmlp_" #kind);                       \
        WITHOUT_GIL(clmlp_##kind##_destroy(object));                                               \
        Py_XDECREF((PyObject *)PyCapsule_GetContext(handle));                                      \
    }                                                                                              \
    static PyObject *create_##kind##_handle(clmlp_##kind *object, PyObject *dependency)            \
    {                                                                                              \
        PyObject *handle = PyCapsule_New(object, "clmlp_" #kind, destroy_##kind##_handle);         \
        if (handle)                                                                                \
            PyCapsule_SetContext(handle, Py_XNewRef(dependency));                                  \
        else                                                                                       \
            clmlp_##kind##_destroy(object);                                                        \
        return handle;                                                                             \
    }                                                                                              \
    int unwrap_##kind(PyObject *handle, clmlp_##kind **out)                                        \
    {                                                                                              \
        *out = PyCapsule_GetPointer(handle, "clmlp_" #kind);                                       \
        return *out != NULL;                                                                       \
    }

DEFINE_HANDLE(device)
DEFINE_HANDLE(model)
DEFINE_HANDLE(net)
DEFINE_HANDLE(trainer)

PyObject *wrap_device(clmlp_device *device)
{
    return create_device_handle(device, NULL);
}

PyObject *wrap_model(clmlp_model *model)
{
    return create_model_handle(model, NULL);
}

PyObject *wrap_net(clmlp_net *net, PyObject *device_handle)
{
    return create_net_handle(net, device_handle);
}

PyObject *wrap_trainer(clmlp_trainer *trainer, PyObject *device_handle)
{
    return create_trainer_handle(trainer, device_handle);
}

int convert_address(PyObject *integer, void **out)
{
    *out = PyLong_AsVoidPtr(integer);
    return !PyErr_Occurred();
}

PyObject *decode_string(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

void set_tuple_item(PyObject **tuple, size_t index, PyObject *item)
{
    if (item)
        PyTuple_SetItem(*tuple, (Py_ssize_t)index, item);
    else
        Py_CLEAR(*tuple);
}

PyObject *decode_strings(const char *const *strings, size_t count)
{
    if (!strings)
        return Py_NewRef(Py_None);
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++)
        set_tuple_item(&tuple, i, decode_string(strings[i]));
    return tuple;
}

const char **borrow_strings(PyObject *tuple, size_t *count)
{
    Py_ssize_t item_count = PyTuple_Size(tuple);
    if (item_count < 0)
        return NULL;
    *count = (size_t)item_count;
    const char **strings = PyMem_Calloc(*count, sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < item_count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), "z", &strings[i])) {
            PyMem_Free(strings);
            return NULL;
        }
    }
    return strings;
}

int convert_enumeration(PyObject *name, enumeration_argument *out)
{
    for (out->value = 0; out->names[out->value]; out->value++)
        if (PyUnicode_Check(name) &&
            PyUnicode_CompareWithASCIIString(name, out->names[out->value]) == 0)
            return 1;
    PyObject *names = decode_strings(out->names, (size_t)out->value);
    if (names)
        PyErr_Format(PyExc_ValueError, "%s is %R, expected one of %R", out->parameter_name, name,
                     names);
    Py_XDECREF(names);
    return 0;
}

enumeration_argument make_precision_enumeration(void)
{
    return (enumeration_argument){"precision",
                                  {[CLMLP_PRECISION_MODEL] = "model",
                                   [CLMLP_PRECISION_FLOAT32] = "float32",
                                   [CLMLP_PRECISION_FLOAT64] = "float64"}};
}

enumeration_argument make_route_enumeration(void)
{
    enumeration_argument routes = {"route"};
    for (int i = 0; clmlp_route_name(i); i++)
        routes.names[i] = clmlp_route_name(i);
    return routes;
}
