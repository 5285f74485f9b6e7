#include "number.h"

#include "base/memory.h"
#include "byte_scan.h"
#include "decimal.h"

#include <ctype.h>
#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MAX_DIGIT_COUNT = 400,
    MAX_EXACT_DIGIT_COUNT = 19,
    MAX_EXPONENT = 9999,
    MAX_UNIT_LENGTH = 32
};

/* The digits of a number, and a summary of its separators (decimal mark and thousands separators).
 */
typedef struct digit_sequence {
    char text[MAX_DIGIT_COUNT + 16];
    int digit_count;
    uint64_t significand; /* exact for up to MAX_EXACT_DIGIT_COUNT digits */
    int separator_count;
    char first_separator, last_separator;
    int leading_digit_count, trailing_digit_count; /* before the first separator, after the last */
    bool has_irregular_digit_groups; /* the separators before the last differ, or are not 3 digits
                                        apart */
} digit_sequence;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool consume_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (**text != *prefix || strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

/* Consumes and returns a separator, or returns 0. Apostrophes and non-breaking spaces can only be
 * thousands separators, and are all returned as an apostrophe. */
static char consume_separator(const char **text)
{
    if (**text == '.' || **text == ',')
        return *(*text)++;
    if (**text && (consume_prefix(text, "'") || consume_prefix(text, "\u2019") ||
                   consume_prefix(text, "\u00a0") || consume_prefix(text, "\u202f")))
        return '\'';
    return 0;
}

static const char *scan_digits(const char *text, digit_sequence *d)
{
    d->digit_count = d->separator_count = d->leading_digit_count = 0;
    d->significand = 0;
    d->first_separator = d->last_separator = 0;
    d->has_irregular_digit_groups = false;
    for (;;) {
        for (d->trailing_digit_count = 0; is_digit(*text) && d->digit_count < MAX_DIGIT_COUNT;
             d->trailing_digit_count++) {
            d->significand = d->significand * 10 + (uint64_t)(*text - '0');
            d->text[d->digit_count++] = *text++;
        }
        char separator = consume_separator(&text);
        if (!separator)
            return text;
        if (d->separator_count++ == 0) {
            d->first_separator = separator;
            d->leading_digit_count = d->trailing_digit_count;
        } else {
            d->has_irregular_digit_groups |=
                d->trailing_digit_count != 3 || d->last_separator != d->first_separator;
        }
        d->last_separator = separator;
    }
}

/* Accepts Fortran's D as well as E. */
static inline const char *scan_exponent(const char *text, int *exponent)
{
    *exponent = 0;
    if (*text != 'e' && *text != 'E' && *text != 'd' && *text != 'D')
        return text;
    const char *cursor = text + 1 + (text[1] == '+' || text[1] == '-');
    if (!is_digit(*cursor))
        return text;
    for (; is_digit(*cursor); cursor++)
        *exponent = *exponent > MAX_EXPONENT ? *exponent : *exponent * 10 + (*cursor - '0');
    *exponent *= text[1] == '-' ? -1 : 1;
    return cursor;
}

static inline bool try_convert_without_strtod(uint64_t significand, int exponent, double *value)
{
    /* One multiplication or division of two exactly representable doubles is correctly rounded. */
    static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                           1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                           1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const int max_power = (int)CLMLP_ARRAY_LENGTH(powers_of_ten) - 1;
    if (significand > (uint64_t)1 << 53 || exponent < -max_power || exponent > max_power)
        return try_convert_decimal_to_double(significand, exponent, value);
    *value = exponent <= 0 ? (double)significand / powers_of_ten[-exponent]
                           : (double)significand * powers_of_ten[exponent];
    return true;
}

static double convert_to_double(digit_sequence *d, int exponent)
{
    double value;
    if (d->digit_count <= MAX_EXACT_DIGIT_COUNT &&
        try_convert_without_strtod(d->significand, exponent, &value))
        return value;
    char *end = d->text + d->digit_count;
    *end++ = 'e';
    *end++ = exponent < 0 ? '-' : '+';
    for (int divisor = 100000; divisor; divisor /= 10)
        *end++ = (char)('0' + abs(exponent) / divisor % 10);
    *end = '\0';
    return strtod(d->text, NULL);
}

static bool parse_magnitude(const char *text, parsed_number *out)
{
    digit_sequence d;
    int exponent;
    const char *digits_end = scan_digits(text, &d);
    const char *end = scan_exponent(digits_end, &exponent);
    /* "1," is the start of a list. */
    if (*end || d.digit_count == 0 || end[-1] == ',')
        return false;
    bool has_valid_first_group = d.leading_digit_count >= 1 && d.leading_digit_count <= 3 &&
                                 d.text[0] != '0' && end == digits_end;
    bool has_fraction = d.separator_count && d.last_separator != '\'' &&
                        (d.separator_count == 1 || d.last_separator != d.first_separator);
    out->has_thousands_separator = d.separator_count > has_fraction;
    if (out->has_thousands_separator &&
        (!has_valid_first_group || d.has_irregular_digit_groups ||
         (!has_fraction && (d.trailing_digit_count != 3 || d.last_separator != d.first_separator))))
        return false;
    if (d.separator_count == 1 && has_fraction && has_valid_first_group &&
        d.trailing_digit_count == 3) {
        out->ambiguous_separator = d.last_separator;
        out->value_if_thousands_separator = (double)d.significand;
    } else if (has_fraction) {
        out->decimal_mark = d.last_separator;
    } else if (d.separator_count && d.last_separator != '\'') {
        out->decimal_mark = d.last_separator == ',' ? '.' : ',';
    }
    out->value = convert_to_double(&d, exponent - (has_fraction ? d.trailing_digit_count : 0));
    return !isinf(out->value);
}

static bool is_in_string_list(const char *text, const char *const *list,
                              int (*compare)(const char *, const char *))
{
    while (*list && compare(text, *list) != 0)
        list++;
    return *list != NULL;
}

/* Spreadsheets translate their errors. Nearly all have the form of #DIV/0! or #NAME?. */
static bool is_spreadsheet_error(const char *cell)
{
    static const char *const not_available_markers[] = {"#N/A", "#NA",  "#N/A N/A", "#NV",
                                                        "#N/D", "#N/B", "#I/T",     NULL};
    return *cell == '#' && (is_in_string_list(cell, not_available_markers, strcasecmp) ||
                            (!strchr(cell, ' ') && strchr("!?", cell[strlen(cell) - 1])));
}

bool is_missing_label(const char *label)
{
    static const char *const markers[] = {"",    "nan",  "-nan", "NaN", "NA",
                                          "N/A", "<NA>", "NULL", NULL};
    return is_in_string_list(label, markers, strcmp) || is_spreadsheet_error(label);
}

static bool is_missing_number(const char *cell)
{
    static const char *const markers[] = {
        "na", "n/a", "n.a.", "<na>",   "nat",     "null",    "none",     "missing",   "?", ".",
        "-",  "--",  "\\N",  "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "-nan(ind)", NULL};
    /* Na is sodium, a common column name. */
    return (is_in_string_list(cell, markers, strcasecmp) && strcmp(cell, "Na") != 0) ||
           is_spreadsheet_error(cell);
}

static cell_kind classify_cell(const char *cell, const char *unsigned_part, parsed_number *out)
{
    static const struct {
        const char *name;
        double value;
    } keywords[] = {
        {"nan", NAN}, {"inf", INFINITY}, {"infinity", INFINITY}, {"true", 1}, {"false", 0}};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(keywords); i++) {
        if (strcasecmp(unsigned_part, keywords[i].name) == 0) {
            *out = (parsed_number){keywords[i].value};
            return CELL_NUMBER;
        }
    }
    if (is_missing_number(cell))
        return CELL_MISSING;
    /* Four consecutive letters indicate text, such as a title that starts with a year. */
    for (size_t i = 0, letter_count = 0; cell[i]; i++)
        if ((letter_count = isalpha((unsigned char)cell[i]) ? letter_count + 1 : 0) == 4)
            return CELL_TEXT;
    /* A digit after any brackets, comparisons or currency signs indicates a malformed number, as
     * does a censored value such as <LOD (below the limit of detection). */
    const char *digits =
        unsigned_part + strspn(unsigned_part, "([.$#<>=~-+ \u2264\u2265\u20ac\u00a3");
    return is_digit(*digits) || (*cell == '<' && !strchr(cell, '>')) ? CELL_INVALID_NUMBER
                                                                     : CELL_TEXT;
}

cell_kind parse_number(const char *cell, parsed_number *out)
{
    *out = (parsed_number){0};
    if (!*cell)
        return CELL_EMPTY;
    const char *unsigned_part = cell;
    bool is_negative = !is_digit(*unsigned_part) && (consume_prefix(&unsigned_part, "-") ||
                                                     consume_prefix(&unsigned_part, "\u2212"));
    unsigned_part += !is_negative && *unsigned_part == '+';
    cell_kind kind =
        parse_magnitude(unsigned_part, out) ? CELL_NUMBER : classify_cell(cell, unsigned_part, out);
    if (is_negative) {
        out->value = -out->value;
        out->value_if_thousands_separator = -out->value_if_thousands_separator;
    }
    return kind;
}

/* Appends the digits of padded `text` to *significand, modulo 2^64, and returns their end. `text`
 * starts with a digit. */
static const char *append_digits(const char *text, uint64_t *significand)
{
    static const uint32_t scales[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    do {
        uint64_t packed_digits = load_word(text) ^ broadcast_byte('0');
        size_t digit_count = find_first_nonzero_byte(
            ((packed_digits + broadcast_byte(0x80 - 10)) | packed_digits) & broadcast_byte(0x80));
        /* Discards the bytes after the digits, then merges 8 lanes into 4, 2 and 1. */
        packed_digits <<= 8 * (WORD_BYTES - digit_count);
        packed_digits = packed_digits * (1 + (10 << 8)) >> 8 & 0x00ff00ff00ff00ff;
        packed_digits = packed_digits * (1 + (100 << 16)) >> 16 & 0x0000ffff0000ffff;
        packed_digits = packed_digits * (1 + ((uint64_t)10000 << 32)) >> 32;
        *significand = *significand * scales[digit_count] + packed_digits;
        text += digit_count;
    } while (is_digit(*text));
    return text;
}

double parse_number_fast_path(const char *cell, char decimal_mark)
{
    static const double signs[] = {1, -1}; /* a branch on the sign would be unpredictable */
    bool is_negative = *cell == '-';
    const char *start = cell + (is_negative | (*cell == '+'));
    const char *end = start;
    uint64_t significand = 0;
    for (; is_digit(*end); end++)
        significand = significand * 10 + (uint64_t)(*end - '0');
    const char *fraction = end;
    size_t digit_count = (size_t)(end - start);
    if (decimal_mark && *end == decimal_mark && is_digit(end[1]))
        end = append_digits(++fraction, &significand);
    digit_count += (size_t)(end - fraction);
    /* Leading zeros, as in 0.00123, do not overflow the significand. */
    if (!digit_count || (digit_count > MAX_EXACT_DIGIT_COUNT &&
                         (digit_count > MAX_DIGIT_COUNT ||
                          end - start - (ptrdiff_t)strspn(start, "0.,") > MAX_EXACT_DIGIT_COUNT)))
        return NAN;
    int exponent = 0;
    double value;
    if ((*end && *scan_exponent(end, &exponent)) ||
        !try_convert_without_strtod(significand, exponent - (int)(end - fraction), &value))
        return NAN;
    return value * signs[is_negative];
}

cell_kind get_cell_kind(const char *cell)
{
    return parse_number(cell, &(parsed_number){0});
}

cell_kind add_cell_to_summary(const char *cell, number_summary *s)
{
    parsed_number n;
    cell_kind kind = parse_number(cell, &n);
    if (kind != CELL_NUMBER)
        return kind;
    bool is_integer = !cell[strspn(cell, "-0123456789")];
    s->integer_count += is_integer;
    s->equal_to_own_index_count += is_integer && n.value == (double)s->count;
    s->new_min_count += !s->count || n.value < s->min;
    s->new_max_count += !s->count || n.value > s->max;
    s->equal_difference_count +=
        s->count > 1 && fabs(n.value - s->previous_value - s->previous_difference) <
                            1e-6 * fabs(s->previous_difference);
    s->previous_difference = n.value - s->previous_value;
    s->previous_value = n.value;
    s->min = s->count ? fmin(s->min, n.value) : n.value;
    s->max = s->count++ ? fmax(s->max, n.value) : n.value;
    if (!s->decimal_mark)
        s->decimal_mark = n.decimal_mark;
    s->has_thousands_separator |= n.has_thousands_separator;
    return kind;
}

#define UNIT_PATTERN                                                                               \
    "((n|u|\u00b5|\u03bc|m|c|d|h|k|M|G)?(m|g|s|l|L|Pa|bar|Hz|V|A|W|Wh|J|N|Nm|K|mol|Ohm|rad)|"      \
    "(\u00b0|\xb0|deg)[CF]?|%|min|h|d|yr|years?|days?|rpm|ppm|dB|psi|mmHg|ft|in|lb|mph|EUR|USD)"   \
    "(\\^?-?[1-4]|\u00b2|\u00b3)?"

bool are_unit_symbols(const char *const *cells, size_t cell_count)
{
    regex_t pattern;
    /* Rows of numbers are the usual case, and compiling the pattern takes a millisecond. */
    if (get_cell_kind(cells[cell_count - 1]) == CELL_NUMBER ||
        regcomp(&pattern, "^[[(]?(-|" UNIT_PATTERN "([/* ]" UNIT_PATTERN ")*)?[])]?$",
                REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    size_t i = 0;
    while (i < cell_count && strlen(cells[i]) <= MAX_UNIT_LENGTH && strcmp(cells[i], "N/A") != 0 &&
           regexec(&pattern, cells[i], 0, NULL, 0) == 0)
        i++;
    regfree(&pattern);
    return i == cell_count;
}
