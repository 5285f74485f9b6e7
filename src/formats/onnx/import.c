/* Reads an ONNX file into a model. */
#include "formats/onnx/metadata.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/ports.h"
#include "formats/onnx/selection.h"
#include "model/port_names.h"

#include <stdlib.h>

enum { MIN_OPSET = 7, MAX_FAILED_NODES = 8 };

/* In elements. Fuzzing builds lower it, because the default allows seconds of constant folding. */
#ifndef FOLDING_BUDGET
#define FOLDING_BUDGET (1 << 26)
#endif

static void lower_graph(onnx_importer *importer, const onnx_output_selection *selection,
                        bool is_last_attempt)
{
    const onnx_graph *graph = importer->symbol_table.graph;
    clmlp_onnx_import_metadata(importer, importer->model_proto);
    clmlp_onnx_add_inputs(importer);
    for (size_t i = 0; i < graph->n_nodes; i++)
        if (clmlp_onnx_is_node_needed(&importer->symbol_table,
                                      graph->nodes[importer->symbol_table.topological_order[i]]))
            clmlp_onnx_lower_node(importer,
                                  graph->nodes[importer->symbol_table.topological_order[i]]);
    for (size_t i = 0; i < selection->output_count; i++)
        clmlp_onnx_add_output(importer, selection->outputs[i], !is_last_attempt);
    /* An output may be listed twice. One that is also an input keeps the input's name. */
    size_t input_count = importer->builder.model->input_count;
    clmlp_rename_duplicate_ports(&importer->builder, input_count,
                                 input_count + selection->output_count, false);
    for (size_t i = 0; i < selection->note_count; i++)
        clmlp_build_add_note(&importer->builder, selection->notes[i]);
    const char *data_path;
    const json_t *byte_count;
    json_object_foreach (importer->bytes_read_by_path, data_path, byte_count)
        BUILD_APPEND_STRING(&importer->builder, data_paths, data_path);
}

static clmlp_status attempt_import(onnx_importer *importer, const onnx_output_selection *selection,
                                   bool is_last_attempt, clmlp_model **out)
{
    importer->builder = clmlp_builder_create(CLMLP_FLOAT32, importer->err);
    importer->constant_folding_budget = FOLDING_BUDGET;
    if (importer->builder.status == CLMLP_OK) {
        if (setjmp(importer->abort_target) == 0)
            lower_graph(importer, selection, is_last_attempt);
    }
    importer->failed_node = importer->node;
    importer->node = NULL;
    importer->vocabulary = NULL;
    for (size_t i = 0; i < importer->symbol_table.symbol_count; i++)
        importer->symbol_table.symbols[i].lowered_tensor = NULL;
    while (importer->tensor_count)
        clmlp_tensor_release(importer->tensors[--importer->tensor_count]);
    clmlp_memory_pool_free(&importer->scratch_pool);
    clmlp_memory_pool_free(&importer->persistent_pool);
    return clmlp_build_finish(&importer->builder, out);
}

/* Tries batch axis counts in decreasing order: [batch, length, n] has two batch axes if its time
 * steps are independent, and otherwise one. */
static clmlp_status import_with_max_batch_axes(onnx_importer *importer,
                                               const onnx_output_selection *selection,
                                               clmlp_model **out)
{
    size_t min_batch_axis_count;
    clmlp_onnx_get_batch_axis_count_range(importer, &min_batch_axis_count,
                                          &importer->batch_axis_count);
    for (;; importer->batch_axis_count--) {
        clmlp_status status = attempt_import(
            importer, selection, importer->batch_axis_count == min_batch_axis_count, out);
        if (status == CLMLP_OK || status == CLMLP_ERROR_MEMORY || importer->has_invalid_tensor ||
            importer->batch_axis_count == min_batch_axis_count)
            return status;
    }
}

static clmlp_status import_selected_outputs(onnx_importer *importer, clmlp_model **out)
{
    onnx_output_selection selection = {0};
    importer->failed_node = NULL;
    clmlp_status status = clmlp_onnx_select_outputs(
        &importer->symbol_table, &importer->source->options, &selection, importer->err);
    if (status == CLMLP_OK)
        status = import_with_max_batch_axes(importer, &selection, out);
    clmlp_memory_pool_free(&selection.pool);
    return status;
}

/* By default, the outputs of a node that turns out to be unsupported are omitted. If no others
 * remain, the first failure is reported. */
static clmlp_status import_computable_outputs(onnx_importer *importer, clmlp_model **out)
{
    clmlp_error *err = importer->err;
    clmlp_error *failures = clmlp_allocate_zeroed(MAX_FAILED_NODES + 1, sizeof *failures);
    if (!failures)
        return CLMLP_NO_MEMORY(err, "the import");
    clmlp_status status;
    for (importer->err = failures;
         (status = import_selected_outputs(importer, out)) == CLMLP_ERROR_UNSUPPORTED &&
         importer->failed_node && !importer->source->options.output_count &&
         importer->err < failures + MAX_FAILED_NODES;
         importer->err++)
        for (size_t k = 0; k < importer->failed_node->n_outputs; k++)
            if (*importer->failed_node->outputs[k])
                clmlp_onnx_find_symbol(&importer->symbol_table, importer->failed_node->outputs[k])
                    ->failure_message = importer->err->message;
    const clmlp_error *cause = status == CLMLP_ERROR_UNSUPPORTED ? failures : importer->err;
    if (status != CLMLP_OK && err)
        *err = *cause;
    importer->err = err;
    free(failures);
    return status;
}

static clmlp_status import_model(onnx_importer *importer, const onnx_model *model_proto,
                                 clmlp_model **out)
{
    importer->model_proto = model_proto;
    importer->opset = MIN_OPSET;
    for (size_t i = 0; i < model_proto->n_opsets; i++)
        if (clmlp_onnx_is_default_domain(model_proto->opsets[i]->domain))
            importer->opset = model_proto->opsets[i]->version;
    if (importer->opset < MIN_OPSET)
        return CLMLP_FAIL(importer->err, CLMLP_ERROR_UNSUPPORTED,
                          "opset %lld is older than the minimum of %d. Export the model again, or "
                          "use onnx.version_converter",
                          (long long)importer->opset, MIN_OPSET);
    if (!(importer->bytes_read_by_path = json_object()))
        return CLMLP_NO_MEMORY(importer->err, "the import");
    CLMLP_TRY(
        clmlp_onnx_symbol_table_init(model_proto->graph, &importer->symbol_table, importer->err));
    return import_computable_outputs(importer, out);
}

clmlp_status clmlp_read_onnx(clmlp_model_source *source, clmlp_model **out, clmlp_error *err)
{
    onnx_model *model_proto = NULL;
    onnx_importer importer = {.source = source, .err = err};
    clmlp_status status = clmlp_onnx_parse_model(source, &model_proto, err);
    free(source->owned_bytes);
    source->bytes = source->owned_bytes = NULL;
    if (status == CLMLP_OK && source->options.layers && *source->options.layers)
        status = CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "the layers option applies only to safetensors files, and this is an ONNX file");
    if (status == CLMLP_OK)
        status = import_model(&importer, model_proto, out);
    clmlp_onnx_symbol_table_destroy(&importer.symbol_table);
    json_decref(importer.bytes_read_by_path);
    free(importer.tensors);
    if (model_proto)
        clmlp_onnx_free_model(model_proto);
    return status;
}
