#include "train/job.h"

#include "suffix.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CLASS_COUNT = 65536, MIN_ROW_COUNT_FOR_VALIDATION = 100 };

static clmlp_status parse_enum_options(training_job *j, clmlp_error *err)
{
    static const char *const loss_names[] = {"mse",           "l1", "huber", "binary-cross-entropy",
                                             "cross-entropy", NULL};
    static const char *const optimiser_names[] = {"adam", "adamw", "sgd", NULL};
    static const char *const schedule_names[] = {"constant", "linear", "cosine", NULL};
    const options *o = j->session.options;
    size_t loss = CLMLP_LOSS_MSE;
    size_t optimiser = CLMLP_ADAM;
    size_t schedule = CLMLP_COSINE;
    CLMLP_TRY(options_parse_choice(o, OPTION_LOSS, loss_names, &loss, err));
    CLMLP_TRY(options_parse_choice(o, OPTION_OPTIMISER, optimiser_names, &optimiser, err));
    CLMLP_TRY(options_parse_choice(o, OPTION_SCHEDULE, schedule_names, &schedule, err));
    j->trainer_options = (clmlp_trainer_options){sizeof j->trainer_options,
                                                 (clmlp_loss)loss,
                                                 .optimiser = (clmlp_optimiser)optimiser,
                                                 .schedule = (clmlp_schedule)schedule,
                                                 .precision = o->net_options.precision,
                                                 .route = o->net_options.route,
                                                 .profile = o->net_options.profile,
                                                 .compute_type = o->net_options.compute_type};
    j->trainer_options.output = o->values[OPTION_OUTPUT_NAME];
    j->trainer_options.freeze = o->values[OPTION_FREEZE];
    j->trainer_options.unfreeze = o->values[OPTION_UNFREEZE];
    j->trainer_options.reproducible = o->values[OPTION_REPRODUCIBLE] != NULL;
    return CLMLP_OK;
}

static clmlp_status parse_numeric_options(training_job *j, clmlp_error *err)
{
    const options *o = j->session.options;
    clmlp_trainer_options *trainer_options = &j->trainer_options;
    clmlp_fit_options *fit_options = &j->fit_options;
    size_t seed = 0;
    *fit_options = (clmlp_fit_options){
        sizeof *fit_options, .epochs = 10, .progress = report_progress, .progress_context = j,
        .validate_initial_weights = o->values[OPTION_FROM_MODEL] != NULL};
    CLMLP_TRY(options_parse_number(o, OPTION_LEARNING_RATE, &trainer_options->learning_rate, err));
    CLMLP_TRY(options_parse_number(o, OPTION_MOMENTUM, &trainer_options->momentum, err));
    CLMLP_TRY(options_parse_number(o, OPTION_WEIGHT_DECAY, &trainer_options->weight_decay, err));
    CLMLP_TRY(options_parse_number(o, OPTION_CLIP, &trainer_options->clip_norm, err));
    CLMLP_TRY(options_parse_number(o, OPTION_VALIDATION, &fit_options->validation, err));
    CLMLP_TRY(options_parse_count(o, OPTION_WARMUP, 0, &trainer_options->warmup_steps, err));
    CLMLP_TRY(options_parse_count(o, OPTION_EPOCHS, 1, &fit_options->epochs, err));
    CLMLP_TRY(options_parse_count(o, OPTION_BATCH, 1, &fit_options->batch_rows, err));
    CLMLP_TRY(options_parse_count(o, OPTION_PATIENCE, 1, &fit_options->patience, err));
    CLMLP_TRY(options_parse_count(o, OPTION_SEED, 0, &seed, err));
    fit_options->seed = seed;
    fit_options->checkpoint_path = o->values[OPTION_CHECKPOINT];
    /* The library interprets 0 as the default value, so an explicit 0 needs handling here. */
    if (o->values[OPTION_LEARNING_RATE] && !trainer_options->learning_rate)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "--rate must be greater than 0, not '%s'",
                          o->values[OPTION_LEARNING_RATE]);
    if (o->values[OPTION_WEIGHT_DECAY] && !trainer_options->weight_decay)
        trainer_options->weight_decay = CLMLP_EXPLICIT_ZERO;
    return CLMLP_OK;
}

