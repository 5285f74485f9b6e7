/* Converts between doubles and decimal numbers, with the results of strtod and printf but several
 * times faster. */
#ifndef CLI_DATA_DECIMAL_H
#define CLI_DATA_DECIMAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_FORMATTED_DOUBLE_BYTES = 40 };

/* Sets *value to significand * 10^exponent, correctly rounded. Returns false if that needs strtod:
 * near a rounding tie, or outside the range of normal doubles. */
bool try_convert_decimal_to_double(uint64_t significand, int exponent, double *value);

/* Formats like "%.*g" with a `precision` of 9 or 17, but NaN has no sign. Returns the length. The
 * text is not NUL-terminated, and all MAX_FORMATTED_DOUBLE_BYTES bytes of `text` may be
 * overwritten. */
size_t format_double(double value, int precision, char *text);

#endif
