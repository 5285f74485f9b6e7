/* Host arrays for every input and output of a model, with one element type. */
#ifndef CLI_BATCH_H
#define CLI_BATCH_H

#include "base/element.h"
#include "base/error.h"
#include "base/memory.h"

typedef struct batch {
    const clmlp_model *model;
    clmlp_model_info info;
    clmlp_type type;
    size_t capacity;
    size_t row_count;
    void **inputs;
    void **outputs;                  /* initialised to NaN, with guard bytes on both sides */
    clmlp_random_state random_state; /* at the start of its last run */
    clmlp_memory_pool pool;
} batch;

/* Returns the row count at which a batch for `model` occupies a few megabytes. */
size_t get_batch_capacity(const clmlp_model *model);

/* Call batch_destroy() even if this fails. */
clmlp_status batch_create(const clmlp_model *model, clmlp_type type, size_t capacity, batch *b,
                          clmlp_error *err);
void batch_destroy(batch *b);

clmlp_status batch_run_on_net(batch *b, clmlp_net *net, clmlp_error *err);

/* Copies the inputs of `b` to `reference` and evaluates the model on the host. `reference` must be
 * a float64 batch with a capacity of at least b->row_count. */
clmlp_status batch_evaluate_reference(const batch *b, batch *reference, clmlp_error *err);

/* Returns one element of an output, which may be computed or constant. */
double batch_get_output(const batch *b, size_t output_index, size_t row, size_t column);

/* Returns true if the guard bytes before and after every output are intact. */
bool batch_has_intact_guard_bytes(const batch *b);

/* The maximum relative error of a float32 result against the float64 reference. */
#define FLOAT32_TOLERANCE 1e-4

/* Returns |actual - expected| / (1 + scale). If either value is not finite, returns 0 when they are
 * equal or both NaN, and infinity otherwise. */
double compute_relative_error(double actual, double expected, double scale);

#endif
