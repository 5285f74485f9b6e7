/* Encodes labels and one-hot rows as class indices. */
#include "job.h"

#include "base/text.h"
#include "data/number.h"
#include "data/utf8.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const clmlp_port *find_label_output(const clmlp_model *model)
{
    const clmlp_port *port = NULL;
    for (size_t i = 0; (port = clmlp_model_output(model, i)) && !port->labels; i++)
        continue;
    return port;
}

size_t find_trained_output_index(const training_job *j, const clmlp_model *model)
{
    const char *name = j->trainer_options.output;
    const clmlp_port *port;
    for (size_t i = 0; (port = clmlp_model_output(model, i)); i++)
        if (name ? strcmp(port->name, name) == 0 : is_computed_float_output(port))
            return i;
    return SIZE_MAX;
}

const clmlp_port *find_target_port(const training_job *j, const clmlp_model *model)
{
    const clmlp_port *port = is_classification(j) ? find_label_output(model) : NULL;
    return port ? port : clmlp_model_output(model, find_trained_output_index(j, model));
}

#define FAIL_IN_TARGET_FILE(j, err, format, ...)                                                   \
    CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "%s: " format, (j)->targets.reader->name, __VA_ARGS__)

/* Formats integer-valued labels canonically, so that 1, 1.0 and 1.000e+00 are the same class. */
static const char *normalise_label(training_job *j, const char *label)
{
    parsed_number n;
    char text[32];
    if (!strpbrk(label, ".,") || parse_number(label, &n) != CELL_NUMBER || n.ambiguous_separator ||
        n.has_thousands_separator || n.value != floor(n.value) || fabs(n.value) > 0x1p53)
        return label;
    snprintf(text, sizeof text, "%.0f", n.value + 0);
    return clmlp_memory_pool_copy_string(&j->pool, text);
}

/* The first row of a single label column is a header if it is text that occurs only once, and Y has
 * one more row than X. With equal row counts it is ambiguous if X has no detected header, because X
 * may have a numeric one. */
static clmlp_status drop_label_header(training_job *j, clmlp_error *err)
{
    dataset *y = &j->targets;
    const reader *r = y->reader;
    parsed_number n;
    bool is_header = r->detected_format.delimiter && !r->column_names &&
                     r->request.text_format.header == HEADER_UNKNOWN &&
                     parse_number(r->labels[0], &n) != CELL_NUMBER;
    for (size_t row = 1; row < y->row_count; row++)
        is_header &= dataset_get_value(y, row, 0) != 0;
    if (is_header && y->row_count == j->features.row_count && y->row_count > 2 * r->label_count &&
        j->features.reader->detected_format.delimiter && !j->features.reader->column_names)
        return FAIL_IN_TARGET_FILE(
            j, err, "line 1, '%.40s', could be a header or a label. Pass --header or --no-header",
            r->labels[0]);
    if (!is_header || y->row_count != j->features.row_count + 1)
        return CLMLP_OK;
    r->labels[0] = r->labels[1];
    memmove(y->values, (char *)y->values + clmlp_get_type_size(y->type),
            --y->row_count * clmlp_get_type_size(y->type));
    return CLMLP_OK;
}

static clmlp_status check_labels(const training_job *j, const char *const *labels,
                                 size_t label_count, clmlp_error *err)
{
    for (size_t i = 0; i < label_count; i++) {
        bool is_missing = is_missing_label(labels[i]);
        bool is_invalid_utf8 = !is_valid_utf8(labels[i]);
        for (size_t row = 0; (is_missing || is_invalid_utf8) && row < j->targets.row_count; row++)
            if (dataset_get_value(&j->targets, row, 0) == (double)i)
                return FAIL_IN_TARGET_FILE(
                    j, err, "row %s %s", format_count(row + 1).text,
                    is_missing ? "has no label"
                               : "has a label that is not UTF-8. Save the file as UTF-8");
    }
    return CLMLP_OK;
}

