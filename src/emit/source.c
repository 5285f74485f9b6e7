#include "emit/source.h"

#include "emit/body.h"
#include "emit/library.h"
#include "model/arrays.h"

#include <stdlib.h>
#include <string.h>

enum { WEIGHTS_PER_LINE = 6, INTEGERS_PER_LINE = 16, MAX_LISTED_LABELS = 100 };

typedef struct source_file {
    clmlp_string_builder *text;
    const clmlp_function_writer *w;
} source_file;

static clmlp_snippet format_port_name(const clmlp_model *model, size_t index)
{
    return index < model->input_count
               ? clmlp_format_snippet("input%zu", index)
               : clmlp_format_snippet("output%zu", index - model->input_count);
}

static bool has_weights_parameter(const source_file *file)
{
    return file->w->has_separate_weights && file->w->syntax->weights_parameter_name;
}

static void write_parameters(const source_file *file, bool has_types)
{
    const clmlp_model *model = file->w->model;
    const clmlp_syntax *syntax = file->w->syntax;
    const char *separator = "";
    for (size_t i = 0; i < model->input_count + model->output_count; i++) {
        const clmlp_port *port = clmlp_get_port(model, i);
        if (!clmlp_port_needs_caller_array(port))
            continue;
        clmlp_snippet name = format_port_name(model, i);
        if (has_types)
            name = clmlp_format_snippet("%s%s %s[%zu]",
                                        i < model->input_count ? syntax->input_qualifier
                                                               : syntax->output_qualifier,
                                        file->w->real_type, name.text, port->width);
        clmlp_string_append(file->text, "%s%s", separator, name.text);
        separator = ", ";
    }
    if (has_weights_parameter(file) && has_types)
        clmlp_string_append(file->text, ", %s %s *%s", syntax->weights_parameter_qualifier,
                            file->w->real_type, syntax->weights_parameter_name);
    else if (has_weights_parameter(file))
        clmlp_string_append(file->text, ", %s", syntax->weights_parameter_name);
}

static bool skip_prefix(const char **text, const char *prefix)
{
    bool has_prefix = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += has_prefix ? strlen(prefix) : 0;
    return has_prefix;
}

/* Accepts NULL. */
static void write_template(const source_file *file, const char *text)
{
    while (text && *text) {
        if (skip_prefix(&text, "$name"))
            clmlp_string_append(file->text, "%s", file->w->name);
        else if (skip_prefix(&text, "$parameters"))
            write_parameters(file, true);
        else if (skip_prefix(&text, "$arguments"))
            write_parameters(file, false);
        else
            clmlp_string_append(file->text, "%c", *text++);
    }
}

/* Writes nothing if `text` is NULL. */
static void write_optional_template(const source_file *file, const char *before, const char *text,
                                    const char *after)
{
    write_template(file, text ? before : NULL);
    write_template(file, text);
    write_template(file, text ? after : NULL);
}

static void write_labels(clmlp_string_builder *text, const clmlp_port *port)
{
    bool is_listed = port->label_count && port->label_count <= MAX_LISTED_LABELS;
    for (size_t i = 0; is_listed && i < port->label_count; i++)
        is_listed = *clmlp_quote_name_for_comment(port->labels[i]).text;
    clmlp_string_append(text, " an index into");
    if (!is_listed)
        clmlp_string_append(text, " the model's %zu labels", port->label_count);
    for (size_t i = 0; is_listed && i < port->label_count; i++)
        clmlp_string_append(text, "%s%s", i ? "," : "",
                            clmlp_quote_name_for_comment(port->labels[i]).text);
}

