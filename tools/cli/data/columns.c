#include "columns.h"

#include "base/text.h"
#include "terminal.h"
#include "utf8.h"

#include <stdlib.h>
#include <string.h>

#define FAIL_IN_COLUMNS_OPTION(err, ...)                                                           \
    CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "--columns: " __VA_ARGS__)

typedef struct named_column {
    const char *name;
    size_t index;
} named_column;

/* Columns, sorted by name without regard to case. */
typedef struct column_name_index {
    named_column *columns;
    size_t count;
} column_name_index;

void format_column_names(const char *const *names, size_t name_count, char *list, size_t list_size)
{
    *list = '\0';
    for (size_t i = 0; i < name_count && strlen(list) + 1 < list_size; i++)
        clmlp_append_list_item(list, list_size, "'%s'", names[i]);
}

/* A name must be the same in every encoding, and a model stores names as lines of UTF-8. Returns
 * NULL when out of memory. */
static char *normalise_name(reader *r, const char *name)
{
    char *result = clmlp_memory_pool_allocate(&r->pool, 2 * strlen(name) + 1, 1);
    if (result && is_valid_utf8(name))
        memcpy(result, name, strlen(name) + 1);
    else if (result)
        convert_latin1_to_utf8(name, result);
    size_t length = 0;
    for (const char *c = result; c && *c; c++)
        if (*c != '\r' || c[1] != '\n')
            result[length++] = (char)(*c == '\r' || *c == '\n' ? ' ' : *c);
    if (result)
        result[length] = '\0';
    return result;
}

clmlp_status copy_column_names(reader *r, const char *const *cells, size_t column_count,
                               clmlp_error *err)
{
    const char **names = clmlp_memory_pool_allocate(&r->pool, column_count, sizeof *names);
    for (size_t i = 0; i < column_count; i++)
        if (!names || !(names[i] = normalise_name(r, cells[i])))
            return CLMLP_NO_MEMORY(err, "the header");
    r->column_names = names;
    return CLMLP_OK;
}

/* A label column may have another name, because its labels are checked against the model's. */
static bool are_expected_names_optional(const reader *r)
{
    return reader_accepts_label_only_file(r) && r->request.expected_name_count == 1;
}

clmlp_status choose_expected_header_column_name(reader *r, clmlp_error *err)
{
    const reader_request *request = &r->request;
    char *list = normalise_name(r, request->column_list ? request->column_list : "");
    if (!list)
        return CLMLP_NO_MEMORY(err, "the columns");
    for (char *item = strtok(list, ","); item && !r->expected_header_column_name;
         item = strtok(NULL, ","))
        if (item[strspn(item, "0123456789- ")])
            r->expected_header_column_name = clmlp_trim_spaces(item);
    if (!request->column_list && request->expected_names && *request->expected_names[0] &&
        !are_expected_names_optional(r))
        r->expected_header_column_name = request->expected_names[0];
    if (!r->expected_header_column_name && request->port->width == 1 &&
        reader_has_string_columns(r))
        r->expected_header_column_name = request->port->name;
    return CLMLP_OK;
}

bool contains_expected_header_column_name(const reader *r, const char *const *cells,
                                          size_t cell_count)
{
    for (size_t i = 0; r->expected_header_column_name && i < cell_count; i++)
        if (utf8_compare_ignoring_case(cells[i], r->expected_header_column_name) == 0)
            return true;
    return false;
}

static int compare_names(const void *a, const void *b)
{
    return utf8_compare_ignoring_case(((const named_column *)a)->name,
                                      ((const named_column *)b)->name);
}

/* Indexes `count` columns: those in `columns`, or the first ones if that is NULL. An entry's index
 * is its position in that sequence. */
static clmlp_status create_column_name_index(reader *r, const size_t *columns, size_t count,
                                             column_name_index *index, clmlp_error *err)
{
    count = r->column_names ? count : 0;
    *index = (column_name_index){
        clmlp_memory_pool_allocate(&r->pool, count, sizeof *index->columns), count};
    if (!index->columns)
        return CLMLP_NO_MEMORY(err, "the columns");
    for (size_t i = 0; i < count; i++)
        index->columns[i] = (named_column){r->column_names[columns ? columns[i] : i], i};
    qsort(index->columns, count, sizeof *index->columns, compare_names);
    return CLMLP_OK;
}

/* Returns the number of columns called `name`, and stores the index of one in *column. Case is
 * ignored only if there is no exact match. */
