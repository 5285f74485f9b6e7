/* Detects a file's format, and reports the type of common unsupported files. */
#include "base/os.h"
#include "formats/formats.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER_BYTES = 64 };

#define PYTORCH_EXPORT_ADVICE                                                                      \
    "Export it with torch.onnx.export(model, example_input, \"model.onnx\"), or save its "         \
    "state_dict with safetensors.torch.save_file"

/* A 64-bit header length, then JSON. */
static bool is_safetensors(const uint8_t *header, size_t size)
{
    return size > 8 && header[8] == '{' && memcmp(header + 4, "\0\0\0", 4) == 0;
}

/* Reads only the first HEADER_BYTES, so that a large unsupported file is never loaded. */
static clmlp_status check_file_signature(const uint8_t *header, uint64_t size, clmlp_error *err)
{
#define SIGNATURE(magic, description)                                                              \
    {                                                                                              \
        magic, sizeof(magic) - 1, description                                                      \
    }
    static const struct {
        const char *magic;
        size_t length;
        const char *description;
    } signatures[] = {
        SIGNATURE("version https://git-lfs",
                  "a Git LFS pointer, not the model. Fetch it with `git lfs pull`"),
        SIGNATURE("PK\3\4", "a zip archive, such as a PyTorch pickle checkpoint or a .keras "
                            "file. " PYTORCH_EXPORT_ADVICE
                            "; in Keras, use model.export(\"model.onnx\", format=\"onnx\")"),
        SIGNATURE("\x80\2",
                  "a Python pickle, such as a PyTorch checkpoint. " PYTORCH_EXPORT_ADVICE),
        SIGNATURE("\x80\3",
                  "a Python pickle. " PYTORCH_EXPORT_ADVICE "; for scikit-learn, use skl2onnx"),
        SIGNATURE("\x80\4",
                  "a Python pickle. " PYTORCH_EXPORT_ADVICE "; for scikit-learn, use skl2onnx"),
        SIGNATURE("\x80\5",
                  "a Python pickle. " PYTORCH_EXPORT_ADVICE "; for scikit-learn, use skl2onnx"),
        SIGNATURE("\x89HDF",
                  "an HDF5 file. In Keras, use model.export(\"model.onnx\", format=\"onnx\")"),
        SIGNATURE("\x93NUMPY", "a NumPy array, not a model"),
        SIGNATURE("\x1f\x8b", "compressed with gzip. Unpack it first"),
        SIGNATURE("<!DOCTYPE", "a web page, not the model. Download the raw file"),
    };
    if (size == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "the file is empty");
    if (is_safetensors(header, (size_t)size))
        return CLMLP_OK;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(signatures); i++)
        if (size >= signatures[i].length &&
            memcmp(header, signatures[i].magic, signatures[i].length) == 0)
            return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "this is %s", signatures[i].description);
    if (size > CLMLP_MAX_ONNX_BYTES)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_LIMIT,
            "this is not a safetensors file, and its %zu bytes exceed ONNX's limit of 2 GiB",
            (size_t)size);
    return CLMLP_OK;
}

bool clmlp_model_source_is_safetensors(const clmlp_model_source *source)
{
    return is_safetensors(source->bytes, source->size);
}

static clmlp_status read_model(clmlp_model_source *source, clmlp_model **out, clmlp_error *err)
{
    if (source->options.output_count && !source->options.outputs)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "options->output_count is %zu, but options->outputs is NULL",
                          source->options.output_count);
    for (size_t i = 0; i < source->options.output_count; i++)
        if (!source->options.outputs[i])
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "options->outputs[%zu] is NULL", i);
    clmlp_model *unsimplified;
    if (clmlp_model_source_is_safetensors(source))
        CLMLP_TRY(clmlp_read_safetensors(source, &unsimplified, err));
    else
        CLMLP_TRY(clmlp_read_onnx(source, &unsimplified, err));
    clmlp_status status = clmlp_pass_simplify(unsimplified, out, err);
    clmlp_model_destroy(unsimplified);
    return status;
}

clmlp_status clmlp_model_load_memory(const void *bytes, size_t size,
                                     const clmlp_load_options *options, clmlp_model **out,
                                     clmlp_error *err)
{
    if (out)
        *out = NULL;
    CLMLP_REQUIRE_NON_NULL(bytes, err);
    CLMLP_REQUIRE_NON_NULL(out, err);
    clmlp_model_source source = {bytes, size};
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&source.options, data_folder, options, err));
    CLMLP_TRY(check_file_signature(bytes, size, err));
    source.data_directories[0] = source.data_directories[1] = source.options.data_folder;
    return read_model(&source, out, err);
}

static clmlp_status read_file_contents(FILE *file, uint64_t size, clmlp_model_source *source,
                                       clmlp_error *err)
{
    uint8_t header[HEADER_BYTES];
    CLMLP_TRY(
        clmlp_file_read(file, 0, header, size < HEADER_BYTES ? (size_t)size : HEADER_BYTES, err));
    CLMLP_TRY(check_file_signature(header, size, err));
    source->size = (size_t)size;
    source->bytes = source->owned_bytes = source->size == size ? malloc(source->size) : NULL;
    if (!source->owned_bytes)
        return CLMLP_NO_MEMORY(err, "the file");
    return clmlp_file_read(file, 0, source->owned_bytes, source->size, err);
}

clmlp_status clmlp_model_source_open(const char *path, clmlp_model_source *source, clmlp_error *err)
{
    FILE *file;
    uint64_t size;
    CLMLP_TRY(clmlp_file_open(path, &file, &size, err));
    clmlp_status status = read_file_contents(file, size, source, err);
    fclose(file);

    /* A download cache links both the model and its data into another directory. */
    char *resolved = clmlp_path_resolve(path);
    source->data_directories[0] = clmlp_path_get_directory(path);
    source->data_directories[1] = clmlp_path_get_directory(resolved ? resolved : path);
    free(resolved);
    if (status == CLMLP_OK && !(source->data_directories[0] && source->data_directories[1]))
        status = CLMLP_NO_MEMORY(err, "a path");
    if (status != CLMLP_OK)
        clmlp_error_add_prefix(err, "%s", path);
    return status;
}

void clmlp_model_source_close(clmlp_model_source *source)
{
    free(source->owned_bytes);
    free((char *)source->data_directories[0]);
    free((char *)source->data_directories[1]);
}

clmlp_status clmlp_model_load(const char *path, const clmlp_load_options *options,
                              clmlp_model **out, clmlp_error *err)
{
    if (out)
        *out = NULL;
    CLMLP_REQUIRE_NON_NULL(path, err);
    CLMLP_REQUIRE_NON_NULL(out, err);
    clmlp_model_source source = {0};
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&source.options, data_folder, options, err));
    clmlp_status status = clmlp_model_source_open(path, &source, err);
    if (status == CLMLP_OK && (status = read_model(&source, out, err)) != CLMLP_OK)
        clmlp_error_add_prefix(err, "%s", path);
    clmlp_model_source_close(&source);
    return status;
}
