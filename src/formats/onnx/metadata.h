/* A model's description and metadata. The column names of a port are stored as the entry
 * "clmlp.columns.PORT", with one name per line. */
#ifndef CLMLP_FORMATS_ONNX_METADATA_H
#define CLMLP_FORMATS_ONNX_METADATA_H

#include "formats/onnx/importer.h"
#include "formats/onnx/writer.h"

/* Copies the metadata to the model, and assigns the column names to their symbol-table entries. */
void clmlp_onnx_import_metadata(onnx_importer *importer, const onnx_model *model_proto);
/* Returns the `width` column names of `symbol`, or NULL. */
const char *const *clmlp_onnx_get_column_names(onnx_importer *importer, const onnx_symbol *symbol,
                                               size_t width);

/* `port_names` holds the ONNX input names, followed by the ONNX output names. */
void clmlp_onnx_export_metadata(onnx_writer *w, const clmlp_model *model,
                                const char *const *port_names, onnx_model *model_proto);

#endif
