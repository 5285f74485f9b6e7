/* A fit or a sequence of steps continues from a checkpoint to the same weights. */
#include "base/os.h"
#include "trainers.h"

#include <unistd.h>

enum { ROW_COUNT = 100 };

static float example_values[4 * ROW_COUNT];
static const void *inputs[] = {example_values};
static const clmlp_examples examples = {CLMLP_FLOAT32, inputs,
                                        example_values + (size_t)3 * ROW_COUNT, ROW_COUNT};
static char checkpoint_path[32];

static clmlp_trainer *create_sample_trainer(clmlp_optimiser optimiser)
{
    uint64_t seed = 0;
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(example_values); i++)
        example_values[i] = (float)clmlp_draw_signed_uniform(&seed);
    snprintf(checkpoint_path, sizeof checkpoint_path, "/tmp/clmlp-checkpoint-%d", (int)getpid());
    return create_trainer(create_random_mlp(LAYER_WIDTHS(3, 8, 1), CLMLP_TANH, CLMLP_IDENTITY),
                          (clmlp_trainer_options){.optimiser = optimiser,
                                                  .learning_rate = 0.05,
                                                  .schedule = CLMLP_COSINE,
                                                  .total_steps = 30});
}

static bool count_down_steps(void *context, const clmlp_fit_progress *progress)
{
    (void)progress;
    return --*(size_t *)context > 0;
}

/* An epoch has five steps, so some runs stop at its end. The last one has no step left. */
START_TEST(interrupted_fit_gives_the_same_weights)
{
    clmlp_trainer *uninterrupted_trainer = create_sample_trainer(CLMLP_ADAM);
    clmlp_fit_options options = {sizeof options, 6, 16, .validation = 0.2};
    clmlp_fit_progress expected_progress;
    ASSERT_OK(
        clmlp_trainer_fit(uninterrupted_trainer, &examples, &options, &expected_progress, &err));
    size_t remaining_step_count;
    options.checkpoint_path = checkpoint_path;
    options.progress = count_down_steps;
    options.progress_context = &remaining_step_count;
    for (size_t run_index = 0; run_index < 5; run_index++) {
        clmlp_trainer *trainer = create_sample_trainer(CLMLP_ADAM);
        clmlp_fit_progress progress;
        remaining_step_count = (size_t[]){3, 7, 12, 100, 100}[run_index];
        ASSERT_OK(clmlp_trainer_fit(trainer, &examples, &options, &progress, &err));
        ck_assert_uint_eq(remaining_step_count, ((size_t[]){0, 0, 0, 92, 100})[run_index]);
        if (run_index >= 3) {
            assert_models_equivalent(get_trained_model(trainer),
                                     get_trained_model(uninterrupted_trainer), 0);
            ck_assert_double_eq(progress.validation.loss, expected_progress.validation.loss);
        }
        clmlp_trainer_destroy(trainer);
    }
    example_values[7] += 1;
    ASSERT_FAILS_WITH(clmlp_trainer_fit(uninterrupted_trainer, &examples, &options, NULL, &err),
                      CLMLP_ERROR_FORMAT, "other examples");
    clmlp_file_remove(checkpoint_path);
    clmlp_trainer_destroy(uninterrupted_trainer);
}
END_TEST

START_TEST(checkpoint_restores_the_optimiser_and_rejects_other_files)
{
    clmlp_trainer *trainers[] = {create_sample_trainer(CLMLP_ADAM),
                                 create_sample_trainer(CLMLP_ADAM),
                                 create_sample_trainer(CLMLP_SGD)};
    ASSERT_OK(clmlp_trainer_step(trainers[0], &examples, NULL, &err));
    ASSERT_OK(clmlp_trainer_save_checkpoint(trainers[0], checkpoint_path, &err));
    ASSERT_OK(clmlp_trainer_load_checkpoint(trainers[1], checkpoint_path, &err));
    ASSERT_FAILS_WITH(clmlp_trainer_load_checkpoint(trainers[2], checkpoint_path, &err),
                      CLMLP_ERROR_FORMAT, "another optimiser");
    trainers[1]->model->ops[2].function = FN_SIGMOID;
    ASSERT_FAILS_WITH(clmlp_trainer_load_checkpoint(trainers[1], checkpoint_path, &err),
                      CLMLP_ERROR_FORMAT, "another model");
    trainers[1]->model->ops[2].function = FN_TANH;
    FILE *file = fopen(checkpoint_path, "r+b");
    ck_assert(file && fseek(file, -9, SEEK_END) == 0 && fputs("changed", file) >= 0 &&
              fclose(file) == 0);
    ASSERT_FAILS_WITH(clmlp_trainer_load_checkpoint(trainers[1], checkpoint_path, &err),
                      CLMLP_ERROR_FORMAT, "corrupt");
    clmlp_file_remove(checkpoint_path);
    for (size_t i = 0; i < 2; i++)
        ASSERT_OK(clmlp_trainer_step(trainers[i], &examples, NULL, &err));
    assert_models_equivalent(get_trained_model(trainers[0]), get_trained_model(trainers[1]), 0);
    for (size_t i = 0; i < 3; i++)
        clmlp_trainer_destroy(trainers[i]);
}
END_TEST

static bool diverge_in_third_epoch(void *trainer, const clmlp_fit_progress *progress)
{
    if (progress->epoch == 3)
        ((clmlp_trainer *)trainer)->options.learning_rate = 1e30;
    return true;
}

START_TEST(diverged_fit_ends_with_the_best_weights)
{
    clmlp_trainer *trainer = create_sample_trainer(CLMLP_SGD);
    clmlp_fit_options options = {sizeof options,
                                 6,
                                 16,
                                 .validation = 0.2,
                                 .progress = diverge_in_third_epoch,
                                 .progress_context = trainer};
    clmlp_score score;
    ASSERT_FAILS_WITH(clmlp_trainer_fit(trainer, &examples, &options, NULL, &err),
                      CLMLP_ERROR_DIVERGED, "at step");
    ASSERT_OK(clmlp_trainer_evaluate(trainer, &examples, &score, &err));
    ck_assert_double_lt(score.loss, 2);
    clmlp_trainer_destroy(trainer);
}
END_TEST

Suite *checkpoints_suite(void)
{
    Suite *suite = suite_create("checkpoints");
    TCase *tests = add_test_case(suite);
    tcase_add_test(tests, interrupted_fit_gives_the_same_weights);
    tcase_add_test(tests, checkpoint_restores_the_optimiser_and_rejects_other_files);
    tcase_add_test(tests, diverged_fit_ends_with_the_best_weights);
    return suite;
}
