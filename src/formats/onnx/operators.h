/* Looks up a node's operator in the tables of lowering.h, and lowers the node. */
#ifndef CLMLP_FORMATS_ONNX_OPERATORS_H
#define CLMLP_FORMATS_ONNX_OPERATORS_H

#include "formats/onnx/importer.h"

bool clmlp_onnx_is_default_domain(const char *domain);
bool clmlp_onnx_is_node_supported(const onnx_node *node);

/* Lowers a supported node, and sets the symbolic tensor of each output. */
void clmlp_onnx_lower_node(onnx_importer *importer, const onnx_node *node);

#endif
