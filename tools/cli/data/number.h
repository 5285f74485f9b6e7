/* Parses numbers with locale-dependent decimal marks and thousands separators. */
#ifndef CLI_DATA_NUMBER_H
#define CLI_DATA_NUMBER_H

#include <stdbool.h>
#include <stddef.h>

typedef enum cell_kind {
    CELL_EMPTY,
    CELL_NUMBER,
    CELL_MISSING,        /* a marker such as NA, or a spreadsheet's error */
    CELL_INVALID_NUMBER, /* a malformed or censored number, such as 1.2.3 or >900 */
    CELL_TEXT
} cell_kind;

typedef struct parsed_number {
    double value;
    char decimal_mark; /* 0 unless the cell determines it */
    bool has_thousands_separator;
    char ambiguous_separator; /* the mark in a cell such as 1,234, which has two interpretations; or
                                 0 */
    double value_if_thousands_separator; /* the value if ambiguous_separator is a thousands
                                            separator */
} parsed_number;

cell_kind parse_number(const char *cell, parsed_number *out);

/* A fast path for the usual cell, such as -12 or 1.5e3, in a file whose `decimal_mark` is known (or
 * 0). Returns NaN if the cell needs parse_number(). `cell` must be empty or padded (see
 * byte_scan.h). */
double parse_number_fast_path(const char *cell, char decimal_mark);

cell_kind get_cell_kind(const char *cell);

/* Returns true if `label` marks a missing label. Some markers of a missing number, such as "None",
 * are ordinary labels. */
bool is_missing_label(const char *label);

/* Returns true if every cell is a unit symbol such as kg or [m/s], a dash, or empty. */
bool are_unit_symbols(const char *const *cells, size_t cell_count);

/* Statistics of a sequence of numbers. It starts zeroed. */
typedef struct number_summary {
    size_t count, integer_count;
    size_t equal_to_own_index_count; /* the numbers that equal their index, as in 0,1,2 */
    size_t new_min_count, new_max_count;
    double min, max;
    double previous_value,
        previous_difference; /* the last number, and its difference from the one before */
    size_t equal_difference_count;
    char decimal_mark;
    bool has_thousands_separator;
} number_summary;

/* Adds `cell` to `summary` if it is a number. */
cell_kind add_cell_to_summary(const char *cell, number_summary *summary);

/* Returns true if the numbers strictly increase or strictly decrease. */
static inline bool is_strictly_monotonic(const number_summary *s)
{
    return s->count && (s->new_min_count == s->count || s->new_max_count == s->count);
}

static inline bool is_evenly_spaced(const number_summary *s)
{
    return s->count > 2 && s->equal_difference_count == s->count - 2;
}

#endif