static clmlp_status collect_class_labels(training_job *j, const char *const *labels,
                                         size_t label_count, clmlp_error *err)
{
    if (!(j->class_labels =
              clmlp_memory_pool_allocate(&j->pool, label_count, sizeof *j->class_labels)))
        return CLMLP_NO_MEMORY(err, "the classes");
    memcpy(j->class_labels, labels, label_count * sizeof *labels);
    qsort(j->class_labels, label_count, sizeof *j->class_labels, compare_labels);
    for (size_t i = 0; i < label_count; i++)
        if (i == 0 || strcmp(j->class_labels[i], j->class_labels[j->class_count - 1]) != 0)
            j->class_labels[j->class_count++] = j->class_labels[i];
    if (j->class_count < 2 ||
        (j->class_count > 2 && j->trainer_options.loss != CLMLP_LOSS_CROSS_ENTROPY))
        return FAIL_IN_TARGET_FILE(
            j, err,
            "Y has %zu distinct label%s; --loss cross-entropy requires two or "
            "more, and binary-cross-entropy exactly two",
            j->class_count, get_plural_suffix(j->class_count));
    return CLMLP_OK;
}

static clmlp_status find_model_class_index(const training_job *j, const char *label,
                                           double *class_index, clmlp_error *err)
{
    const clmlp_port *port = find_label_output(j->session.model);
    char *end;
    *class_index = strtod(label, &end);
    if (!port)
        return *end
                   ? FAIL_IN_TARGET_FILE(
                         j, err,
                         "the model has no labels, so '%.40s' must be a 0-based class index", label)
                   : CLMLP_OK;
    for (size_t i = 0; i < port->label_count; i++) {
        *class_index = (double)i;
        if (strcmp(port->labels[i], label) == 0)
            return CLMLP_OK;
    }
    char list[256] = "";
    for (size_t i = 0; i < port->label_count; i++)
        clmlp_append_list_item(list, sizeof list, "%s", port->labels[i]);
    return FAIL_IN_TARGET_FILE(j, err, "'%.40s' is not one of the model's labels, which are %s",
                               label, list);
}

static int compare_labels_ignoring_case(const void *a, const void *b)
{
    return utf8_compare_ignoring_case(*(const char *const *)a, *(const char *const *)b);
}

/* Another spelling of a label becomes a class of its own. It cannot be merged, because labels such
 * as "a" and "A" may be meant to differ. */
static clmlp_status report_likely_misspelling(training_job *j, clmlp_error *err)
{
    enum { MIN_MEAN_CLASS_SIZE = 10 };
    const dataset *y = &j->targets;
    const char **sorted = clmlp_memory_pool_allocate(&j->pool, j->class_count, sizeof *sorted);
    size_t *row_counts = clmlp_memory_pool_allocate(&j->pool, j->class_count, sizeof *row_counts);
    if (!sorted || !row_counts)
        return CLMLP_NO_MEMORY(err, "the classes");
    memcpy(sorted, j->class_labels, j->class_count * sizeof *sorted);
    qsort(sorted, j->class_count, sizeof *sorted, compare_labels_ignoring_case);
    for (size_t i = 1; i < j->class_count; i++) {
        if (utf8_compare_ignoring_case(sorted[i - 1], sorted[i]) == 0) {
            print_notice("%s: the labels '%.40s' and '%.40s' differ only in letter case, and are "
                         "separate classes",
                         y->reader->name, sorted[i - 1], sorted[i]);
            return CLMLP_OK;
        }
    }
    for (size_t row = 0; row < y->row_count; row++)
        row_counts[(size_t)dataset_get_value(y, row, 0)]++;
    for (size_t row = 0; y->row_count >= MIN_MEAN_CLASS_SIZE * j->class_count && row < y->row_count;
         row++) {
        size_t class_index = (size_t)dataset_get_value(y, row, 0);
        if (row_counts[class_index] == 1) {
            print_notice("%s: the label '%.40s' occurs only in row %s, and is a class of its own. "
                         "Check its spelling",
                         y->reader->name, j->class_labels[class_index], format_count(row + 1).text);
            break;
        }
    }
    return CLMLP_OK;
}

