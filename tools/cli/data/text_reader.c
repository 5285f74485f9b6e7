/* Reads rows from delimited text. Ambiguous input is rejected. */
#include "columns.h"
#include "table_layout.h"
#include "terminal.h"
#include "utf8.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct text_reader {
    record_parser parser;
    table_layout layout;
    string_table strings;
    uint64_t line_number;      /* of the row that is being read */
    uint64_t last_line_number; /* the last line of the previous record */
    uint64_t empty_row_count;  /* the unread rows of empty cells before the current record */
    bool has_unread_record;
    bool has_reported_empty_row;
} text_reader;

#define FAIL_AT_CELL(t, column, err, ...) FAIL_AT_LINE(err, (t)->line_number, column, __VA_ARGS__)

static const char *get_cell(const text_reader *t, size_t column)
{
    return t->empty_row_count ? "" : record_parser_get_cell(&t->parser, column);
}

static const char *get_decimal_mark_name(char mark)
{
    return mark == ',' ? "comma" : "point";
}

/* Interprets a cell such as 1,234 using the number format of the rest of the file. */
static clmlp_status resolve_ambiguous_separator(text_reader *t, size_t column, parsed_number *n,
                                                clmlp_error *err)
{
    table_layout *l = &t->layout;
    /* Semicolon-delimited files come from locales in which a point may be a thousands separator. */
    if (!l->decimal_mark && n->ambiguous_separator == '.' && l->delimiter != ';')
        l->decimal_mark = '.';
    if (l->decimal_mark == n->ambiguous_separator)
        return CLMLP_OK;
    n->value = n->value_if_thousands_separator;
    if (l->decimal_mark && (l->has_thousands_separator || l->delimiter == n->ambiguous_separator))
        return CLMLP_OK;
    return FAIL_AT_CELL(
        t, column, err,
        "'%.40s' is ambiguous: its %s could be the decimal mark or a thousands separator. "
        "Pass --decimal . or --decimal ,",
        get_cell(t, column), get_decimal_mark_name(n->ambiguous_separator));
}

static clmlp_status report_invalid_number(reader *r, const text_reader *t, size_t column,
                                          clmlp_error *err)
{
    const char *cell = get_cell(t, column);
    bool has_number = false;
    for (size_t i = 0; i < t->parser.cell_count; i++)
        has_number |= get_cell_kind(get_cell(t, i)) == CELL_NUMBER;
    r->found_non_numeric_value = true;
    char error_hint[80] = "";
    if (!r->batch_shape.sizes[0] && !r->column_names)
        snprintf(error_hint, sizeof error_hint, ". If this row has column names, pass --header");
    else if (!r->batch_shape.sizes[0] && !has_number && get_cell_kind(cell) == CELL_TEXT)
        snprintf(error_hint, sizeof error_hint,
                 ". If this row belongs to the header, pass --header-lines %zu",
                 (size_t)t->parser.line_source.line_number);
    return FAIL_AT_CELL(t, column, err, "'%.40s' is not a number%s", cell, error_hint);
}

static clmlp_status report_missing_value(const text_reader *t, size_t column, const char *expected,
                                         clmlp_error *err)
{
    const char *cell = get_cell(t, column);
    return FAIL_AT_CELL(
        t, column, err,
        "the cell is %s%.40s%s, but training needs a %s. Fill it in, or remove the row",
        *cell ? "'" : "empty", cell, *cell ? "'" : "", expected);
}

static clmlp_status read_numeric_cell(reader *r, text_reader *t, size_t column, double *value,
                                      clmlp_error *err)
{
    table_layout *l = &t->layout;
    const char *cell = get_cell(t, column);
    parsed_number n;
    cell_kind kind = parse_number(cell, &n);
    if (kind == CELL_EMPTY || kind == CELL_MISSING)
        n = (parsed_number){NAN};
    else if (kind != CELL_NUMBER)
        return report_invalid_number(r, t, column, err);
    if (r->request.requires_finite_values && !isfinite(n.value))
        return report_missing_value(t, column, "finite number", err);
    if (n.ambiguous_separator)
        CLMLP_TRY(resolve_ambiguous_separator(t, column, &n, err));
    if (!l->decimal_mark)
        l->decimal_mark = n.decimal_mark;
    if (n.decimal_mark && n.decimal_mark != l->decimal_mark)
        return FAIL_AT_CELL(t, column, err, "'%.40s' is inconsistent with this file's decimal %s",
                            cell, get_decimal_mark_name(l->decimal_mark));
    if (reader_value_overflows(r, n.value))
        return FAIL_AT_CELL(t, column, err, "%.40s is too large for float32", cell);
    *value = n.value;
    return CLMLP_OK;
}

