/* Reads the inputs and attributes of the importer's current node, and sets its outputs. */
#ifndef CLMLP_FORMATS_ONNX_NODE_H
#define CLMLP_FORMATS_ONNX_NODE_H

#include "formats/onnx/symbolic_tensor.h"

const symbolic_tensor *clmlp_onnx_resolve_symbol(onnx_importer *importer, onnx_symbol *symbol);
const symbolic_tensor *clmlp_onnx_load_constant(onnx_importer *importer, onnx_symbol *symbol,
                                                onnx_tensor *message);
const symbolic_tensor *clmlp_onnx_get_input(onnx_importer *importer, size_t input_index);
const symbolic_tensor *clmlp_onnx_get_optional_input(onnx_importer *importer, size_t input_index);
/* Sets an additional output. A lowering function returns output 0. */
void clmlp_onnx_set_output(onnx_importer *importer, size_t output_index,
                           const symbolic_tensor *result);

const onnx_attribute *clmlp_onnx_find_attribute(const onnx_importer *importer, const char *name);
int64_t clmlp_onnx_get_int_attribute(const onnx_importer *importer, const char *name,
                                     int64_t default_value);
double clmlp_onnx_get_float_attribute(const onnx_importer *importer, const char *name,
                                      float default_value);
const char *clmlp_onnx_get_string_attribute(onnx_importer *importer, const char *name,
                                            const char *default_value);

typedef struct int_list {
    const int64_t *items;
    size_t count;
    bool is_present;
} int_list;

/* Reads a list that is attribute `name` in older opsets, and input `input_index` in newer ones. */
int_list clmlp_onnx_get_int_list(onnx_importer *importer, const char *name, size_t input_index);
#define NO_INPUT_INDEX SIZE_MAX

/* Resolves a negative axis, and checks it against the rank. */
size_t clmlp_onnx_resolve_axis(onnx_importer *importer, int64_t signed_axis, size_t rank);
/* Resolves each axis of the list, and returns them as a bit mask. */
unsigned clmlp_onnx_resolve_axis_mask(onnx_importer *importer, int_list signed_axes, size_t rank);

#endif
