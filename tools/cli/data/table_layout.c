#include "table_layout.h"

#include "columns.h"
#include "terminal.h"

#include <math.h>
#include <string.h>

enum { MAX_SAMPLE_RECORD_COUNT = 256 };

typedef struct record {
    uint64_t line_number;
    const char **cells;
    size_t cell_count, cell_count_without_trailing_empty, leading_empty_cell_count;
    size_t cell_counts_by_kind[CELL_TEXT + 1];
    size_t value_count; /* numbers and missing values */
    number_summary number_statistics;
    bool matches_table_column_count;
} record;

/* The first records as one delimiter splits them, without comments and empty rows. */
typedef struct record_sample {
    reader *reader;
    table_layout *layout;
    const string_table *model_strings;
    record records[MAX_SAMPLE_RECORD_COUNT], *end;
    record representative_row; /* the last record of the table's width that has the most numbers */
    record comment_header;     /* NumPy writes its header as a comment; zeroed if there is none */
    clmlp_memory_pool pool;
} record_sample;

static clmlp_status append_record(const record_parser *parser, record_sample *s, clmlp_error *err)
{
    const char **cells = clmlp_memory_pool_allocate(&s->pool, parser->cell_count, sizeof *cells);
    char *text = clmlp_memory_pool_allocate(&s->pool, parser->text_length, 1);
    if (!cells || !text)
        return CLMLP_NO_MEMORY(err, "the first rows");
    memcpy(text, parser->text, parser->text_length);
    record *row = s->end++;
    *row = (record){parser->line_number, cells, parser->cell_count,
                    parser->cell_count_without_trailing_empty};
    for (size_t i = 0; i < row->cell_count; i++) {
        cells[i] = text + parser->cell_offsets[i];
        row->cell_counts_by_kind[add_cell_to_summary(cells[i], &row->number_statistics)]++;
        row->leading_empty_cell_count += row->leading_empty_cell_count == i && !*cells[i];
    }
    row->value_count =
        row->cell_counts_by_kind[CELL_NUMBER] + row->cell_counts_by_kind[CELL_MISSING];
    return CLMLP_OK;
}

/* The table has the cell count of the records that hold the most values, without the trailing
 * columns that are always empty. */
static void count_columns(record_sample *s)
{
    size_t max_value_count = 0;
    for (const record *row = s->records; row < s->end; row++) {
        size_t value_count = 0;
        size_t column_count = 0;
        for (const record *other = s->records; other < s->end; other++) {
            if (other->cell_count == row->cell_count && strcmp(other->cells[0], "#") != 0) {
                value_count += other->value_count;
                column_count = clmlp_max(column_count, other->cell_count_without_trailing_empty);
            }
        }
        if (value_count > max_value_count ||
            (value_count == max_value_count &&
             row->number_statistics.count >= s->representative_row.number_statistics.count)) {
            max_value_count = value_count;
            s->representative_row = *row;
            s->layout->column_count = column_count;
        }
    }
}

static bool may_have_text_rows(const record_sample *s)
{
    return reader_accepts_label_only_file(s->reader) || reader_has_string_columns(s->reader);
}

/* A data row may start with # too, as in #N/A, #ff0000 or "# 5". */
bool is_comment(const table_layout *l, const char *first_cell, bool matches_table_width)
{
    if (*first_cell != '#')
        return false;
    bool has_space_after_hash = !first_cell[1] || first_cell[1] == ' ';
    bool is_text = get_cell_kind(first_cell) == CELL_TEXT;
    return matches_table_width
               ? has_space_after_hash && is_text && (l->delimiter == ' ' || l->column_count == 1)
               : has_space_after_hash || is_text;
}

/* Above the first record, a line of text that starts with # is a comment whatever its width. */
static void remove_comments(record_sample *s)
{
    table_layout *l = s->layout;
    record *end = s->records;
    for (record *row = s->records; row < s->end; row++) {
        row->matches_table_column_count =
            matches_table_column_count(l, row->cell_count, row->cell_count_without_trailing_empty);
        bool is_text = row->cell_counts_by_kind[CELL_TEXT] == row->cell_count;
        size_t comment_marker_cell_count = l->delimiter == ' ' && strcmp(row->cells[0], "#") == 0;
        if (!is_comment(l, row->cells[0], row->matches_table_column_count) &&
            !(*row->cells[0] == '#' && is_text && end == s->records && !may_have_text_rows(s))) {
            *end++ = *row;
        } else if (end == s->records) {
            l->preamble_line_count = row + 1 < s->end ? row[1].line_number - 1 : row->line_number;
            if (is_text && row->cell_count - comment_marker_cell_count == l->column_count &&
                l->column_count) {
                s->comment_header =
                    (record){row->line_number, row->cells + comment_marker_cell_count};
                s->comment_header.cells[0] += strspn(s->comment_header.cells[0], "# ");
            }
        }
    }
    s->end = end;
}

