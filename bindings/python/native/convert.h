/* Conversions between Python objects and the values of the C API. */
#ifndef CLMLP_PYTHON_CONVERT_H
#define CLMLP_PYTHON_CONVERT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <clmlp/train.h>

/* Evaluates `statement` while other Python threads run. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *thread_state = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_state);                                                        \
    } while (0)

/* Sets the exception for `err`, and returns NULL. */
PyObject *raise_error(const clmlp_error *err);

/* Returns None, or raises the exception for `err` if `status` is a failure. */
PyObject *get_none_or_raise(clmlp_status status, const clmlp_error *err);

/* ---- Handles: capsules that own a C object ----
 *
 * Each takes ownership of its object, even on failure, and keeps `device_handle` alive. */

PyObject *wrap_device(clmlp_device *device);
PyObject *wrap_model(clmlp_model *model);
PyObject *wrap_net(clmlp_net *net, PyObject *device_handle);
PyObject *wrap_trainer(clmlp_trainer *trainer, PyObject *device_handle);

/* These are "O&" converters. */
int unwrap_device(PyObject *handle, clmlp_device **out);
int unwrap_model(PyObject *handle, clmlp_model **out);
int unwrap_net(PyObject *handle, clmlp_net **out);
int unwrap_trainer(PyObject *handle, clmlp_trainer **out);
int convert_address(PyObject *integer, void **out);

/* ---- Strings ---- */

/* Returns a str in which invalid UTF-8 is replaced. */
PyObject *decode_string(const char *text);

/* Returns a tuple of str, or None if `strings` is NULL. */
PyObject *decode_strings(const char *const *strings, size_t count);

/* Returns an array for PyMem_Free that points into `tuple`. An item that is None gives NULL. */
const char **borrow_strings(PyObject *tuple, size_t *count);

/* Sets item `index` of `*tuple` to the new reference `item`, or clears `*tuple` if that is NULL. */
void set_tuple_item(PyObject **tuple, size_t index, PyObject *item);

/* ---- Enumerations ---- */

/* The argument of the "O&" converter convert_enumeration, which sets `value`. */
typedef struct enumeration_argument {
    const char *parameter_name;
    const char *names[16]; /* indexed by value */
    int value;
} enumeration_argument;

int convert_enumeration(PyObject *name, enumeration_argument *out);

enumeration_argument make_precision_enumeration(void);
enumeration_argument make_route_enumeration(void);

#endif
