/* Saves the trained model and the loss curve, together or not at all. */
#include "job.h"

#include "terminal.h"

#include <math.h>

typedef struct save_state {
    training_job *job;
    output_files files; /* the loss curve; the library writes the model */
    bool should_check_loss;
    double saved_loss;
    bool
        has_loss_increased; /* the file was rejected, because saved_loss exceeds the initial loss */
} save_state;

/* Reports an unusable output path before training starts instead of after it ends. */
clmlp_status check_output_files_writable(const training_job *j, clmlp_error *err)
{
    const options *o = j->session.options;
    output_files files = {&j->session};
    FILE *stream;
    clmlp_status status = output_files_open(&files, o->values[OPTION_OUT_FILE], &stream, err);
    if (status == CLMLP_OK && o->values[OPTION_LOSS_CURVE])
        status = output_files_open(&files, o->values[OPTION_LOSS_CURVE], &stream, err);
    return output_files_close(&files, status);
}

/* The file is scored instead of the trainer's weights, because it may round them to float16. */
static clmlp_status compute_saved_model_loss(training_job *j, const char *path, double *loss,
                                             clmlp_error *err)
{
    clmlp_model *model;
    CLMLP_TRY(clmlp_model_load(path, NULL, &model, err));
    clmlp_status status = create_trainer(j, model, err);
    clmlp_model_destroy(model);
    CLMLP_TRY(status);
    clmlp_score score;
    CLMLP_TRY(clmlp_trainer_evaluate(j->trainer, &j->examples, &score, err));
    *loss = score.loss;
    return CLMLP_OK;
}

/* Runs when the model's file is complete, so that only its rename can still fail. */
static clmlp_status check_saved_loss_and_write_curve(void *context, const char *temporary_path,
                                                     clmlp_error *err)
{
    save_state *s = context;
    if (s->should_check_loss)
        CLMLP_TRY(compute_saved_model_loss(s->job, temporary_path, &s->saved_loss, err));
    s->has_loss_increased = s->should_check_loss && !(s->saved_loss <= s->job->initial_loss);
    if (s->has_loss_increased)
        return CLMLP_FAIL(err, CLMLP_ERROR_DIVERGED, "training raised the loss");
    const char *curve_path = s->job->session.options->values[OPTION_LOSS_CURVE];
    if (curve_path && s->job->recorded_epoch_count)
        CLMLP_TRY(write_loss_curve(s->job, &s->files, curve_path, err));
    return output_files_commit(&s->files, err);
}

static clmlp_status save_model(save_state *s, const clmlp_model *model, clmlp_error *err)
{
    const training_job *j = s->job;
    clmlp_save_options save_options = {sizeof save_options,
                                       j->session.model_path,
                                       j->input_scaling.float64_shifts,
                                       j->target_scaling.float64_shifts,
                                       check_saved_loss_and_write_curve,
                                       s};
    return output_files_close(
        &s->files, clmlp_model_save_with_options(model, j->session.options->values[OPTION_OUT_FILE],
                                                 &save_options, err));
}

static clmlp_status discard_file(void *context, const char *temporary_path, clmlp_error *err)
{
    (void)temporary_path;
    *(bool *)context = true;
    return CLMLP_FAIL(err, CLMLP_ERROR_IO, "the trial file is discarded");
}

clmlp_status check_weights_can_be_saved(const training_job *j, clmlp_error *err)
{
    clmlp_model *model;
    bool is_written = false;
    clmlp_save_options save_options = {
        sizeof save_options, j->session.model_path, NULL, NULL, discard_file, &is_written};
    CLMLP_TRY(clmlp_trainer_model(j->trainer, &model, err));
    clmlp_status status = clmlp_model_save_with_options(
        model, j->session.options->values[OPTION_OUT_FILE], &save_options, err);
    clmlp_model_destroy(model);
    if (status == CLMLP_ERROR_UNSUPPORTED)
        clmlp_error_add_prefix(
            err, "the trained weights could not be saved (--freeze excludes a parameter)");
    return is_written ? CLMLP_OK : status;
}

static clmlp_status save_trained_model(save_state *s, clmlp_error *err)
{
    clmlp_model *model;
    CLMLP_TRY(clmlp_trainer_model(s->job->trainer, &model, err));
    clmlp_status status = s->job->session.model_path
                              ? CLMLP_OK
                              : add_postprocessing_and_column_names(s->job, model, err);
    if (status == CLMLP_OK)
        status = save_model(s, model, err);
    clmlp_model_destroy(model);
    return status;
}

clmlp_status save_results(training_job *j, const clmlp_fit_progress *final_progress,
                          clmlp_error *err)
{
    display_string path = sanitise_for_terminal(j->session.options->values[OPTION_OUT_FILE]);
    save_state s = {j, {&j->session}, j->session.model_path != NULL};
    if (final_progress->epoch < j->fit_options.epochs ||
        final_progress->step < final_progress->steps)
        printf("%s in epoch %zu\n", was_interrupted() ? "Interrupted" : "Stopped early",
               final_progress->epoch);
    if (!final_progress->best_epoch && !isnan(final_progress->validation.loss)) {
        print_notice("no epoch lowered the validation loss, so the loaded weights are kept. A "
                     "lower --rate may help");
    } else {
        clmlp_status status = save_trained_model(&s, err);
        if (status == CLMLP_OK) {
            printf("Saved %s from epoch %zu", path.text,
                   final_progress->best_epoch ? final_progress->best_epoch : final_progress->epoch);
            print_score(final_progress->validation);
        }
        if (!s.has_loss_increased)
            return status;
        print_notice("training raised the loss on all rows from %.4g to %.4g, so the loaded "
                     "weights are kept. A lower --rate may help",
                     j->initial_loss, s.saved_loss);
    }
    s.should_check_loss = false;
    CLMLP_TRY(save_model(&s, j->session.model, err));
    printf("Saved %s with the loaded weights\n", path.text);
    return CLMLP_OK;
}