static clmlp_status encode_labels(training_job *j, const char **labels, size_t label_count,
                                  clmlp_error *err)
{
    dataset *y = &j->targets;
    double *class_indices =
        clmlp_memory_pool_allocate(&j->pool, label_count, sizeof *class_indices);
    if (!class_indices)
        return CLMLP_NO_MEMORY(err, "the labels");
    for (size_t i = 0; i < label_count; i++)
        if (!(labels[i] = normalise_label(j, labels[i])))
            return CLMLP_NO_MEMORY(err, "the labels");
    CLMLP_TRY(check_labels(j, labels, label_count, err));
    if (!j->session.model)
        CLMLP_TRY(collect_class_labels(j, labels, label_count, err));
    for (size_t i = 0; i < label_count; i++) {
        if (j->session.model)
            CLMLP_TRY(find_model_class_index(j, labels[i], &class_indices[i], err));
        else
            class_indices[i] =
                (double)((const char **)bsearch(&labels[i], j->class_labels, j->class_count,
                                                sizeof *j->class_labels, compare_labels) -
                         j->class_labels);
    }
    for (size_t row = 0; row < y->row_count; row++)
        clmlp_element_set(y->type, y->values, row,
                          class_indices[(size_t)dataset_get_value(y, row, 0)]);
    return j->class_labels ? report_likely_misspelling(j, err) : CLMLP_OK;
}

static clmlp_status decode_one_hot(training_job *j, clmlp_error *err)
{
    dataset *y = &j->targets;
    for (size_t row = 0; row < y->row_count; row++) {
        size_t zero_count = 0;
        size_t one_hot_index = SIZE_MAX;
        for (size_t column = 0; column < y->width; column++) {
            zero_count += dataset_get_value(y, row, column) == 0;
            one_hot_index = dataset_get_value(y, row, column) == 1 ? column : one_hot_index;
        }
        if (one_hot_index == SIZE_MAX || zero_count + 1 != y->width)
            return FAIL_IN_TARGET_FILE(
                j, err,
                "row %s is neither a single label nor a one-hot vector. Select a "
                "column with --columns",
                format_count(row + 1).text);
        clmlp_element_set(y->type, y->values, row, (double)one_hot_index);
    }
    size_t label_count = y->width;
    const clmlp_port *port = find_label_output(j->session.model);
    const char **labels = clmlp_memory_pool_allocate(&j->pool, label_count, sizeof *labels);
    y->width = 1;
    if (port && !y->reader->column_names && port->label_count != label_count)
        return FAIL_IN_TARGET_FILE(j, err,
                                   "Y has %zu unnamed columns, but the model has %zu labels",
                                   label_count, port->label_count);
    for (size_t i = 0; i < label_count; i++) {
        char index_text[32];
        snprintf(index_text, sizeof index_text, "%zu", i);
        bool uses_column_names = y->reader->column_names && (port || !j->session.model);
        const char *name = uses_column_names ? dataset_get_column_name(y, i)
                           : port            ? port->labels[i]
                                             : index_text;
        if (!labels || !(labels[i] = clmlp_memory_pool_copy_string(&j->pool, name)))
            return CLMLP_NO_MEMORY(err, "the classes");
    }
    return encode_labels(j, labels, label_count, err);
}

clmlp_status encode_targets(training_job *j, clmlp_error *err)
{
    const reader *r = j->targets.reader;
    const text_format *requested_format = &r->request.text_format;
    if (j->features.reader->detected_format.decimal_mark == ',' &&
        r->detected_format.delimiter == ',' && j->targets.width > 1 &&
        !requested_format->delimiter && !r->column_names)
        return FAIL_IN_TARGET_FILE(j, err,
                                   "the commas could be decimal marks, as in %s. Pass --decimal ,",
                                   j->features.reader->name);
    if (r->label_count)
        CLMLP_TRY(drop_label_header(j, err));
    if (j->features.row_count != j->targets.row_count)
        return FAIL_IN_TARGET_FILE(
            j, err, "Y has %s row%s, but %s has %s%s", format_count(j->targets.row_count).text,
            get_plural_suffix(j->targets.row_count), j->features.reader->name,
            format_count(j->features.row_count).text,
            clmlp_max(j->features.row_count, j->targets.row_count) -
                        clmlp_min(j->features.row_count, j->targets.row_count) ==
                    1
                ? ". If a header is the cause, pass --header or --no-header"
                : "");
    if (r->label_count)
        return encode_labels(j, r->labels, r->label_count, err);
    return j->trainer_options.loss == CLMLP_LOSS_CROSS_ENTROPY ? decode_one_hot(j, err) : CLMLP_OK;
}