static clmlp_status read_record_sample(record_parser *parser, char delimiter, record_sample *s,
                                       clmlp_error *err)
{
    clmlp_memory_pool_free(&s->pool);
    *s = (record_sample){s->reader, s->layout, s->model_strings, .end = s->records};
    *s->layout = (table_layout){delimiter};
    record_parser_restart(parser, delimiter, true);
    do {
        CLMLP_TRY(record_parser_read_next(parser, err));
        if (parser->cell_count_without_trailing_empty && parser->cell_count)
            CLMLP_TRY(append_record(parser, s, err));
    } while (parser->cell_count && s->end < s->records + MAX_SAMPLE_RECORD_COUNT);
    count_columns(s);
    remove_comments(s);
    return CLMLP_OK;
}

/* Ranks a delimiter by whether it gives values, then by the number of lines that it splits alike,
 * and then by whether it leaves no other delimiter in a text cell. */
static size_t score_delimiter(const record_sample *s, char delimiter)
{
    const record *representative_row = &s->representative_row;
    bool is_fully_split = true;
    for (size_t i = 0; i < representative_row->cell_count; i++)
        is_fully_split &= !strpbrk(representative_row->cells[i], "\t;|,") ||
                          get_cell_kind(representative_row->cells[i]) == CELL_NUMBER;
    /* Spaces and bars occur in labels, such as "Windows 10". */
    if (representative_row->cell_count < 2 ||
        (delimiter == ' ' && !representative_row->value_count) ||
        (may_have_text_rows(s) && get_cell_kind(representative_row->cells[0]) != CELL_NUMBER &&
         (delimiter == ' ' || (delimiter == '|' && !s->reader->request.column_list))))
        return 0;
    bool yields_numeric_cells =
        representative_row->value_count && (delimiter != ' ' || is_fully_split);
    size_t line_count = 0;
    for (const record *row = s->records; row < s->end; row++)
        line_count += row->matches_table_column_count;
    return 1 + 2 * (line_count + (yields_numeric_cells ? MAX_SAMPLE_RECORD_COUNT : 0)) +
           is_fully_split;
}

static clmlp_status detect_delimiter(record_parser *parser, record_sample *s, clmlp_error *err)
{
    const reader_request *request = &s->reader->request;
    const char *best_delimiter = request->text_format.decimal_mark == ',' ? ";" : ",";
    const char *tied_delimiter = NULL;
    size_t best_score = 0;
    for (const char *c = "\t;|, "; *c; c++) {
        if (*c == request->text_format.decimal_mark ||
            !line_source_contains(&parser->line_source, *c))
            continue;
        CLMLP_TRY(read_record_sample(parser, *c, s, err));
        size_t score = score_delimiter(s, *c);
        /* Whitespace includes tabs, so that tie is no ambiguity. */
        if (score && score >= best_score)
            tied_delimiter =
                score == best_score && !(*c == ' ' && *best_delimiter == '\t') ? c : NULL;
        best_delimiter = score > best_score ? c : best_delimiter;
        best_score = clmlp_max(best_score, score);
    }
    if (tied_delimiter)
        return FORMAT_ERROR(
            err, "'%c' and '%c' both split the lines into equal numbers of cells. Pass --delimiter",
            *best_delimiter, *tied_delimiter);
    return s->layout->delimiter == *best_delimiter
               ? CLMLP_OK
               : read_record_sample(parser, *best_delimiter, s, err);
}

static bool has_text_above_number(const record_sample *s, const record *row)
{
    for (size_t i = 0; i < clmlp_min(row->cell_count, s->representative_row.cell_count); i++)
        if (get_cell_kind(row->cells[i]) == CELL_TEXT &&
            get_cell_kind(s->representative_row.cells[i]) == CELL_NUMBER)
            return true;
    return false;
}

static bool is_header(const record_sample *s, const record *row)
{
    size_t column_count = s->layout->column_count;
    /* pandas leaves its index column unnamed, as in ",0,1,2". */
    bool has_index = row->leading_empty_cell_count > s->representative_row.leading_empty_cell_count;
    if (row->value_count)
        return has_index && row->number_statistics.equal_to_own_index_count + 1 == column_count;
    if (may_have_text_rows(s))
        return has_index || (column_count > 1 && has_text_above_number(s, row));
    return row->cell_counts_by_kind[CELL_TEXT] == column_count || has_text_above_number(s, row);
}