static clmlp_status read_label(reader *r, text_reader *t, size_t column, double *value,
                               clmlp_error *err)
{
    if (r->request.requires_finite_values && is_missing_label(get_cell(t, column)))
        return report_missing_value(t, column, "label", err);
    return reader_intern_label(r, get_cell(t, column), value, err);
}

/* A model's strings are UTF-8. */
static clmlp_status read_string(const text_reader *t, size_t column, double *value,
                                clmlp_error *err)
{
    const char *cell = get_cell(t, column);
    char *converted = NULL;
    if (!is_valid_utf8(cell)) {
        if (!(converted = calloc(2 * strlen(cell) + 1, 1)))
            return CLMLP_NO_MEMORY(err, "a string");
        convert_latin1_to_utf8(cell, converted);
    }
    *value = (double)string_table_find_index(&t->strings, converted ? converted : cell);
    free(converted);
    if (*value == AMBIGUOUS_STRING_INDEX)
        return FAIL_AT_CELL(
            t, column, err,
            "several of the model's strings differ from '%.40s' only in surrounding "
            "spaces. Pass this input as a .npy file",
            cell);
    return CLMLP_OK;
}

static clmlp_status read_row(reader *r, text_reader *t, void *values, size_t row, clmlp_error *err)
{
    const record_parser *parser = &t->parser;
    size_t column_count = t->layout.column_count;
    size_t cell_count = parser->cell_count < column_count
                            ? parser->cell_count
                            : parser->cell_count_without_trailing_empty;
    if (!t->empty_row_count &&
        !matches_table_column_count(&t->layout, parser->cell_count,
                                    parser->cell_count_without_trailing_empty))
        return FAIL_AT_CELL(t, clmlp_min(cell_count, column_count), err,
                            "the row has %zu cell%s, expected %zu", cell_count,
                            get_plural_suffix(cell_count), column_count);
    for (size_t i = 0; i < t->layout.leading_empty_cell_count; i++)
        if (*get_cell(t, i))
            return FAIL_AT_CELL(t, i, err,
                                "'%.40s' is in a column that is empty in the preceding rows",
                                get_cell(t, i));
    size_t feature_count = r->request.port->width;
    for (size_t i = 0; i < r->column_count; i++) {
        size_t column = r->column_indices[i];
        double value = parse_number_fast_path(get_cell(t, column), t->layout.decimal_mark);
        if (i == feature_count)
            CLMLP_TRY(read_label(r, t, column, &value, err));
        else if (reader_get_column_port(r, i)->type == CLMLP_STRING)
            CLMLP_TRY(read_string(t, column, &value, err));
        else if (!(fabs(value) <= FLT_MAX)) /* not plain, or needs a range check */
            CLMLP_TRY(read_numeric_cell(r, t, column, &value, err));
        if (i < feature_count && reader_is_inexact_integer(r, i, value))
            return FAIL_AT_CELL(t, column, err, "%.40s %s", get_cell(t, column),
                                describe_inexact_integer(value));
        clmlp_element_set(r->type, values, row * r->column_count + i, value);
    }
    r->batch_shape.sizes[0]++;
    return CLMLP_OK;
}

static void add_empty_rows(text_reader *t, uint64_t first_line_number, uint64_t row_count)
{
    t->line_number = t->empty_row_count ? t->line_number : first_line_number;
    t->empty_row_count += row_count;
}

/* Advances to the next data record, and counts the rows of empty cells before it. Those after the
 * last one are not rows: spreadsheets write them for cells that are only formatted. */
static clmlp_status find_next_record(const reader *r, text_reader *t, clmlp_error *err)
{
    const table_layout *l = &t->layout;
    record_parser *parser = &t->parser;
    while (!t->has_unread_record) {
        CLMLP_TRY(record_parser_read_next(parser, err));
        if (parser->cell_count == 0)
            break;
        if (parser->line_number <= l->preamble_line_count) {
            t->last_line_number = clmlp_max(t->last_line_number, parser->line_source.line_number);
            continue;
        }
        /* In a single column, an empty cell is a blank line. */
        if (l->column_count == 1 && parser->line_number > t->last_line_number + 1)
            add_empty_rows(t, t->last_line_number + 1,
                           parser->line_number - t->last_line_number - 1);
        t->last_line_number = parser->line_source.line_number;
        bool matches_table_width = matches_table_column_count(
            l, parser->cell_count, parser->cell_count_without_trailing_empty);
        if (!parser->cell_count_without_trailing_empty &&
            (parser->cell_count > 1 || l->column_count > 1))
            add_empty_rows(t, parser->line_number, matches_table_width);
        else
            t->has_unread_record =
                *parser->text != '#' || !is_comment(l, parser->text, matches_table_width);
    }
    if (!t->has_unread_record && t->empty_row_count) {
        print_notice("%s: the empty rows from line %s to the end are ignored", r->name,
                     format_count(t->line_number).text);
        t->empty_row_count = 0;
    }
    return CLMLP_OK;
}

