#include "arrays.h"

#include <string.h>

bool find_element_type(const Py_buffer *buffer, clmlp_type *type)
{
    static const struct {
        const char *format_codes;
        Py_ssize_t size;
    } types[CLMLP_STRING] = {
        [CLMLP_FLOAT32] = {"f", 4}, [CLMLP_FLOAT64] = {"d", 8}, [CLMLP_FLOAT16] = {"e", 2},
        [CLMLP_INT8] = {"b", 1},    [CLMLP_INT16] = {"h", 2},   [CLMLP_INT32] = {"il", 4},
        [CLMLP_INT64] = {"lq", 8},  [CLMLP_UINT8] = {"B", 1},   [CLMLP_UINT16] = {"H", 2},
        [CLMLP_UINT32] = {"IL", 4}, [CLMLP_UINT64] = {"LQ", 8}, [CLMLP_BOOL] = {"?", 1},
    };
    const char *format = buffer->format;
    /* NumPy states the native byte order for a dtype that was created with one. */
    format += format[0] == '=' || format[0] == (PY_LITTLE_ENDIAN ? '<' : '>');
    for (*type = 0; format[0] && !format[1] && *type < CLMLP_STRING; ++*type)
        if (types[*type].size && types[*type].size == buffer->itemsize &&
            strchr(types[*type].format_codes, format[0]))
            return (!buffer->len || (uintptr_t)buffer->buf % (uintptr_t)buffer->itemsize == 0) &&
                   PyBuffer_IsContiguous(buffer, 'C');
    return false;
}

static bool acquire_array(array_list *list, size_t index, PyObject *item, bool is_writable)
{
    clmlp_typed_array *array = &list->typed_arrays[index];
    Py_buffer *buffer = &list->buffers[index];
    if (PyTuple_Check(item)) {
        array->type = CLMLP_STRING;
        array->data = list->data_pointers[index] =
            borrow_strings(item, &list->element_counts[index]);
        return array->data;
    }
    if (PyObject_GetBuffer(item, buffer, is_writable ? PyBUF_RECORDS : PyBUF_RECORDS_RO) != 0)
        return false;
    if (!find_element_type(buffer, &array->type)) {
        PyErr_Format(PyExc_ValueError, "array %zu is not a row-major array of numbers", index);
        return false;
    }
    array->data = list->data_pointers[index] = buffer->buf;
    list->element_counts[index] = (size_t)(buffer->len / buffer->itemsize);
    return true;
}

bool acquire_arrays(array_list *list, PyObject *tuple, bool is_writable)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count < 0)
        return false;
    list->buffers = PyMem_Calloc((size_t)count, sizeof *list->buffers);
    list->typed_arrays = PyMem_Calloc((size_t)count, sizeof *list->typed_arrays);
    list->data_pointers = PyMem_Calloc((size_t)count, sizeof *list->data_pointers);
    list->element_counts = PyMem_Calloc((size_t)count, sizeof *list->element_counts);
    if (!list->buffers || !list->typed_arrays || !list->data_pointers || !list->element_counts) {
        PyErr_NoMemory();
        return false;
    }
    list->count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (item != Py_None && !acquire_array(list, (size_t)i, item, is_writable))
            return false;
    }
    return true;
}

bool check_array_size(const array_list *list, size_t index, size_t row_count, size_t width)
{
    /* The library rejects a NULL array that it needs. */
    if (index < list->count && (!list->data_pointers[index] ||
                                (width && list->element_counts[index] / width == row_count)))
        return true;
    PyErr_Format(PyExc_ValueError, "array %zu does not have %zu rows of %zu values", index,
                 row_count, width);
    return false;
}

bool check_port_sizes(const array_list *list, const clmlp_model *model, bool is_output,
                      size_t row_count)
{
    const clmlp_port *port;
    for (size_t i = 0; (port = (is_output ? clmlp_model_output : clmlp_model_input)(model, i)); i++)
        if (!check_array_size(list, i, row_count, port->width))
            return false;
    return true;
}

bool check_element_types(const array_list *list, clmlp_type type)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->data_pointers[i] && list->typed_arrays[i].type != type) {
            PyErr_Format(PyExc_TypeError, "array %zu is %s, expected %s", i,
                         clmlp_type_name(list->typed_arrays[i].type), clmlp_type_name(type));
            return false;
        }
    }
    return true;
}

void release_arrays(array_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        PyBuffer_Release(&list->buffers[i]);
        if (list->typed_arrays[i].type == CLMLP_STRING)
            PyMem_Free(list->data_pointers[i]);
    }
    PyMem_Free(list->buffers);
    PyMem_Free(list->typed_arrays);
    PyMem_Free(list->data_pointers);
    PyMem_Free(list->element_counts);
}
