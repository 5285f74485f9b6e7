#include "module.h"

#include <clmlp/opencl.h>

static PyObject *convert_device_info(const clmlp_device_info *info)
{
    static const char *const kinds[] = {
        [CLMLP_DEVICE_GPU] = "gpu", [CLMLP_DEVICE_CPU] = "cpu", [CLMLP_DEVICE_OTHER] = "other"};
    return Py_BuildValue(
        "{sN sN sN sN sN ss sI sK sN sN}", "selector",
        info->index == SIZE_MAX ? decode_string("host") : PyUnicode_FromFormat("%zu", info->index),
        "name", decode_string(info->name), "platform", decode_string(info->platform), "version",
        decode_string(info->version), "driver", decode_string(info->driver), "kind",
        kinds[info->kind], "compute_unit_count", info->compute_units, "memory_bytes",
        (unsigned long long)info->memory_bytes, "has_float64", PyBool_FromLong(info->float64),
        "is_usable", PyBool_FromLong(info->usable));
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    clmlp_error err;
    clmlp_status status;
    size_t capacity = 0;
    size_t count = 0;
    WITHOUT_GIL(status = clmlp_device_list(NULL, 0, &capacity, &err));
    if (status != CLMLP_OK)
        return raise_error(&err);
    clmlp_device_info *devices = PyMem_Calloc(capacity, sizeof *devices);
    if (!devices)
        return PyErr_NoMemory();
    WITHOUT_GIL(status = clmlp_device_list(devices, capacity, &count, &err));
    count = Py_MIN(count, capacity);
    PyObject *tuple = status == CLMLP_OK ? PyTuple_New((Py_ssize_t)count) : raise_error(&err);
    for (size_t i = 0; tuple && i < count; i++)
        set_tuple_item(&tuple, i, convert_device_info(&devices[i]));
    PyMem_Free(devices);
    return tuple;
}

static PyObject *open_device(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *selector;
    clmlp_device_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "sn", &selector, &options.host_thread_count))
        return NULL;
    clmlp_error err;
    clmlp_device *device;
    bool has_failed;
    WITHOUT_GIL(has_failed = clmlp_device_open(selector, &device, &err) ||
                             clmlp_device_configure(device, &options, &err));
    if (!has_failed)
        return wrap_device(device);
    clmlp_device_destroy(device);
    return raise_error(&err);
}

static PyObject *adopt_queue(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    void *queue;
    if (!PyArg_ParseTuple(arguments, "O&", convert_address, &queue))
        return NULL;
    clmlp_error err;
    clmlp_status status;
    clmlp_device *device;
    WITHOUT_GIL(status = clmlp_device_adopt(queue, &device, &err));
    return status == CLMLP_OK ? wrap_device(device) : raise_error(&err);
}

static PyObject *describe_device(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_device *device;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_device, &device))
        return NULL;
    const clmlp_device_info *info;
    WITHOUT_GIL(info = clmlp_device_describe(device));
    return convert_device_info(info);
}

PyMethodDef device_methods[] = {
    POSITIONAL_METHOD(list_devices),
    POSITIONAL_METHOD(open_device),
    POSITIONAL_METHOD(adopt_queue),
    POSITIONAL_METHOD(describe_device),
    {0},
};
