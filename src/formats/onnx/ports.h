/* Converts an ONNX graph's inputs and outputs to ports. */
#ifndef CLMLP_FORMATS_ONNX_PORTS_H
#define CLMLP_FORMATS_ONNX_PORTS_H

#include "formats/onnx/importer.h"

/* Computes the range of the number of leading axes of the needed inputs that can index rows. */
void clmlp_onnx_get_batch_axis_count_range(onnx_importer *importer, size_t *min_batch_axis_count,
                                           size_t *max_batch_axis_count);

/* Reads importer->batch_axis_count and sets importer->declared_batch_axis_sizes. */
void clmlp_onnx_add_inputs(onnx_importer *importer);

/* If `requires_batch_axes`, aborts the import unless the output starts with the inputs' batch axes.
 */
void clmlp_onnx_add_output(onnx_importer *importer, onnx_symbol *symbol, bool requires_batch_axes);

#endif
