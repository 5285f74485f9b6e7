/* The header of NumPy's .npy format, versions 1 to 3. */
#ifndef CLI_DATA_NPY_HEADER_H
#define CLI_DATA_NPY_HEADER_H

#include "reader.h"

typedef struct npy_header {
    clmlp_type type;
    bool big_endian;
    bool fortran_order;
    array_shape shape;
    size_t string_length; /* characters per element, for CLMLP_STRING */
} npy_header;

#define NPY_MAX_STRING_LENGTH 256

/* A written header is padded to this length, so it can be overwritten once the shape is known. */
#define NPY_HEADER_BYTES 1024

clmlp_status npy_header_read(reader *r, npy_header *header, clmlp_error *err);
void npy_header_write(FILE *file, const npy_header *header);

/* Formats `shape` as a Python tuple, such as "(3,)". */
void format_shape(const array_shape *shape, char *text, size_t size);

#endif
