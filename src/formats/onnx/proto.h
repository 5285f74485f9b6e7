/* Parses an ONNX file into protobuf messages, and loads their tensor data. */
#ifndef CLMLP_FORMATS_ONNX_PROTO_H
#define CLMLP_FORMATS_ONNX_PROTO_H

#include "formats/formats.h"
#include "schema.pb-c.h"

#include <jansson.h>

/* Of the functions that clmlp writes. */
#define CLMLP_ONNX_DOMAIN "clmlp"

typedef ClmlpOnnx__Model onnx_model;
typedef ClmlpOnnx__Opset onnx_opset;
typedef ClmlpOnnx__Function onnx_function;
typedef ClmlpOnnx__Graph onnx_graph;
typedef ClmlpOnnx__Node onnx_node;
typedef ClmlpOnnx__Attribute onnx_attribute;
typedef ClmlpOnnx__Tensor onnx_tensor;
typedef ClmlpOnnx__Port onnx_port;

enum { ONNX_DATA_LOCATION_EXTERNAL = 1 };

/* Returns false for an unsupported ONNX element type. */
bool clmlp_onnx_decode_type(int64_t code, clmlp_type *type);
int32_t clmlp_onnx_encode_type(clmlp_type type);

void clmlp_onnx_free_model(onnx_model *model);
clmlp_status clmlp_onnx_parse_model(const clmlp_model_source *source, onnx_model **out,
                                    clmlp_error *err);

/* Moves a tensor's data out of `message`, or reads it from its external file. Call it once per
 * message. The message keeps ownership of strings. `bytes_read_by_path` maps each external file's
 * path to the total bytes read from it. */
clmlp_status clmlp_onnx_extract_tensor(onnx_tensor *message, const clmlp_model_source *source,
                                       json_t *bytes_read_by_path, clmlp_tensor **out,
                                       clmlp_error *err);

/* An absent protobuf string field is NULL. */
static inline const char *clmlp_get_string_or_empty(const char *text)
{
    return text ? text : "";
}

#endif
