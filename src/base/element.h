/* The element types of arrays, all of which are read and written as doubles. */
#ifndef CLMLP_BASE_ELEMENT_H
#define CLMLP_BASE_ELEMENT_H

#include <clmlp/clmlp.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "arrays are read and written in host byte order, which must be little-endian"
#endif

size_t clmlp_get_type_size(clmlp_type type);
bool clmlp_type_is_float(clmlp_type type);
bool clmlp_type_is_signed_integer(clmlp_type type);

double clmlp_element_get(clmlp_type type, const void *data, size_t index);
/* Floating-point types round to nearest. Integer types truncate and saturate, and NaN gives their
 * minimum. A string is left unchanged. */
void clmlp_element_set(clmlp_type type, void *data, size_t index, double value);
/* Returns the element that clmlp_element_set would store. */
double clmlp_round_to_type(clmlp_type type, double value);

/* `precision` is float32 or float64. From 2^53 on, `value` may itself be a rounded integer. */
static inline bool clmlp_is_exact_integer_or_nan(clmlp_type precision, double value)
{
    return value != value ||
           (value > -0x1p53 && value < 0x1p53 && (double)(int64_t)value == value &&
            (precision == CLMLP_FLOAT64 || (float)value == value));
}

#endif
