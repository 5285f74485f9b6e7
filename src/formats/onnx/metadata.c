#include "formats/onnx/metadata.h"

#include "base/text.h"

#include <string.h>

#define COLUMN_NAMES_PREFIX "clmlp.columns."

void clmlp_onnx_import_metadata(onnx_importer *importer, const onnx_model *model_proto)
{
    importer->builder.model->description =
        clmlp_build_copy_string(&importer->builder, model_proto->doc_string);
    for (size_t i = 0; i < model_proto->n_metadata; i++) {
        const char *key = clmlp_get_string_or_empty(model_proto->metadata[i]->key);
        const char *value = clmlp_get_string_or_empty(model_proto->metadata[i]->value);
        if (strncmp(key, COLUMN_NAMES_PREFIX, strlen(COLUMN_NAMES_PREFIX)) != 0) {
            BUILD_APPEND_STRING(&importer->builder, metadata, key);
            BUILD_APPEND_STRING(&importer->builder, metadata, value);
            continue;
        }
        onnx_symbol *symbol =
            clmlp_onnx_find_symbol(&importer->symbol_table, key + strlen(COLUMN_NAMES_PREFIX));
        if (symbol)
            symbol->column_names = value;
    }
}

const char *const *clmlp_onnx_get_column_names(onnx_importer *importer, const onnx_symbol *symbol,
                                               size_t width)
{
    if (!symbol->column_names)
        return NULL;
    size_t length = strlen(symbol->column_names);
    size_t name_count = 1;
    clmlp_onnx_consume_constant_folding_budget(importer, length);
    for (size_t i = 0; i < length; i++)
        name_count += symbol->column_names[i] == '\n';
    if (name_count != width) {
        char note[512];
        snprintf(note, sizeof note,
                 "the %zu column names of '%.200s' are omitted, because its width is %zu",
                 name_count, symbol->name, width);
        clmlp_build_add_note(&importer->builder, note);
        return NULL;
    }
    const char **names =
        clmlp_onnx_allocate(importer, &importer->scratch_pool, width, sizeof *names);
    char *text = clmlp_onnx_allocate(importer, &importer->scratch_pool, length + 1, 1);
    memcpy(text, symbol->column_names, length + 1);
    for (size_t i = 0; i < width; i++) {
        names[i] = text;
        text += strcspn(text, "\n");
        *text++ = '\0';
    }
    return names;
}

void clmlp_onnx_export_metadata(onnx_writer *w, const clmlp_model *model,
                                const char *const *port_names, onnx_model *model_proto)
{
    size_t port_count = model->input_count + model->output_count;
    model_proto->doc_string = (char *)model->description;
    model_proto->metadata = clmlp_onnx_writer_allocate(w, model->metadata.count / 2 + port_count,
                                                       sizeof(ClmlpOnnx__Entry *));
    for (size_t i = 0; i < model->metadata.count; i += 2)
        model_proto->metadata[model_proto->n_metadata++] = clmlp_onnx_create_key_value_entry(
            w, model->metadata.items[i], model->metadata.items[i + 1]);
    for (size_t i = 0; i < port_count; i++) {
        const clmlp_port *port = clmlp_get_port(model, i);
        if (!port->column_names)
            continue;
        /* The key and the value share one allocation. */
        clmlp_string_builder text = {0};
        clmlp_string_append(&text, COLUMN_NAMES_PREFIX "%s", port_names[i]);
        size_t key_length = text.length;
        for (size_t k = 0; k < port->width; k++)
            clmlp_string_append(&text, "\n%s", port->column_names[k]);
        char *key = clmlp_onnx_writer_take_ownership(w, text.data);
        key[key_length] = '\0';
        model_proto->metadata[model_proto->n_metadata++] =
            clmlp_onnx_create_key_value_entry(w, key, key + key_length + 1);
    }
}