static bool has_only_model_strings(const record_sample *s, const record *row)
{
    for (size_t i = 0; i < row->cell_count; i++)
        if (get_cell_kind(row->cells[i]) == CELL_TEXT &&
            string_table_find_index(s->model_strings, row->cells[i]) == -1)
            return false;
    return true;
}

/* Returns the record above the data that has a known column name, or else the first record that
 * fills every column if it is a header, or else NULL. */
static const record *find_header(const record_sample *s)
{
    const record *first_full_row = NULL;
    for (const record *row = s->records; row < s->end; row++) {
        size_t nonempty_cell_count = row->cell_count - row->cell_counts_by_kind[CELL_EMPTY];
        bool fills_every_column =
            row->matches_table_column_count &&
            row->leading_empty_cell_count + nonempty_cell_count == s->layout->column_count;
        /* Among strings, a column's name may also be a value. */
        bool may_be_data = reader_has_string_columns(s->reader) &&
                           (first_full_row || has_only_model_strings(s, row));
        if (row->matches_table_column_count && !may_be_data &&
            contains_expected_header_column_name(s->reader, row->cells, row->cell_count))
            return row;
        first_full_row = !first_full_row && fills_every_column ? row : first_full_row;
        /* A title may hold a setting, as in "Samples,2". */
        if (row->value_count > row->cell_counts_by_kind[CELL_TEXT])
            break;
    }
    return first_full_row && is_header(s, first_full_row) ? first_full_row : NULL;
}

/* Without a header below it, a title must be text that cannot be a row with missing values. */
static bool is_title(const record_sample *s, const record *row)
{
    return !row->value_count && row->cell_counts_by_kind[CELL_TEXT] &&
           (!row->matches_table_column_count ||
            (row->cell_count_without_trailing_empty == 1 && s->layout->column_count > 1 &&
             has_text_above_number(s, row)));
}

/* Column numbers, years and wavelengths are sorted, and are unlike the numbers below them. */
static bool resembles_numeric_header(const record_sample *s, const record *row)
{
    const number_summary *header = &row->number_statistics;
    number_summary data = {0};
    bool is_data_evenly_spaced = false;
    bool is_index_repeated = false;
    for (const record *later_row = row + 1; later_row < s->end; later_row++) {
        is_data_evenly_spaced |= is_evenly_spaced(&later_row->number_statistics);
        is_index_repeated |= later_row->number_statistics.equal_to_own_index_count == header->count;
        for (size_t i = 0; i < later_row->cell_count; i++)
            add_cell_to_summary(later_row->cells[i], &data);
    }
    if (!is_strictly_monotonic(header) || !data.count)
        return false;
    bool is_index = header->equal_to_own_index_count == header->count;
    /* 0,1 may also start a truth table, which has each row once. */
    bool is_column_index =
        is_index && row[1].number_statistics.min != (double)header->count &&
        (header->count > 2 || (header->count == 2 && (data.max > 1 || is_index_repeated)));
    bool has_integers_above_fractions = header->integer_count == header->count &&
                                        2 * data.integer_count < data.count &&
                                        (header->count > 2 || is_index);
    bool is_out_of_range =
        header->count > 1 && data.count > 2 && data.max > data.min &&
        fmax(header->min - data.max, data.min - header->max) > 3 * (data.max - data.min);
    return is_column_index || has_integers_above_fractions || is_out_of_range ||
           (is_evenly_spaced(header) && !is_data_evenly_spaced && s->end - row > 3) ||
           (header->count >= 8 && !is_strictly_monotonic(&row[1].number_statistics));
}

/* `row` is the first row of a file in which no header was found. */
static clmlp_status check_first_row_is_data(const record_sample *s, const record *row,
                                            clmlp_error *err)
{
    const reader *r = s->reader;
    size_t column_count = s->layout->column_count;
    if (reader_has_string_columns(r) && !row->value_count && !has_only_model_strings(s, row))
        return FAIL_AT_LINE(
            err, row->line_number, 0,
            "this row could be column names or data, because %s. Pass --header or --no-header",
            "it has a string that the model does not know");
    bool has_text = r->request.column_list && has_text_above_number(s, row);
    if (!(reader_accepts_label_only_file(r) && column_count == 1) &&
        (has_text || resembles_numeric_header(s, row)))
        return FAIL_AT_LINE(
            err, row->line_number, 0,
            "this row could be column names or data, because %s. Pass --header or --no-header",
            has_text ? "it has text above numbers"
                     : "its numbers are sorted and unlike those below");
    const record *title = row > s->records && !r->request.column_list ? row - 1 : NULL;
    if (title && (contains_expected_header_column_name(r, title->cells, title->cell_count) ||
                  (reader_accepts_any_width(r) && !title->matches_table_column_count &&
                   2 * title->cell_count + 1 >= column_count && title->cell_count < column_count)))
        return FAIL_AT_LINE(
            err, title->line_number, 0,
            "the header has %zu name%s, but the rows have %zu cells. Pass --decimal "
            ", if the commas are decimal marks, --columns 2- if the first column "
            "holds row names, or --no-header if this is a title",
            title->cell_count, get_plural_suffix(title->cell_count), column_count);
    return CLMLP_OK;
}