static void write_header_comment(const source_file *file)
{
    const clmlp_model *model = file->w->model;
    clmlp_string_append(file->text, "/* Written by clmlp %s. For one row, call\n", clmlp_version());
    write_template(file, " * void $name($parameters);\n */\n");
    for (size_t i = 0; i < model->input_count + model->output_count; i++) {
        const clmlp_port *port = clmlp_get_port(model, i);
        clmlp_snippet name = clmlp_quote_name_for_comment(port->name);
        if (!clmlp_port_needs_caller_array(port) || (!*name.text && !port->labels))
            continue;
        clmlp_string_append(file->text, "/* %s is%s%s", format_port_name(model, i).text, name.text,
                            *name.text && port->labels ? "," : "");
        if (port->labels)
            write_labels(file->text, port);
        clmlp_string_append(file->text, ". */\n");
    }
    if (file->w->has_separate_weights)
        clmlp_string_append(
            file->text, "/* %s is the %zu values that were written with this source. */\n",
            clmlp_format_separate_weights_name(file->w).text, file->w->weight_count);
    clmlp_string_append(file->text, "\n");
}

static void write_section(const source_file *file, size_t section_index)
{
    const clmlp_function_writer *w = file->w;
    const clmlp_weight_section *section = &w->sections[section_index];
    bool is_int8 = section->key.is_int8;
    clmlp_string_append(file->text, "/* %s */\n",
                        clmlp_describe_emitted_op(w->model, section->op_index).text);
    write_template(file, w->syntax->weight_array_qualifier);
    clmlp_string_append(file->text, " %s %s[%zu] = %s", is_int8 ? "int8_t" : w->real_type,
                        clmlp_format_section_name(w, section_index).text, section->count,
                        w->syntax->array_initialiser_delimiters[0]);
    for (size_t i = 0; i < section->count; i++) {
        double value = clmlp_element_get(w->model->precision, w->weights, section->offset + i);
        clmlp_string_append(
            file->text, "%s%s%s", i ? "," : "",
            i % (is_int8 ? INTEGERS_PER_LINE : WEIGHTS_PER_LINE) ? " " : "\n    ",
            (is_int8 ? clmlp_format_snippet("%d", (int)value) : clmlp_format_real_literal(w, value))
                .text);
    }
    clmlp_string_append(file->text, "\n%s;\n\n", w->syntax->array_initialiser_delimiters[1]);
}

static void write_declarations(const source_file *file)
{
    const clmlp_function_writer *w = file->w;
    for (size_t i = 0; i < w->array_count; i++)
        clmlp_string_append(file->text, "    %s buffer%zu[%zu];\n", w->real_type, i,
                            w->arrays[i].length);
    for (size_t i = 0; i < w->loop_variable_count; i++)
        clmlp_string_append(file->text, "    int %s;\n", w->loop_variables[i]);
    if (has_weights_parameter(file) && !w->weight_count)
        clmlp_string_append(file->text, "    (void)%s;\n", w->syntax->weights_parameter_name);
}

void clmlp_write_emitted_source(clmlp_string_builder *source, const clmlp_function_writer *w)
{
    const clmlp_syntax *syntax = w->syntax;
    bool is_float64 = w->model->precision == CLMLP_FLOAT64;
    source_file file = {source, w};
    write_header_comment(&file);
    write_optional_template(&file, "", syntax->prologue, "\n");
    write_optional_template(&file, "", is_float64 ? syntax->float64_prologue : NULL, "\n");
    if (w->has_separate_weights)
        write_optional_template(&file, "", syntax->weights_buffer_template, "\n");
    for (size_t i = 0; !w->has_separate_weights && i < w->section_count; i++)
        write_section(&file, i);

    clmlp_string_builder body = {0};
    clmlp_link_library_functions(is_float64 ? syntax->float64_library_source
                                            : syntax->float32_library_source,
                                 w->body.data, w->name, source, &body);
    source->is_out_of_memory |= body.is_out_of_memory;
    write_template(&file, syntax->signature_prefix);
    write_template(&file, "($parameters)\n{\n");
    write_declarations(&file);
    clmlp_string_append(source, "%s}\n", body.data);
    free(body.data);
    write_optional_template(&file, "\n", syntax->epilogue, "");
}
