#ifndef CLMLP_KERNELS_SCRATCH_LOOP_COUNT_H
#define CLMLP_KERNELS_SCRATCH_LOOP_COUNT_H

#include "kernels/scratch/config.h"

/* Returns an upper bound on one work-item's loop iterations for a tile, for drivers that limit
 * them. */
size_t clmlp_estimate_loop_iterations(const clmlp_model *model, const clmlp_stage *stage);

#endif
