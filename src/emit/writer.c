#include "emit/writer.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_QUOTED_NAME_LENGTH = 80, CACHE_LINE_ELEMENTS = 16 };

void clmlp_function_writer_destroy(clmlp_function_writer *w)
{
    free(w->body.data);
    free(w->loop_variables);
    free(w->values);
    free(w->arrays);
    free(w->sections);
    free(w->weights);
}

clmlp_snippet clmlp_format_snippet(const char *format, ...)
{
    clmlp_snippet result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

/* Some compilers parse a float literal as a double, and then round it. */
static bool does_literal_round_trip(const char *text, clmlp_type type, double value)
{
    return type == CLMLP_FLOAT64
               ? strtod(text, NULL) == value
               : strtof(text, NULL) == value && (float)strtod(text, NULL) == value;
}

clmlp_snippet clmlp_format_real_literal(const clmlp_function_writer *w, double value)
{
    clmlp_type type = w->model->precision;
    value = clmlp_round_to_type(type, value);
    if (!isfinite(value))
        return clmlp_format_snippet("%s%s", value < 0 ? "-" : "",
                                    isnan(value) ? w->syntax->nan_expression
                                                 : w->syntax->infinity_expression);
    char digits[48];
    int digit_count = type == CLMLP_FLOAT64 ? 15 : 7;
    do
        snprintf(digits, sizeof digits, "%.*g", digit_count++, value);
    while (digit_count <= 17 && !does_literal_round_trip(digits, type, value));
    /* The locale's decimal mark may have several bytes. */
    size_t integer_length = strspn(digits, "-0123456789");
    const char *fraction_and_exponent =
        digits + integer_length + strcspn(digits + integer_length, "0123456789e");
    const char *decimal_mark = *fraction_and_exponent == 'e' ? ""
                               : *fraction_and_exponent      ? "."
                                                             : ".0";
    return clmlp_format_snippet("%.*s%s%s%s", (int)integer_length, digits, decimal_mark,
                                fraction_and_exponent, type == CLMLP_FLOAT64 ? "" : "f");
}

clmlp_snippet clmlp_format_cast(const clmlp_function_writer *w, const char *type)
{
    return w->syntax->has_constructor_casts ? clmlp_format_snippet("%s", type)
                                            : clmlp_format_snippet("(%s)", type);
}

clmlp_snippet clmlp_quote_name_for_comment(const char *name)
{
    size_t length = name ? strspn(name, IDENTIFIER_CHARACTERS " .:/-") : 0;
    bool is_plain = length && length <= MAX_QUOTED_NAME_LENGTH && !name[length];
    return is_plain ? clmlp_format_snippet(" \"%s\"", name) : (clmlp_snippet){""};
}

clmlp_snippet clmlp_format_index(size_t offset, const clmlp_index_term *terms)
{
    clmlp_snippet sum = offset ? clmlp_format_snippet("%zu", offset) : (clmlp_snippet){""};
    for (size_t i = 0; i < MAX_INDEX_TERMS; i++) {
        clmlp_index_term term = terms[i];
        if (!term.loop.name || !term.stride)
            continue;
        sum = clmlp_format_snippet("%s%s%s", sum.text,
                                   term.stride < 0 ? " - "
                                   : *sum.text     ? " + "
                                                   : "",
                                   term.loop.name);
        if (llabs(term.stride) != 1)
            sum = clmlp_format_snippet("%s * %lld", sum.text, llabs(term.stride));
    }
    return *sum.text ? sum : (clmlp_snippet){"0"};
}

clmlp_snippet clmlp_format_element(const clmlp_function_writer *w, size_t value, const char *index)
{
    const clmlp_value_storage *storage = &w->values[value];
    return clmlp_format_snippet("%s%zu[%s]", storage->is_input ? "input" : "buffer",
                                storage->array_index, index);
}

clmlp_snippet clmlp_format_separate_weights_name(const clmlp_function_writer *w)
{
    return w->syntax->weights_parameter_name
               ? clmlp_format_snippet("%s", w->syntax->weights_parameter_name)
               : clmlp_format_snippet("%s_weights", w->name);
}

clmlp_snippet clmlp_format_section_name(const clmlp_function_writer *w, size_t section_index)
{
    return clmlp_format_snippet("%s_%s%zu", w->name, w->sections[section_index].name_stem,
                                section_index);
}

clmlp_snippet clmlp_format_weight(const clmlp_function_writer *w, size_t offset,
                                  const clmlp_index_term *terms)
{
    if (w->has_separate_weights || w->body.is_out_of_memory)
        return clmlp_format_snippet("%s[%s]", clmlp_format_separate_weights_name(w).text,
                                    clmlp_format_index(offset, terms).text);
    size_t i = w->section_count - 1;
    while (w->sections[i].offset > offset)
        i--;
    return clmlp_format_snippet("%s[%s]", clmlp_format_section_name(w, i).text,
                                clmlp_format_index(offset - w->sections[i].offset, terms).text);
}

static void write_indented_line(clmlp_function_writer *w, const char *line)
{
    int width = *line ? 4 * (int)(1 + w->indent_depth + w->unbraced_loop_count) : 0;
    clmlp_string_append(&w->body, "%*s%s\n", width, "", line);
}

void clmlp_write_line(clmlp_function_writer *w, const char *format, ...)
{
    char line[4 * sizeof(clmlp_snippet)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    bool ends_statement = length && strchr(";{}", line[length - 1]);
    w->indent_depth -= *line == '}';
    write_indented_line(w, line);
    w->indent_depth += length && line[length - 1] == '{';
    w->unbraced_loop_count = ends_statement ? 0 : w->unbraced_loop_count;
}

static void add_loop_variable(clmlp_function_writer *w, const char *name)
{
    for (size_t i = 0; i < w->loop_variable_count; i++)
        if (strcmp(w->loop_variables[i], name) == 0)
            return;
    const char **added = CLMLP_APPEND_ZEROED(w->loop_variables, w->loop_variable_count);
    w->body.is_out_of_memory |= !added;
    if (added)
        *added = name;
}

clmlp_loop clmlp_begin_strided_loop(clmlp_function_writer *w, const char *name, size_t count,
                                    size_t stride, unsigned flags)
{
    if (count == 1) {
        if (flags & LOOP_HAS_BRACES_EVEN_IF_ELIDED)
            clmlp_write_line(w, "{");
        return (clmlp_loop){NULL, flags & LOOP_HAS_BRACES_EVEN_IF_ELIDED};
    }
    bool has_braces = flags & (LOOP_HAS_BRACES | LOOP_HAS_BRACES_EVEN_IF_ELIDED);
    if (w->syntax->unroll_hint && (w->unrolls_all_loops || flags & LOOP_UNROLLED))
        write_indented_line(w, w->syntax->unroll_hint);
    if (flags & LOOP_NO_UNROLL && w->has_separate_weights && w->syntax->weights_buffer_template)
        write_indented_line(w, clmlp_format_snippet("%s_ROLLED", w->name).text);
    if (w->syntax->has_function_scope_loop_variables)
        add_loop_variable(w, name);
    clmlp_write_line(w, "for (%s%s = 0; %s < %zu; %s%s)%s",
                     w->syntax->has_function_scope_loop_variables ? "" : "int ", name, name,
                     count * stride, name,
                     stride == 1 ? "++" : clmlp_format_snippet(" += %zu", stride).text,
                     has_braces ? " {" : "");
    w->unbraced_loop_count += !has_braces;
    return (clmlp_loop){name, has_braces};
}

clmlp_loop clmlp_begin_loop(clmlp_function_writer *w, const char *name, size_t count,
                            unsigned flags)
{
    return clmlp_begin_strided_loop(w, name, count, 1, flags);
}

void clmlp_end_loop(clmlp_function_writer *w, clmlp_loop loop)
{
    if (loop.has_braces)
        clmlp_write_line(w, "}");
}

/* Prefers the shortest array that is long enough, and then the longest. */
static bool is_better_fit(size_t length, size_t best_length, size_t required_length)
{
    return best_length < required_length ? length > best_length
                                         : length >= required_length && length < best_length;
}

void clmlp_assign_local_array(clmlp_function_writer *w, size_t value, size_t padded_width,
                              size_t first_op, size_t end_op)
{
    clmlp_local_array *best = NULL;
    for (size_t i = 0; i < w->array_count; i++) {
        clmlp_local_array *array = &w->arrays[i];
        bool has_same_width =
            w->model->ops[array->last_value_index].width == w->model->ops[value].width;
        bool is_free = w->values[array->last_value_index].last_use_op_index <
                       (has_same_width ? end_op : first_op);
        if (is_free && (!best || is_better_fit(array->length, best->length, padded_width)))
            best = array;
    }
    best = best ? best : CLMLP_APPEND_ZEROED(w->arrays, w->array_count);
    w->body.is_out_of_memory |= !best;
    w->values[value].padded_width = padded_width;
    if (!best)
        return;
    *best = (clmlp_local_array){clmlp_max(best->length, padded_width), value};
    w->values[value].array_index = (size_t)(best - w->arrays);
}

static bool are_keys_equal(clmlp_section_key a, clmlp_section_key b)
{
    return a.parameter == b.parameter && a.input_width == b.input_width &&
           a.padded_width == b.padded_width && a.input_major == b.input_major &&
           a.is_int8 == b.is_int8;
}

static bool reserve_weights(clmlp_function_writer *w, size_t count)
{
    if (count <= w->weight_capacity)
        return true;
    size_t element_size = clmlp_get_type_size(w->model->precision);
    size_t capacity = clmlp_max(count, 2 * w->weight_capacity);
    void *weights = clmlp_allocate_zeroed(capacity, element_size);
    if (!weights)
        return false;
    if (w->weights)
        memcpy(weights, w->weights, w->weight_count * element_size);
    free(w->weights);
    w->weights = weights;
    w->weight_capacity = capacity;
    return true;
}

size_t clmlp_add_weight_section(clmlp_function_writer *w, clmlp_weight_section section,
                                bool *is_new)
{
    *is_new = false;
    for (size_t i = 0; section.key.parameter && i < w->section_count; i++)
        if (are_keys_equal(w->sections[i].key, section.key))
            return w->sections[i].offset;
    bool is_aligned =
        w->syntax->targets_cpu_vectoriser && section.key.padded_width >= CACHE_LINE_ELEMENTS;
    section.offset = clmlp_round_up(w->weight_count, is_aligned ? CACHE_LINE_ELEMENTS : 1);
    clmlp_weight_section *added = reserve_weights(w, section.offset + section.count)
                                      ? CLMLP_APPEND_ZEROED(w->sections, w->section_count)
                                      : NULL;
    w->body.is_out_of_memory |= !added;
    if (!added)
        return 0;
    *added = section;
    *is_new = true;
    w->weight_count = section.offset + section.count;
    return section.offset;
}

void clmlp_set_weight(clmlp_function_writer *w, size_t offset, double value)
{
    clmlp_element_set(w->model->precision, w->weights, offset, value);
}

size_t clmlp_add_constant_section(clmlp_function_writer *w, size_t op_index, clmlp_operand operand,
                                  size_t count, const char *name_stem)
{
    const clmlp_parameter *parameter = &w->model->parameters[operand.index];
    bool is_new;
    size_t offset = clmlp_add_weight_section(
        w,
        (clmlp_weight_section){
            {parameter, .padded_width = count}, name_stem, op_index, .count = count},
        &is_new);
    for (size_t i = 0; is_new && i < count; i++)
        clmlp_set_weight(
            w, offset + i,
            clmlp_tensor_get(parameter->tensor, clmlp_min(i, parameter->tensor->count - 1)));
    return offset;
}
