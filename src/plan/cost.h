/* The cost model that chooses among kernels and tiles on a GPU. It counts in cycles of one core,
 * which is where a work-group runs: a multiprocessor, a work-group processor or an Xe core. */
#ifndef CLMLP_PLAN_COST_H
#define CLMLP_PLAN_COST_H

#include "plan/family.h"

/* Returns the time of the stage, with its prologue, on row_count rows. */
double clmlp_estimate_stage_cycles(const clmlp_stage_request *request, const clmlp_stage *stage,
                                   size_t row_count);

/* Returns the time for the request's row counts, with a penalty for a large layer
 * that leaves most cores idle. It is 0 on a CPU. */
double clmlp_estimate_stage_cost(const clmlp_stage_request *request, const clmlp_stage *stage);

/* A stage's input_partition_count, which 0 leaves to the cost model. */
#define SPLIT_K_TUNING_PARAMETER                                                                   \
    {                                                                                              \
        "input_partition_count", {{NULL, 0}},                                                      \
        {                                                                                          \
            1, 2, 4, 8, 16, 32, 64                                                                 \
        }                                                                                          \
    }

/* Returns true if more input partitions could not use more cores. */
static inline bool clmlp_occupies_all_cores(const clmlp_stage_request *request,
                                            size_t work_group_count)
{
    return work_group_count >= request->profile->rates.core_count;
}

/* Keeps the stage that is longer, or else cheaper, and destroys the other. */
void clmlp_update_best_stage(const clmlp_stage_request *request, clmlp_stage *best,
                             clmlp_stage *candidate);

/* Returns the latency of a load of weights, which depends on whether the model's weights fit the
 * cache. */
double clmlp_get_weight_latency_cycles(const clmlp_stage_request *request);

/* Returns the instructions for one element of an operation that is not a layer. */
double clmlp_estimate_instructions_per_element(const clmlp_op *op);

/* Returns a core's multiply-adds in a cycle, in the model's precision. */
double clmlp_get_fmas_per_cycle(const clmlp_stage_request *request);

#endif
