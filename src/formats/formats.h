/* The file format readers. They return the graph as stored, before simplification. */
#ifndef CLMLP_FORMATS_FORMATS_H
#define CLMLP_FORMATS_FORMATS_H

#include "model/graph.h"

/* The maximum size of a protobuf message. */
#define CLMLP_MAX_ONNX_BYTES ((size_t)INT32_MAX)

typedef struct clmlp_model_source {
    const uint8_t *bytes;
    size_t size;
    void *owned_bytes; /* equal to `bytes` if the reader may free them after parsing, or NULL */
    const char *data_directories[2]; /* external data is looked up in the first; symbolic links may
                                        resolve into either */
    clmlp_load_options options;
} clmlp_model_source;

/* Reads the file at `path` into `source`. Call clmlp_model_source_close even on failure. */
clmlp_status clmlp_model_source_open(const char *path, clmlp_model_source *source,
                                     clmlp_error *err);
void clmlp_model_source_close(clmlp_model_source *source);
bool clmlp_model_source_is_safetensors(const clmlp_model_source *source);

clmlp_status clmlp_read_onnx(clmlp_model_source *source, clmlp_model **out, clmlp_error *err);
clmlp_status clmlp_read_safetensors(const clmlp_model_source *source, clmlp_model **out,
                                    clmlp_error *err);

#endif
