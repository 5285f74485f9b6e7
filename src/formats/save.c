/* Saves a model by exporting its graph, or by updating a copy of the file that it came from. */
#include "formats/onnx/writer.h"

#define MAX_INLINE_BYTES (CLMLP_MAX_ONNX_BYTES - 1024)

static clmlp_status check_offsets(const clmlp_model *model, const clmlp_save_options *options,
                                  clmlp_error *err)
{
    if ((options->input_offsets || options->output_offsets) && options->source_path)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "options has both offsets and a source_path");
    if (options->input_offsets &&
        !(model->input_count && clmlp_port_has_float_values(&model->inputs[0].port)))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "options->input_offsets requires a first input of real numbers");
    if (options->output_offsets && !clmlp_port_has_float_values(&model->outputs[0].port))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "options->output_offsets requires a first output of real numbers");
    return CLMLP_OK;
}

clmlp_status clmlp_model_save_with_options(const clmlp_model *model, const char *path,
                                           const clmlp_save_options *options, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(path, err);
    onnx_destination destination = {path, MAX_INLINE_BYTES};
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&destination.options, verify_context, options, err));
    CLMLP_TRY(check_offsets(model, &destination.options, err));
    if (!destination.options.source_path)
        return clmlp_onnx_export_model(model, &destination, err);
    clmlp_model_source source = {0};
    clmlp_status status = clmlp_model_source_open(destination.options.source_path, &source, err);
    if (status == CLMLP_OK)
        status = clmlp_model_source_is_safetensors(&source)
                     ? clmlp_onnx_export_model(model, &destination, err)
                     : clmlp_onnx_update_parameters(model, &source, &destination, err);
    clmlp_model_source_close(&source);
    return status;
}

clmlp_status clmlp_model_save(const clmlp_model *model, const char *path, clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(path, err);
    return clmlp_save_onnx(model, path, MAX_INLINE_BYTES, err);
}

clmlp_status clmlp_save_onnx(const clmlp_model *model, const char *path, size_t max_inline_bytes,
                             clmlp_error *err)
{
    return clmlp_onnx_export_model(model, &(onnx_destination){path, max_inline_bytes}, err);
}