static clmlp_status validate_file_options(const options *o, clmlp_error *err)
{
    if (o->column_list_count && o->column_list_count != 2)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "--columns is given %zu time%s. Pass it once for X and once for Y",
                          o->column_list_count, get_plural_suffix(o->column_list_count));
    if (strcmp(o->operands[0], "-") == 0 && strcmp(o->operands[1], "-") == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "X and Y are both '-', but only one can be standard input");
    const char *checkpoint_path = o->values[OPTION_CHECKPOINT];
    if (checkpoint_path &&
        (has_suffix(checkpoint_path, ".onnx") || has_suffix(checkpoint_path, ".svg")))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "--checkpoint is '%s', but a checkpoint is not an .onnx or .svg file",
                          checkpoint_path);
    if (o->values[OPTION_LOSS_CURVE] && !has_suffix(o->values[OPTION_LOSS_CURVE], ".svg"))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "--curve must name a .svg file, not '%s'",
                          o->values[OPTION_LOSS_CURVE]);
    return CLMLP_OK;
}

/* Sets *input_index to the model input that receives X. */
static clmlp_status load_model(training_job *j, size_t *input_index, clmlp_error *err)
{
    session *s = &j->session;
    CLMLP_TRY(session_load_model(s, s->options->values[OPTION_FROM_MODEL], err));
    size_t used_input_count = 0;
    for (size_t i = 0; i < s->info.inputs; i++) {
        used_input_count += !clmlp_model_input(s->model, i)->unused;
        *input_index = clmlp_model_input(s->model, i)->unused ? *input_index : i;
    }
    if (used_input_count != 1)
        return CLMLP_FAIL(err, CLMLP_ERROR_UNSUPPORTED,
                          "the --from model uses %zu inputs, but train supports exactly one",
                          used_input_count);
    for (size_t i = 0;
         !s->options->values[OPTION_LOSS] && find_label_output(s->model) && i < s->info.outputs;
         i++)
        if (!clmlp_model_output(s->model, i)->labels)
            j->trainer_options.loss = clmlp_model_output(s->model, i)->width > 1
                                          ? CLMLP_LOSS_CROSS_ENTROPY
                                          : CLMLP_LOSS_BINARY_CROSS_ENTROPY;
    return CLMLP_OK;
}

static void set_expected_column_names(reader_request *request, const clmlp_port *port)
{
    request->expected_names = port ? port->column_names : NULL;
    request->expected_name_count = port ? port->width : 0;
}

static clmlp_status read_datasets(training_job *j, size_t input_index, clmlp_error *err)
{
    const session *s = &j->session;
    const options *o = s->options;
    bool is_float64 = o->net_options.precision ? o->net_options.precision == CLMLP_PRECISION_FLOAT64
                                               : s->info.precision == CLMLP_FLOAT64;
    reader_request request = {clmlp_model_input(s->model, input_index),
                              is_float64 ? CLMLP_FLOAT64 : CLMLP_FLOAT32,
                              o->text_format,
                              o->column_lists[0],
                              .preserves_file_precision = true,
                              .requires_finite_values = true};
    set_expected_column_names(&request, request.port);
    CLMLP_TRY(dataset_read(o->operands[0], &request, &j->features, err));
    request = (reader_request){NULL,
                               request.type,
                               o->text_format,
                               o->column_lists[1],
                               j->features.reader->batch_shape.rank,
                               is_classification(j) ? MAX_CLASS_COUNT : 0,
                               .preserves_file_precision = true,
                               .requires_finite_values = true};
    set_expected_column_names(&request, find_target_port(j, s->model));
    clmlp_status status = dataset_read(o->operands[1], &request, &j->targets, err);
    if (status == CLMLP_ERROR_FORMAT && j->targets.reader->found_non_numeric_value &&
        !o->values[OPTION_LOSS] && !is_classification(j))
        clmlp_error_add_prefix(
            err, "reading Y as regression targets (for labels, pass --loss cross-entropy)");
    CLMLP_TRY(status);
    /* A field must reproduce all of its samples. */
    if (!o->values[OPTION_VALIDATION] && j->features.row_count >= MIN_ROW_COUNT_FOR_VALIDATION &&
        (!is_neural_field(&j->architecture) || j->fit_options.patience))
        j->fit_options.validation = 0.1;
    return encode_targets(j, err);
}

