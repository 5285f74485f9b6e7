/* Assembles an ONNX graph and writes it. An allocation failure calls longjmp to `abort_target`. */
#ifndef CLMLP_FORMATS_ONNX_WRITER_H
#define CLMLP_FORMATS_ONNX_WRITER_H

#include "formats/onnx/proto.h"

#include <setjmp.h>

typedef struct onnx_destination {
    const char *path;
    size_t max_inline_bytes; /* the file size from which weights are saved as external data */
    clmlp_save_options options;
} onnx_destination;

typedef struct onnx_writer {
    const onnx_destination *destination;
    onnx_graph graph;
    json_t *used_names;      /* maps each name to its last numeric suffix */
    const char *data_path;   /* NULL unless there is external data */
    char **stale_data_paths; /* files that the model being replaced may use */
    size_t stale_data_path_count;
    bool uses_ml_domain;
    bool uses_opset_18; /* instead of 17; set it before writing any node */
    onnx_function **functions;
    size_t function_count;
    clmlp_memory_pool pool;
    jmp_buf abort_target; /* for allocation failures only */
} onnx_writer;

void *clmlp_onnx_writer_allocate(onnx_writer *w, size_t count, size_t size);
/* Takes ownership of the result of an allocation, and returns it. */
void *clmlp_onnx_writer_take_ownership(onnx_writer *w, void *memory);

/* Reserves and returns `base_name`, with a numeric suffix if it is already in use. */
const char *clmlp_onnx_make_unique_name(onnx_writer *w, const char *base_name);

/* Adds a node with one output, named after the operator. `inputs` ends with NULL. */
onnx_node *clmlp_onnx_write_node(onnx_writer *w, const char *type, const char *const *inputs);
#define WRITE_NODE(w, type, ...)                                                                   \
    clmlp_onnx_write_node(w, type, (const char *const[]){__VA_ARGS__, NULL})
#define WRITE_NODE_GET_OUTPUT(w, type, ...) (WRITE_NODE(w, type, __VA_ARGS__)->outputs[0])

/* These set an attribute and return the name of the node's output. */
const char *clmlp_onnx_set_int_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                         int64_t value);
const char *clmlp_onnx_set_axes_attribute(onnx_writer *w, onnx_node *node, int64_t axis);
const char *clmlp_onnx_set_float_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                           float value);
const char *clmlp_onnx_set_tensor_attribute(onnx_writer *w, onnx_node *node, const char *name,
                                            onnx_tensor *value);

/* Returns a tensor without a name. The data is not copied. */
onnx_tensor *clmlp_onnx_create_tensor_message(onnx_writer *w, clmlp_type type, const void *data,
                                              const int64_t *dims, size_t rank);
/* Adds an initializer and returns its name. The data is not copied. */
const char *clmlp_onnx_write_tensor(onnx_writer *w, const char *name, clmlp_type type,
                                    const void *data, const int64_t *dims, size_t rank);
/* These add an initializer with a copy of the data. */
const char *clmlp_onnx_write_int64_list(onnx_writer *w, const int64_t *items, size_t count);
const char *clmlp_onnx_write_scalar(onnx_writer *w, clmlp_type type, double value);

typedef struct onnx_function_start {
    size_t node_count;
    size_t initializer_count;
} onnx_function_start;

onnx_function_start clmlp_onnx_start_function(const onnx_writer *w);
/* Moves the nodes since `start` into a function, and returns its call. Its arguments are `inputs`,
 * then the initializers since `start`, and its result is the last node's. Both lists end with NULL.
 */
onnx_node *clmlp_onnx_finish_function(onnx_writer *w, onnx_function_start start, const char *name,
                                      const char *const *inputs, const char *const *attributes);

/* Adds a node that converts the strings x to int64 indices into port->labels, or to -1. */
const char *clmlp_onnx_write_string_encoder(onnx_writer *w, const char *x, const clmlp_port *port);

void clmlp_onnx_write_port(onnx_writer *w, const clmlp_port *port, const char *name,
                           bool is_output);

ClmlpOnnx__Entry *clmlp_onnx_create_key_value_entry(onnx_writer *w, const char *key,
                                                    const char *value);
/* Returns a new model whose graph is w->graph. */
onnx_model *clmlp_onnx_create_model(onnx_writer *w);

/* Moves large initializers to an external data file if `model` is too large. */
void clmlp_onnx_externalise_tensors(onnx_writer *w, const onnx_model *model);
clmlp_status clmlp_onnx_write_file(onnx_writer *w, const onnx_model *model, clmlp_error *err);
void clmlp_onnx_writer_destroy(onnx_writer *w);

/* export.c */
clmlp_status clmlp_onnx_export_model(const clmlp_model *model, const onnx_destination *destination,
                                     clmlp_error *err);
/* update.c: writes a copy of `source` with the replaced parameters of `model`. */
clmlp_status clmlp_onnx_update_parameters(const clmlp_model *model, clmlp_model_source *source,
                                          const onnx_destination *destination, clmlp_error *err);

/* Like clmlp_model_save, with the graph size at which weights are saved as external data. */
clmlp_status clmlp_save_onnx(const clmlp_model *model, const char *path, size_t max_inline_bytes,
                             clmlp_error *err);

#endif
