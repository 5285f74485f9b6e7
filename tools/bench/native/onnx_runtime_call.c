/* Timed functions for ONNX Runtime's C API, on tensors that wrap the caller's arrays.
 *
 * A function that returns a string returns NULL on success. An error message is valid until the
 * next failure. After a failure, the caller still destroys *out.
 */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

#define RETURN_ON_ERROR(expression)                                                                \
    do {                                                                                           \
        OrtStatus *status = (expression);                                                          \
        if (status)                                                                                \
            return convert_to_message(status);                                                     \
    } while (0)

enum { MAX_INPUT_COUNT = 32 };

/* OnnxRuntimeArray in latency_backends.py mirrors this struct. */
typedef struct onnx_runtime_array {
    ONNXTensorElementDataType type;
    char *data;
    size_t width;
    size_t row_bytes;
} onnx_runtime_array;

typedef struct onnx_runtime_session {
    OrtSessionOptions *options;
    OrtSession *handle;
    size_t input_count;
    char *input_names[MAX_INPUT_COUNT];
    char *output_name;
} onnx_runtime_session;

/* The arguments of one Run or RunWithBinding call. */
typedef struct row_chunk {
    OrtValue *inputs[MAX_INPUT_COUNT];
    OrtValue *output;
    OrtIoBinding *binding;
} row_chunk;

typedef struct onnx_runtime_call {
    const onnx_runtime_session *session;
    size_t chunk_count;
    row_chunk chunks[];
} onnx_runtime_call;

static const OrtApi *api;
static OrtEnv *environment;
static OrtAllocator *allocator;
static OrtMemoryInfo *memory_info;
static OrtRunOptions *run_options;

static const char *convert_to_message(OrtStatus *status)
{
    static char message[2048];
    snprintf(message, sizeof message, "%s%s",
             api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED ? "NOT_IMPLEMENTED: " : "",
             api->GetErrorMessage(status));
    api->ReleaseStatus(status);
    return message;
}

/* Must be called once, before the other functions. */
const char *initialise_onnx_runtime(void)
{
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!api)
        return "libonnxruntime is older than onnxruntime_c_api.h";
    RETURN_ON_ERROR(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "bench", &environment));
    RETURN_ON_ERROR(api->DisableTelemetryEvents(environment));
    RETURN_ON_ERROR(api->GetAllocatorWithDefaultOptions(&allocator));
    RETURN_ON_ERROR(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory_info));
    RETURN_ON_ERROR(api->CreateRunOptions(&run_options));
    return NULL;
}

const char *create_session(const char *model_path, int thread_count, onnx_runtime_session **out)
{
    onnx_runtime_session *session = *out = calloc(1, sizeof *session);
    if (!session)
        return "cannot allocate the session";
    RETURN_ON_ERROR(api->CreateSessionOptions(&session->options));
    RETURN_ON_ERROR(api->SetSessionGraphOptimizationLevel(session->options, ORT_ENABLE_ALL));
    RETURN_ON_ERROR(api->SetIntraOpNumThreads(session->options, thread_count));
    RETURN_ON_ERROR(
        api->CreateSession(environment, model_path, session->options, &session->handle));
    size_t input_count;
    RETURN_ON_ERROR(api->SessionGetInputCount(session->handle, &input_count));
    if (input_count > MAX_INPUT_COUNT)
        return "the model has more than MAX_INPUT_COUNT inputs";
    session->input_count = input_count;
    for (size_t i = 0; i < input_count; i++)
        RETURN_ON_ERROR(
            api->SessionGetInputName(session->handle, i, allocator, &session->input_names[i]));
    RETURN_ON_ERROR(
        api->SessionGetOutputName(session->handle, 0, allocator, &session->output_name));
    return NULL;
}

void destroy_session(onnx_runtime_session *session)
{
    if (!session)
        return;
    for (size_t i = 0; i < session->input_count; i++)
        allocator->Free(allocator, session->input_names[i]);
    allocator->Free(allocator, session->output_name);
    api->ReleaseSession(session->handle);
    api->ReleaseSessionOptions(session->options);
    free(session);
}

/* Strings are copied here, outside the timed calls. */
static OrtStatus *create_tensor_for_rows(const onnx_runtime_array *array, size_t row_offset,
                                         size_t row_count, OrtValue **out)
{
    const int64_t shape[] = {(int64_t)row_count, (int64_t)array->width};
    char *rows = array->data + row_offset * array->row_bytes;
    if (array->type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return api->CreateTensorWithDataAsOrtValue(memory_info, rows, row_count * array->row_bytes,
                                                   shape, 2, array->type, out);
    OrtStatus *status = api->CreateTensorAsOrtValue(allocator, shape, 2, array->type, out);
    return status
               ? status
               : api->FillStringTensor(*out, (const char *const *)rows, row_count * array->width);
}

/* Splits `arrays`, the inputs and then the output, into chunks of `chunk_size` rows. Their data and
 * `session` must outlive *out. */
const char *create_call(const onnx_runtime_session *session, const onnx_runtime_array *arrays,
                        size_t row_count, size_t chunk_size, onnx_runtime_call **out)
{
    const size_t chunk_count = (row_count + chunk_size - 1) / chunk_size;
    onnx_runtime_call *call = *out = calloc(1, sizeof *call + chunk_count * sizeof(row_chunk));
    if (!call)
        return "cannot allocate the chunks";
    call->session = session;
    call->chunk_count = chunk_count;
    for (size_t i = 0; i < chunk_count; i++) {
        row_chunk *chunk = &call->chunks[i];
        const size_t row_offset = i * chunk_size;
        const size_t chunk_row_count = i + 1 < chunk_count ? chunk_size : row_count - row_offset;
        RETURN_ON_ERROR(create_tensor_for_rows(&arrays[session->input_count], row_offset,
                                               chunk_row_count, &chunk->output));
        RETURN_ON_ERROR(api->CreateIoBinding(session->handle, &chunk->binding));
        for (size_t k = 0; k < session->input_count; k++) {
            RETURN_ON_ERROR(
                create_tensor_for_rows(&arrays[k], row_offset, chunk_row_count, &chunk->inputs[k]));
            RETURN_ON_ERROR(
                api->BindInput(chunk->binding, session->input_names[k], chunk->inputs[k]));
        }
        RETURN_ON_ERROR(api->BindOutput(chunk->binding, session->output_name, chunk->output));
    }
    return NULL;
}

void destroy_call(onnx_runtime_call *call)
{
    for (size_t i = 0; call && i < call->chunk_count; i++) {
        api->ReleaseIoBinding(call->chunks[i].binding);
        for (size_t k = 0; k < MAX_INPUT_COUNT; k++)
            api->ReleaseValue(call->chunks[i].inputs[k]);
        api->ReleaseValue(call->chunks[i].output);
    }
    free(call);
}

const char *run_without_io_binding(void *context)
{
    onnx_runtime_call *call = context;
    const char *output_name = call->session->output_name;
    for (size_t i = 0; i < call->chunk_count; i++) {
        RETURN_ON_ERROR(api->Run(
            call->session->handle, run_options, (const char *const *)call->session->input_names,
            (const OrtValue *const *)call->chunks[i].inputs, call->session->input_count,
            &output_name, 1, &call->chunks[i].output));
    }
    return NULL;
}

const char *run_with_io_binding(void *context)
{
    const onnx_runtime_call *call = context;
    for (size_t i = 0; i < call->chunk_count; i++)
        RETURN_ON_ERROR(
            api->RunWithBinding(call->session->handle, run_options, call->chunks[i].binding));
    return NULL;
}
