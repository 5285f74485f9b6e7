/* Shared fixtures and assertions. Check forks for each test, and OpenCL drivers do not survive a
 * fork, so the device is opened only inside a test. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "model/compose.h"
#include "random_model.h"
#include "runtime/net.h"

#include <check.h>
#include <clmlp/opencl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

extern clmlp_error err;

#define ASSERT_OK(call) ck_assert_msg((call) == CLMLP_OK, "%s", err.message)

/* Asserts that `call` returns the status `expected` and that err.message contains
 * message_substring. */
#define ASSERT_FAILS_WITH(call, expected, message_substring)                                       \
    do {                                                                                           \
        clmlp_status actual = (call);                                                              \
        ck_assert_msg(actual == (expected) && err.status == (expected) &&                          \
                          strstr(err.message, message_substring),                                  \
                      "unexpected status %d or message \"%s\"", actual,                            \
                      actual ? err.message : "");                                                  \
    } while (0)

/* Check has no skipped state, so main counts these tests apart from those that pass. */
#define SKIP_UNLESS(condition, reason)                                                             \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            record_skipped_test(tcase_name(), reason);                                             \
            return;                                                                                \
        }                                                                                          \
    } while (0)

#define SKIP_IF_UNSUPPORTED_FLOAT64(is_float64)                                                    \
    SKIP_UNLESS(!(is_float64) || get_test_device()->info.float64, "the device has no float64")

void record_skipped_test(const char *test_name, const char *reason);

#define LAYER_WIDTHS(...) ((const size_t[]){__VA_ARGS__, 0})

/* Adds a test case whose teardown destroys the device, models, nets and batches that the functions
 * below return. */
TCase *add_test_case(Suite *suite);

/* Returns the device that CLMLP_DEVICE selects, or else the best OpenCL device without dispatch to
 * the host. Fails the test if it cannot be opened. */
clmlp_device *get_test_device(void);
clmlp_device *open_test_device(const char *selector);
clmlp_net *create_net_on_device(clmlp_device *device, const clmlp_model *model,
                                clmlp_net_options options);
/* Creates an OpenCL queue on that device, which the caller releases. */
cl_command_queue create_test_queue(cl_command_queue_properties properties);
/* Registers `model` for destruction at teardown, and returns it. */
clmlp_model *register_model_for_teardown(clmlp_model *model);
clmlp_model *create_random_mlp(const size_t *widths, clmlp_activation hidden_activation,
                               clmlp_activation output_activation);
/* options.profile defaults to CLMLP_TEST_PROFILE, and then to the device's profile. */
clmlp_net *create_net(const clmlp_model *model, clmlp_net_options options);
/* Uses CLMLP_ROUTE_FUSED if route_index is even, and CLMLP_ROUTE_MATVEC if it is odd. */
clmlp_net *create_fused_or_matvec_net(int route_index, const clmlp_model *model);
batch *create_random_batch(const clmlp_model *model, clmlp_type type, size_t row_count);

/* Runs `net` on row_count seeded random rows. Asserts that the outputs match the float64 reference
 * of `model` and that the guard bytes are intact. */
void assert_matches_reference(clmlp_net *net, const clmlp_model *model, size_t row_count);
/* Asserts that the float64 reference outputs of `a` and `b` match within `tolerance`. */
void assert_models_equivalent(const clmlp_model *a, const clmlp_model *b, double tolerance);

/* These three functions query the plan for a run of row_count rows. */
size_t count_stages(clmlp_net *net, size_t row_count);
clmlp_stage_info get_stage_info(clmlp_net *net, size_t row_count, size_t stage_index);
clmlp_pipeline *get_pipeline(clmlp_net *net, size_t row_count);

/* Returns CLMLP_TEST_PROFILE, or else the device's profile if it has matrix units, or else one that
 * is emulated. */
const char *choose_matrix_unit_profile(void);

/* Sets the tuning parameter `name` in every kernel family that has it. */
void set_tuning_parameter(clmlp_profile *profile, const char *name, size_t value);
/* Disables every kernel family except `name`. */
void enable_only_kernel_family(clmlp_profile *profile, const char *name);
/* Runs the net on `family_name` alone, with its first layer's inputs divided among four
 * work-groups. */
void assert_split_k_layer_matches_reference(clmlp_net *net, const char *family_name);

/* ---- Graphs ---- */

clmlp_operand add_input(clmlp_builder *b, size_t width);
void add_output(clmlp_builder *b, clmlp_operand value);
/* Adds a parameter of `count` values, uniformly distributed within max_deviation of `mean`. */
clmlp_operand add_random_parameter(clmlp_builder *b, size_t count, double mean,
                                   double max_deviation, uint64_t *seed);
clmlp_operand add_random_dense(clmlp_builder *b, clmlp_operand x, size_t width, uint64_t *seed);
/* One weight in extreme_weight_interval is 127 or -128, and the others are at most 64 in magnitude.
 */
clmlp_operand add_int8_layer(clmlp_builder *b, clmlp_operand x, size_t width,
                             size_t extreme_weight_interval, uint64_t *seed);
clmlp_model *finish_model(clmlp_builder *b);

/* Returns a random graph with branches, joins and every continuous kind of operation. Each of its
 * step_count steps is drawn from the affine operations with probability affine_probability_tenths
 * / 10. */
clmlp_model *create_random_graph(uint64_t seed, size_t step_count,
                                 size_t affine_probability_tenths);

/* Adds outputs with embeddings, a one-hot encoding, an int8 layer, a hash grid and optionally
 * random values. They round only the inputs, so that every precision makes the same decisions. */
void append_lookup_and_quantized_outputs(clmlp_model *model, bool has_random_values,
                                         uint64_t *seed);

/* Returns the number of random graphs to test: CLMLP_TEST_GRAPHS, or default_count if it is
 * unset. */
int get_random_graph_count(int default_count);

/* The build defines SUITES as a sequence of SUITE(name), one for each test suite. */
#define SUITE(name) Suite *name##_suite(void);
SUITES
#undef SUITE

#endif
