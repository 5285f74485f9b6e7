/* A plan for a range of row counts, with its kernels and weights on a device. */
#ifndef CLMLP_RUNTIME_PIPELINE_H
#define CLMLP_RUNTIME_PIPELINE_H

#include "plan/tuning_parameters.h"
#include "runtime/workspace.h"

/* What another plan must change, after a failure that one can avoid. */
typedef enum clmlp_fallback {
    FALLBACK_NONE,
    FALLBACK_SHRINK_FAMILY,
    FALLBACK_DISABLE_FAMILY
} clmlp_fallback;

/* How training updates a stage's weights; see train/repacking.h. */
typedef struct clmlp_repacking {
    bool is_built;
    clmlp_buffer square_tiles; /* these three are as in train/gather_plan.h */
    clmlp_buffer vector_indices;
    clmlp_buffer gather_indices;
    uint32_t square_tile_count;
    uint32_t single_vector_count;
    clmlp_buffer packing_tasks;
    size_t packing_task_count;
} clmlp_repacking;

static inline void clmlp_repacking_destroy(clmlp_repacking *repacking)
{
    clmlp_buffer_release(&repacking->square_tiles);
    clmlp_buffer_release(&repacking->vector_indices);
    clmlp_buffer_release(&repacking->gather_indices);
    clmlp_buffer_release(&repacking->packing_tasks);
    *repacking = (clmlp_repacking){0};
}

typedef struct clmlp_built_stage {
    clmlp_kernel *kernel;
    clmlp_kernel *partial_sum_kernel; /* NULL for one input partition */
    clmlp_buffer weights;
    clmlp_buffer large_lookup_table;
    clmlp_repacking repacking;
    size_t max_group_count;
    uint64_t prologue_state;
} clmlp_built_stage;

typedef struct clmlp_pipeline {
    struct clmlp_pipeline *next; /* in the net's list */
    clmlp_workspace *workspace;
    clmlp_row_range row_range;
    clmlp_profile profile; /* the plan's */
    clmlp_plan plan;
    clmlp_built_stage *stages;                 /* NULL until built */
    clmlp_row_range warmed_up_chunk_row_range; /* zeros until warmed up */
    clmlp_fallback fallback;
    size_t failed_family_index;
    size_t weights_version; /* in training; 0 is the model's own */
} clmlp_pipeline;

/* Requires the fields up to `plan`. `existing_pipelines` is a list of pipelines of an equal model;
 * wherever one of them has the same packed weights, its buffer is retained instead of uploaded
 * again. */
clmlp_status clmlp_pipeline_build(clmlp_pipeline *pipeline,
                                  const clmlp_pipeline *existing_pipelines, clmlp_error *err);

/* Returns the device memory that the weights would take once the unbuilt `pipeline` has joined
 * `existing_pipelines`, with the prologues' copies of them. */
uint64_t clmlp_pipeline_count_required_bytes(const clmlp_pipeline *pipeline,
                                             const clmlp_pipeline *existing_pipelines);

/* To replace the weights, release those of every pipeline in a list, then upload them. Clones and
 * queued runs keep the old buffers. */
void clmlp_pipeline_release_weights(clmlp_pipeline *pipeline);
clmlp_status clmlp_pipeline_upload_weights(clmlp_pipeline *pipeline,
                                           const clmlp_pipeline *existing_pipelines,
                                           clmlp_error *err);

/* Runs row_count rows of `port_views` once, and prepares for chunks in that range. A prologue needs
 * room in `port_views` for the largest. */
clmlp_status clmlp_pipeline_warm_up(clmlp_pipeline *pipeline, const clmlp_buffer_view *port_views,
                                    clmlp_row_range chunk_row_range, size_t row_count,
                                    clmlp_error *err);

/* `port_views` has a view of each input, then of each output. */
clmlp_status clmlp_pipeline_enqueue(clmlp_pipeline *pipeline, const clmlp_buffer_view *port_views,
                                    size_t row_count, clmlp_error *err);

/* Frees the pipeline, whether or not it is built. */
void clmlp_pipeline_destroy(clmlp_pipeline *pipeline);

#endif
