/* Updates the weight buffer of a net's stage from the trainer's flat array. Layers for the matrix
 * units are scaled and split by a kernel of their own, and all other weights are gathered. */
#ifndef CLMLP_TRAIN_REPACKING_H
#define CLMLP_TRAIN_REPACKING_H

#include "runtime/pipeline.h"
#include "train/kernels.h"

/* Does nothing if `repacking` is built. */
clmlp_status clmlp_repacking_build(clmlp_train_context *context, const clmlp_model *model,
                                   const clmlp_stage *stage, clmlp_repacking *repacking,
                                   clmlp_error *err);

clmlp_status clmlp_repacking_enqueue(clmlp_train_context *context, const clmlp_repacking *repacking,
                                     const clmlp_buffer *packed_weights,
                                     const clmlp_buffer *flat_weights, clmlp_error *err);

/* The caller frees the result, which is NULL when out of memory. */
char *clmlp_generate_packing_source(const clmlp_profile *profile);

#endif