static size_t find_column_by_name(const column_name_index *index, const char *name, size_t *column)
{
    const named_column key = {name};
    const named_column *match =
        bsearch(&key, index->columns, index->count, sizeof key, compare_names);
    while (match && match > index->columns && compare_names(match - 1, &key) == 0)
        match--;
    size_t match_count = 0;
    size_t exact_count = 0;
    for (; match && match < index->columns + index->count && compare_names(match, &key) == 0;
         match++) {
        bool is_exact = strcmp(match->name, name) == 0;
        *column = is_exact || !exact_count ? match->index : *column;
        exact_count += is_exact;
        match_count++;
    }
    return exact_count ? exact_count : match_count;
}

/* Parses a 1-based inclusive range: "7", "2-5" or "2-". */
static bool parse_column_range(const char *item, size_t column_count, size_t *first_column_number,
                               size_t *last_column_number)
{
    char *end;
    if (*item < '0' || *item > '9' || item[strspn(item, "0123456789-")])
        return false;
    *first_column_number = *last_column_number = strtoull(item, &end, 10);
    if (*end == '-')
        *last_column_number = end[1] ? strtoull(end + 1, &end, 10) : (end++, column_count);
    return *end == '\0';
}

static clmlp_status resolve_column_list_item(const reader *r, const column_name_index *index,
                                             size_t column_count, const char *item,
                                             size_t *first_column_number,
                                             size_t *last_column_number, clmlp_error *err)
{
    size_t column = 0;
    size_t match_count = find_column_by_name(index, item, &column);
    bool is_range = parse_column_range(item, column_count, first_column_number, last_column_number);
    if (match_count > 1)
        return FAIL_IN_COLUMNS_OPTION(
            err, "%zu columns are named '%s'. Select one by its column number", match_count, item);
    if (match_count && is_range &&
        (*first_column_number != column + 1 || *last_column_number != *first_column_number))
        return FAIL_IN_COLUMNS_OPTION(
            err,
            "'%s' is both a number and the name of column %zu. For a number, "
            "write a range such as %zu-%zu",
            item, column + 1, column + 1, column + 1);
    if (match_count)
        *first_column_number = *last_column_number = column + 1;
    if (is_range && (*first_column_number == 0 || *first_column_number > *last_column_number ||
                     *last_column_number > column_count))
        return FAIL_IN_COLUMNS_OPTION(err, "'%s' is not a valid range of columns 1 to %zu", item,
                                      column_count);
    if (match_count || is_range)
        return CLMLP_OK;
    if (!r->column_names)
        return FAIL_IN_COLUMNS_OPTION(
            err, "'%s' is not a column number, and the file has no header", item);
    char list[512];
    format_column_names(r->column_names, column_count, list, sizeof list);
    return FAIL_IN_COLUMNS_OPTION(err, "no column is named '%s'. The names are %s", item, list);
}

/* The result of looking up the expected names among some candidate columns. */
typedef struct name_match_result {
    /* For each expected name, its position among the candidates or SIZE_MAX. One more entry holds
     * the position of a candidate that no name matches. */
    size_t *positions;
    const char *unmatched_name;    /* the first name without exactly one column, or NULL */
    size_t duplicate_column_count; /* the number of columns with that name */
} name_match_result;

static clmlp_status match_expected_names(reader *r, const size_t *candidates,
                                         size_t candidate_count, name_match_result *m,
                                         clmlp_error *err)
{
    const char *const *names = r->request.expected_names;
    size_t name_count = r->request.expected_name_count;
    column_name_index index;
    CLMLP_TRY(create_column_name_index(r, candidates, candidate_count, &index, err));
    *m = (name_match_result){
        clmlp_memory_pool_allocate(&r->pool, name_count + 1, sizeof *m->positions)};
    const char **matched_names =
        clmlp_memory_pool_allocate(&r->pool, candidate_count, sizeof *matched_names);
    if (!m->positions || !matched_names)
        return CLMLP_NO_MEMORY(err, "the columns");
    /* Names that are already in order may be repeated. */
    size_t matching_prefix_length = 0;
    while (matching_prefix_length < clmlp_min(name_count, candidate_count) &&
           strcmp(r->column_names[candidates[matching_prefix_length]],
                  names[matching_prefix_length]) == 0)
        matching_prefix_length++;
    for (size_t i = 0; i < name_count && !(m->unmatched_name && m->duplicate_column_count); i++) {
        size_t position = i;
        size_t match_count = matching_prefix_length == name_count && candidate_count == name_count
                                 ? 1
                                 : find_column_by_name(&index, names[i], &position);
        /* Two names that differ only in case need a column each. */
        if (match_count == 1 && matched_names[position] &&
            strcmp(matched_names[position], names[i]) != 0)
            match_count = 0;
        m->positions[i] = match_count == 1 ? position : SIZE_MAX;
        if (match_count == 1)
            matched_names[position] = names[i];
        else if (!m->unmatched_name)
            *m = (name_match_result){m->positions, names[i], match_count};
    }
    for (size_t i = 0; i < candidate_count; i++)
        m->positions[name_count] = matched_names[i] ? m->positions[name_count] : i;
    return CLMLP_OK;
}