static clmlp_status prepare_training(training_job *j, clmlp_error *err)
{
    session *s = &j->session;
    CLMLP_TRY(session_open_device(s, err));
    CLMLP_TRY(create_trainer(j, s->model, err));
    clmlp_trainer_info info = clmlp_trainer_describe(j->trainer);
    if (info.target_width != j->targets.width)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "%s has %zu value%s per row, but the model's output has %zu%s",
                          j->targets.reader->name, j->targets.width,
                          get_plural_suffix(j->targets.width), info.target_width,
                          j->targets.width == 1 ? ". For labels, pass --loss cross-entropy" : "");
    print_dataset_summary(j);
    printf("Training %s weights and biases on %s rows, on %s\n", format_count(info.trained).text,
           format_count(j->features.row_count).text, clmlp_device_describe(s->device)->name);
    if (info.frozen)
        printf("%s other constants stay frozen%s\n", format_count(info.frozen).text,
               s->model_path || j->architecture.encoding > ENCODING_HASH_GRID ||
                       j->trainer_options.freeze
                   ? ""
                   : " (the inputs' standardisation)");
    if (j->has_scaled_targets)
        puts("Losses are of the standardised targets");
    if (!s->model_path)
        return CLMLP_OK;
    CLMLP_TRY(check_weights_can_be_saved(j, err));
    clmlp_score score;
    CLMLP_TRY(clmlp_trainer_evaluate(j->trainer, &j->examples, &score, err));
    j->initial_loss = score.loss;
    printf("Loaded weights: loss %.4g\n", score.loss);
    return CLMLP_OK;
}

static clmlp_status run_training_job(training_job *j, clmlp_error *err)
{
    const options *o = j->session.options;
    size_t input_index = 0;
    CLMLP_TRY(parse_architecture_options(o, &j->architecture, err));
    CLMLP_TRY(parse_enum_options(j, err));
    CLMLP_TRY(parse_numeric_options(j, err));
    CLMLP_TRY(validate_file_options(o, err));
    if (o->values[OPTION_FROM_MODEL])
        CLMLP_TRY(load_model(j, &input_index, err));
    CLMLP_TRY(check_output_files_writable(j, err));
    CLMLP_TRY(read_datasets(j, input_index, err));
    CLMLP_TRY(scale_datasets(j, err));
    if (!o->values[OPTION_FROM_MODEL])
        CLMLP_TRY(create_initial_model(j, err));
    const void **inputs =
        clmlp_memory_pool_allocate(&j->pool, j->session.info.inputs + 1, sizeof *inputs);
    if (!inputs)
        return CLMLP_NO_MEMORY(err, "the inputs");
    inputs[input_index] = j->features.values;
    j->examples =
        (clmlp_examples){j->features.type, inputs, j->targets.values, j->features.row_count};
    install_interrupt_handler();
    CLMLP_TRY(prepare_training(j, err));
    clmlp_fit_progress final_progress;
    CLMLP_TRY(clmlp_trainer_fit(j->trainer, &j->examples, &j->fit_options, &final_progress, err));
    progress_clear();
    return save_results(j, &final_progress, err);
}

static clmlp_status run_train_command(const options *o, clmlp_error *err)
{
    /* --output selects the output to train, but the model is loaded with all of its outputs. */
    options session_options = *o;
    session_options.output_count = 0;
    training_job j = {{&session_options}};
    clmlp_status status = run_training_job(&j, err);
    clmlp_trainer_destroy(j.trainer);
    session_destroy(&j.session);
    dataset_destroy(&j.features);
    dataset_destroy(&j.targets);
    free(j.epoch_history);
    clmlp_memory_pool_free(&j.pool);
    return status;
}

const command train_command = {
    .name = "train",
    .synopsis = "X Y -o OUT.onnx (--hidden LIST | --from MODEL) [OPTION]...",
    .summary = "Train a new or a loaded model on the rows of X and the targets or labels in Y",
    .min_operand_count = 2,
    .max_operand_count = 2,
    .accepted_option_mask = OPTION_BIT(OUT_FILE) | MODEL_OPTION_MASK |
                            (NET_OPTION_MASK & ~OPTION_BIT(HALF_WEIGHTS)) |
                            TEXT_FORMAT_OPTION_MASK | TRAINING_OPTION_MASK,
    .output_suffix = ".onnx",
    .run = run_train_command};
