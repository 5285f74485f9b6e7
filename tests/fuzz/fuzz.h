/* Functions shared by the libFuzzer targets. tools/fuzz.sh builds and runs the targets. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include "kernels/registry.h"
#include "plan/plan.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

extern clmlp_error last_error;

/* Returns true if status is CLMLP_OK. Otherwise aborts unless last_error has that status and a
 * non-empty message without control characters. */
bool check_success_or_valid_error(clmlp_status status);

/* Writes `data` to `path`, which is relative to the working directory. Returns `path`. */
const char *write_file(const char *path, const uint8_t *data, size_t size);

/* Plans lowered_model, packs its weights and generates its kernel source, which must not contain
 * any name from the model. `variant` selects the route and the row count. */
void plan_and_generate_kernels(clmlp_model *lowered_model, const clmlp_profile *profile,
                               size_t variant);

/* Loads a model from `data`. If that succeeds, runs the operations that need no OpenCL device. */
void load_and_exercise_model(const uint8_t *data, size_t size, const clmlp_load_options *options);

#endif