static void select_matched_columns(reader *r, const size_t *candidates, name_match_result *m)
{
    for (size_t i = 0; i < r->column_count; i++)
        m->positions[i] = candidates[m->positions[i]];
    r->column_indices = m->positions;
}

/* Columns with other names are used in the order of the list, which is how a column is renamed. */
static clmlp_status order_listed_columns(reader *r, clmlp_error *err)
{
    const char *const *names = r->request.expected_names;
    size_t name_count = r->request.expected_name_count;
    if (!names || !r->column_names ||
        (reader_accepts_any_width(r) && r->column_count != name_count))
        return CLMLP_OK;
    name_match_result m;
    CLMLP_TRY(match_expected_names(r, r->column_indices, r->column_count, &m, err));
    if (!m.unmatched_name)
        select_matched_columns(r, r->column_indices, &m);
    for (size_t i = 0; m.unmatched_name && !m.duplicate_column_count && i < name_count; i++)
        if (m.positions[i] != SIZE_MAX && m.positions[i] != i)
            return FAIL_IN_COLUMNS_OPTION(
                err,
                "'%s' is at position %zu of the list, but the model expects it at position %zu",
                names[i], m.positions[i] + 1, i + 1);
    return CLMLP_OK;
}

clmlp_status select_listed_columns(reader *r, size_t column_count, clmlp_error *err)
{
    const clmlp_port *port = r->request.port;
    char *list = normalise_name(r, r->request.column_list);
    size_t capacity = reader_accepts_any_width(r) ? column_count : port->width + 1;
    r->column_indices = clmlp_memory_pool_allocate(&r->pool, capacity, sizeof *r->column_indices);
    if (!list || !r->column_indices)
        return CLMLP_NO_MEMORY(err, "the columns");
    column_name_index index;
    CLMLP_TRY(create_column_name_index(r, NULL, column_count, &index, err));
    size_t selected_count = 0;
    for (char *item = strtok(list, ","); item; item = strtok(NULL, ",")) {
        size_t first_column_number = 0;
        size_t last_column_number = 0;
        CLMLP_TRY(resolve_column_list_item(r, &index, column_count, clmlp_trim_spaces(item),
                                           &first_column_number, &last_column_number, err));
        for (size_t i = 0;
             i <= last_column_number - first_column_number && selected_count + i < capacity; i++)
            r->column_indices[selected_count + i] = first_column_number - 1 + i;
        selected_count += last_column_number - first_column_number + 1;
    }
    if (reader_accepts_any_width(r) && (selected_count > capacity || selected_count == 0))
        return FAIL_IN_COLUMNS_OPTION(err, "the list selects %zu columns, expected 1 to %zu",
                                      selected_count, column_count);
    if (reader_try_set_column_count(r, selected_count))
        return order_listed_columns(r, err);
    return FAIL_IN_COLUMNS_OPTION(err, "the list selects %zu column%s, but input '%s' expects %zu",
                                  selected_count, get_plural_suffix(selected_count), port->name,
                                  port->width);
}

clmlp_status select_expected_columns(reader *r, size_t first_data_column, size_t column_count,
                                     clmlp_error *err)
{
    size_t name_count = r->request.expected_name_count;
    size_t candidate_count = column_count - first_data_column;
    if (!r->request.expected_names || !r->column_names)
        return CLMLP_OK;
    size_t *candidates = clmlp_memory_pool_allocate(&r->pool, candidate_count, sizeof *candidates);
    if (!candidates)
        return CLMLP_NO_MEMORY(err, "the columns");
    for (size_t i = 0; i < candidate_count; i++)
        candidates[i] = first_data_column + i;
    name_match_result m;
    CLMLP_TRY(match_expected_names(r, candidates, candidate_count, &m, err));
    if (!m.unmatched_name) {
        /* If the request allows a label, a single remaining column holds it. */
        if (reader_accepts_any_width(r) || candidate_count != name_count + 1 ||
            !reader_try_set_column_count(r, name_count + 1))
            reader_try_set_column_count(r, name_count);
        select_matched_columns(r, candidates, &m);
    }
    if (!m.unmatched_name || are_expected_names_optional(r))
        return CLMLP_OK;
    char expected[512];
    char actual[512];
    format_column_names(r->request.expected_names, name_count, expected, sizeof expected);
    format_column_names(r->column_names, column_count, actual, sizeof actual);
    return FORMAT_ERROR(err,
                        "%s column is named '%s'. The model expects %s, and the header has "
                        "%s. To use other columns, list them with --columns",
                        m.duplicate_column_count ? "more than one" : "no", m.unmatched_name,
                        expected, actual);
}