/* Sets *header if there is one, and layout->preamble_line_count. */
static clmlp_status find_header_and_data_start(const record_sample *s, const record **header,
                                               clmlp_error *err)
{
    header_mode mode = s->reader->request.text_format.header;
    const record *row = mode == HEADER_ABSENT ? NULL : find_header(s);
    if (!row) {
        for (row = s->records; row < s->end && is_title(s, row); row++)
            s->layout->preamble_line_count =
                row + 1 < s->end ? row[1].line_number - 1 : row->line_number;
        if (row == s->end || !row->matches_table_column_count || mode == HEADER_ABSENT)
            return CLMLP_OK;
        if (mode == HEADER_UNKNOWN && !is_header(s, row))
            return check_first_row_is_data(s, row, err);
    }
    uint64_t header_line_count = s->reader->request.text_format.header_line_count;
    if (header_line_count && row->line_number > header_line_count)
        return CLMLP_OK;
    *header = row;
    /* Text other than units is data, which gives an error instead of disappearing. */
    bool has_units = row + 1 < s->end && are_unit_symbols(row[1].cells, row[1].cell_count);
    bool has_unit_text = has_units && has_text_above_number(s, row + 1);
    s->layout->preamble_line_count = row[has_unit_text].line_number;
    if (has_units && !has_unit_text && !header_line_count &&
        row[1].value_count >= s->representative_row.number_statistics.count)
        return FAIL_AT_LINE(err, row[1].line_number, 0,
                            "the dashes could be units or missing values. Pass --header-lines %zu "
                            "for units, and otherwise --header-lines %zu",
                            (size_t)row[1].line_number, (size_t)row->line_number);
    return CLMLP_OK;
}

static clmlp_status infer_layout(record_parser *parser, record_sample *s, clmlp_error *err)
{
    reader *r = s->reader;
    table_layout *l = s->layout;
    const text_format *format = &r->request.text_format;
    CLMLP_TRY(format->delimiter ? read_record_sample(parser, format->delimiter, s, err)
                                : detect_delimiter(parser, s, err));
    if (!l->column_count)
        return FORMAT_ERROR(err, "the file is empty");
    const record *header =
        s->comment_header.cells && format->header != HEADER_ABSENT ? &s->comment_header : NULL;
    CLMLP_TRY(find_header_and_data_start(s, &header, err));
    if (format->header_line_count)
        l->preamble_line_count = format->header_line_count;
    /* Trailing empty columns hold missing values if the model needs them. */
    if (!header && s->representative_row.cell_count == r->request.port->width)
        l->column_count = s->representative_row.cell_count;
    l->decimal_mark = format->decimal_mark;
    l->has_thousands_separator = format->decimal_mark != 0;
    l->leading_empty_cell_count =
        (header ? header : &s->representative_row)->leading_empty_cell_count;
    for (const record *row = s->records; row < s->end; row++) {
        if (row->line_number <= l->preamble_line_count)
            continue;
        l->first_data_line_number =
            l->first_data_line_number ? l->first_data_line_number : row->line_number;
        l->leading_empty_cell_count =
            clmlp_min(l->leading_empty_cell_count, row->leading_empty_cell_count);
        if (!l->decimal_mark)
            l->decimal_mark = row->number_statistics.decimal_mark;
        l->has_thousands_separator |= row->number_statistics.has_thousands_separator;
    }
    return header ? copy_column_names(r, header->cells, l->column_count, err) : CLMLP_OK;
}

clmlp_status detect_table_layout(reader *r, record_parser *parser,
                                 const string_table *model_strings, table_layout *out,
                                 clmlp_error *err)
{
    *out = (table_layout){0};
    record_sample sample = {r, out, model_strings};
    clmlp_status status = infer_layout(parser, &sample, err);
    clmlp_memory_pool_free(&sample.pool);
    return status;
}
