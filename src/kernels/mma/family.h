/* What the fused training step shares with this family. */
#ifndef CLMLP_KERNELS_MMA_FAMILY_H
#define CLMLP_KERNELS_MMA_FAMILY_H

#include "kernels/matrix/match.h"
#include "kernels/matrix/source.h"

clmlp_layer_estimator clmlp_estimate_mma_layer_cost;

clmlp_matrix_writer clmlp_make_mma_writer(const clmlp_model *model, const clmlp_stage *stage,
                                          clmlp_string_builder *source);

#endif
