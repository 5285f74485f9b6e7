/* A value of strings holds indices into the vocabulary, which has every string that the graph's
 * nodes compare with or produce. Any other string is -1. */
#ifndef CLMLP_FORMATS_ONNX_VOCABULARY_H
#define CLMLP_FORMATS_ONNX_VOCABULARY_H

#include "formats/onnx/symbolic_tensor.h"

/* Returns a constant list of distinct strings, in strcmp order. */
const symbolic_tensor *clmlp_onnx_get_vocabulary(onnx_importer *importer);

/* Returns -1 if the vocabulary lacks `text`. */
double clmlp_onnx_encode_string(onnx_importer *importer, const char *text);

/* Returns the float32 indices of a tensor of strings. */
const symbolic_tensor *clmlp_onnx_encode_strings(onnx_importer *importer, const symbolic_tensor *t);

#endif