static clmlp_status read_text_rows(reader *r, void *values, size_t capacity, size_t *row_count,
                                   clmlp_error *err)
{
    text_reader *t = r->format_state;
    while (*row_count < capacity) {
        CLMLP_TRY(find_next_record(r, t, err));
        if (!t->has_unread_record)
            break;
        t->line_number = t->empty_row_count ? t->line_number : t->parser.line_number;
        CLMLP_TRY(read_row(r, t, values, (*row_count)++, err));
        if (t->empty_row_count && !t->has_reported_empty_row)
            print_notice("%s: empty rows are read as missing values; the first is line %s", r->name,
                         format_count(t->line_number).text);
        t->has_reported_empty_row |= t->empty_row_count > 0;
        t->has_unread_record = t->empty_row_count > 0;
        t->empty_row_count -= t->has_unread_record;
    }
    return CLMLP_OK;
}

static clmlp_status report_width_mismatch(const reader *r, const table_layout *l, clmlp_error *err)
{
    const clmlp_port *port = r->request.port;
    char names[512] = "";
    if (r->column_names)
        format_column_names(r->column_names, l->column_count, names, sizeof names);
    return FAIL_AT_LINE(
        err, l->first_data_line_number ? l->first_data_line_number : l->preamble_line_count,
        clmlp_min(l->column_count, port->width),
        "the rows have %zu column%s, but input '%s' expects %zu%s%s%s%s", l->column_count,
        get_plural_suffix(l->column_count), port->name, port->width,
        l->column_count > port->width ? ". Select columns with --columns" : "",
        l->delimiter == ',' && l->column_count == 2 * port->width
            ? ", or pass --decimal , if the commas are decimal marks"
            : "",
        r->column_names ? ". The names are " : "", names);
}

static clmlp_status select_default_columns(reader *r, table_layout *l, clmlp_error *err)
{
    const char *const *names = r->column_names;
    /* pandas and R write the index column without a name. */
    bool has_index_column = names && !*names[l->leading_empty_cell_count];
    size_t first_data_column = l->leading_empty_cell_count + has_index_column;
    CLMLP_TRY(select_expected_columns(r, first_data_column, l->column_count, err));
    if (r->column_indices) {
        l->leading_empty_cell_count = 0;
        return CLMLP_OK;
    }
    /* Without an expected width, also skip the other levels of a multi-level index, and an index
     * that pandas has reloaded and saved as "Unnamed: N". */
    while (reader_accepts_any_width(r) && names && first_data_column + 1 < l->column_count &&
           (!*names[first_data_column] ||
            strncmp(names[first_data_column], "Unnamed: ", strlen("Unnamed: ")) == 0))
        first_data_column++;
    if (!reader_try_set_column_count(r, l->column_count - first_data_column)) {
        first_data_column = l->leading_empty_cell_count = 0;
        if (has_index_column || !reader_try_set_column_count(r, l->column_count))
            return report_width_mismatch(r, l, err);
    }
    if (!(r->column_indices =
              clmlp_memory_pool_allocate(&r->pool, r->column_count, sizeof *r->column_indices)))
        return CLMLP_NO_MEMORY(err, "the columns");
    for (size_t i = 0; i < r->column_count; i++)
        r->column_indices[i] = first_data_column + i;
    return CLMLP_OK;
}

static void close_text_reader(reader *r)
{
    record_parser_close(&((text_reader *)r->format_state)->parser);
}

clmlp_status text_reader_open(reader *r, clmlp_error *err)
{
    text_reader *t = r->format_state = clmlp_memory_pool_allocate(&r->pool, 1, sizeof *t);
    if (!t)
        return CLMLP_NO_MEMORY(err, "a reader");
    r->read_rows = read_text_rows;
    r->close = close_text_reader;
    r->batch_shape.rank = 1;
    table_layout *l = &t->layout;
    CLMLP_TRY(line_source_open(r, &t->parser.line_source, err));
    CLMLP_TRY(choose_expected_header_column_name(r, err));
    CLMLP_TRY(string_table_create(r, &t->strings, err));
    CLMLP_TRY(detect_table_layout(r, &t->parser, &t->strings, l, err));
    record_parser_restart(&t->parser, l->delimiter, false);
    t->last_line_number = l->preamble_line_count;
    r->detected_format = (text_format){l->delimiter, l->decimal_mark};
    if (!r->request.column_list)
        return select_default_columns(r, l, err);
    l->leading_empty_cell_count = 0;
    return select_listed_columns(r, l->column_count, err);
}
