/* Decides which of a graph's outputs are computed. */
#ifndef CLMLP_FORMATS_ONNX_SELECTION_H
#define CLMLP_FORMATS_ONNX_SELECTION_H

#include "formats/onnx/symbol_table.h"

typedef struct onnx_output_selection {
    onnx_symbol **outputs;
    size_t output_count;
    char **notes; /* one for each omitted output */
    size_t note_count;
    clmlp_memory_pool pool; /* owns all of the above */
} onnx_output_selection;

/* Selects options->outputs, or by default every output that depends on no unsupported operator, and
 * marks their dependencies as needed. Free selection->pool even on failure. */
clmlp_status clmlp_onnx_select_outputs(onnx_symbol_table *table, const clmlp_load_options *options,
                                       onnx_output_selection *selection, clmlp_error *err);

#endif
