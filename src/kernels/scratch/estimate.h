#ifndef CLMLP_KERNELS_SCRATCH_ESTIMATE_H
#define CLMLP_KERNELS_SCRATCH_ESTIMATE_H

#include "kernels/scratch/config.h"

/* Returns the time of a scheduled stage on a GPU. */
clmlp_work_group_cost clmlp_estimate_scratch_cost(const clmlp_stage_request *request,
                                                  const clmlp_stage *stage);

#endif
