/* String building, trimming and sanitising. */
#ifndef CLMLP_BASE_TEXT_H
#define CLMLP_BASE_TEXT_H

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>

/* An allocation failure frees `data` and sets `is_out_of_memory` permanently, so callers check
 * once. */
typedef struct clmlp_string_builder {
    char *data; /* the owner frees it */
    size_t length;
    size_t capacity;
    bool is_out_of_memory;
} clmlp_string_builder;

CLMLP_PRINTF(2) void clmlp_string_append(clmlp_string_builder *builder, const char *format, ...);

/* Appends to a comma-separated list in a fixed buffer. A truncated list ends in "...". */
CLMLP_PRINTF(3) void clmlp_append_list_item(char *list, size_t capacity, const char *format, ...);

/* Removes trailing spaces in place, and returns a pointer past the leading ones. */
char *clmlp_trim_spaces(char *text);

/* Returns the length in bytes of the control character at the start of UTF-8 `text`, or 0. */
size_t clmlp_get_control_character_length(const char *text);

/* Replaces the control characters of UTF-8 text with question marks. */
void clmlp_replace_control_characters(char *text, bool keep_newlines);

/* A qsort comparator for an array of strings. */
int clmlp_compare_strings(const void *a, const void *b);
/* Returns the index of `text` among strings in that order, or -1. */
ptrdiff_t clmlp_find_sorted_string(const char *const *strings, size_t count, const char *text);

#endif
