/* Borrows the memory of Python's arrays through the buffer protocol. */
#ifndef CLMLP_PYTHON_ARRAYS_H
#define CLMLP_PYTHON_ARRAYS_H

#include "convert.h"

/* Returns false unless `buffer` is row-major and has aligned numbers in native byte order. */
bool find_element_type(const Py_buffer *buffer, clmlp_type *type);

/* The arrays of one call. Zero-initialise it, and call release_arrays even on failure. */
typedef struct array_list {
    size_t count;
    Py_buffer *buffers;
    clmlp_typed_array *typed_arrays;
    void **data_pointers;
    size_t *element_counts;
} array_list;

/* Borrows the items of `tuple`, which must outlive `list`. An item is an array, a tuple of strings
 * or None. */
bool acquire_arrays(array_list *list, PyObject *tuple, bool is_writable);

/* These raise an exception and return false unless the sizes match those of the arguments. */
bool check_array_size(const array_list *list, size_t index, size_t row_count, size_t width);
bool check_port_sizes(const array_list *list, const clmlp_model *model, bool is_output,
                      size_t row_count);

/* Raises an exception and returns false unless every array of `list` has `type`. */
bool check_element_types(const array_list *list, clmlp_type type);

void release_arrays(array_list *list);

#endif
