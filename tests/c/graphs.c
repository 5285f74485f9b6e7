/* Seeded random graphs with every kind of operation. CLMLP_TEST_GRAPHS sets the graph count. */
#include "support.h"

#include <stdio.h>

START_TEST(random_graphs_match_reference)
{
    enum { GENERATION_STEP_COUNT = 14, AFFINE_PROBABILITY_TENTHS = 4 };
    clmlp_model *model =
        create_random_graph((uint64_t)_i / 2, GENERATION_STEP_COUNT, AFFINE_PROBABILITY_TENTHS);
    assert_matches_reference(create_fused_or_matvec_net(_i, model), model, _i % 2 ? 3 : 37);
}
END_TEST

/* Each element of a row is mean + scale * x, for a random x in [-2, 2]. */
static const struct {
    double mean, scale;
} extreme_rows[] = {{1e4, 1},      {1e7, 1},  {0, 1e4},   {0, 1e19}, {1e25, 1e20},
                    {-1e30, 1e30}, {0, 1e35}, {0, 1e-25}, {0, 1}};

START_TEST(norms_softmax_and_argmax_match_reference_at_extremes)
{
    enum { WIDTH = 37, ROW_COUNT = CLMLP_ARRAY_LENGTH(extreme_rows) + 2 };
    clmlp_builder b = clmlp_builder_create(CLMLP_FLOAT32, &err);
    clmlp_operand x = add_input(&b, WIDTH);
    add_output(&b, clmlp_build_argmax(&b, x, 1));
    add_output(&b, clmlp_build_normalization(&b, x, 1, true, 1e-5));
    add_output(&b, clmlp_build_normalization(&b, x, 1, false, 1e-5));
    clmlp_operand sum_of_squares =
        clmlp_build_reduce(&b, REDUCE_SUM, BUILD_MAP(&b, FN_MUL, x, x), 1);
    add_output(&b, BUILD_MAP(&b, FN_DIV, x, BUILD_MAP(&b, FN_SQRT, sum_of_squares)));
    add_output(&b, clmlp_build_softmax(&b, x, 1, false));
    add_output(&b, clmlp_build_softmax(&b, x, 1, true));
    clmlp_model *model = finish_model(&b);
    batch *samples = create_random_batch(model, CLMLP_FLOAT32, ROW_COUNT);
    float(*values)[WIDTH] = samples->inputs[0];
    for (size_t row = 0; row < CLMLP_ARRAY_LENGTH(extreme_rows); row++)
        for (size_t i = 0; i < WIDTH; i++)
            values[row][i] =
                (float)(extreme_rows[row].mean + extreme_rows[row].scale * values[row][i]);
    values[ROW_COUNT - 2][20] = NAN;
    values[ROW_COUNT - 1][7] = values[ROW_COUNT - 1][30] = 9;
    double max_error;
    ASSERT_OK(batch_run_on_net(samples, create_fused_or_matvec_net(_i, model), &err));
    ASSERT_OK(measure_max_relative_error(samples, &max_error, &err));
    ck_assert_double_le(max_error, 1e-6);
    ck_assert(batch_get_output(samples, 0, ROW_COUNT - 2, 0) == -1 &&
              batch_get_output(samples, 0, ROW_COUNT - 1, 0) == 7);
    if (getenv("CLMLP_TEST_PRINT_ERRORS"))
        printf("float32 norms_and_softmax %.2g\n", max_error);
}
END_TEST

Suite *graphs_suite(void)
{
    Suite *suite = suite_create("graphs");
    TCase *tests = add_test_case(suite);
    tcase_add_loop_test(tests, random_graphs_match_reference, 0, 2 * get_random_graph_count(2));
    tcase_add_loop_test(tests, norms_softmax_and_argmax_match_reference_at_extremes, 0, 2);
    return suite;
}
