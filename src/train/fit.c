/* Epochs of shuffled steps, with validation and early stopping. */
#include "base/os.h"
#include "base/random.h"
#include "model/arrays.h"
#include "train/checkpoint.h"
#include "train/shuffle.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_EPOCHS = 10, DEFAULT_BATCH_ROWS = 128, VALIDATION_BATCH_ROWS = 1024 };
/* The examples are kept on the device if they take at most this part of its memory. */
enum { DEVICE_MEMORY_DIVISOR = 4 };
#define CHECKPOINT_INTERVAL_SECONDS 10

typedef struct fit_state {
    clmlp_trainer *trainer;
    const clmlp_examples *examples;
    clmlp_fit_options options;
    size_t training_row_count;
    void **batch_arrays;  /* a batch of each input, then of the targets */
    clmlp_examples batch; /* of those arrays */
    /* The same for all rows on the device; NULL if they do not fit. */
    clmlp_buffer *buffers;
    clmlp_buffer_view *views;
    clmlp_buffer row_indices;     /* into them, unless they are in order */
    size_t requested_total_steps; /* in the trainer's options, which may be 0 */
    uint64_t fingerprint;
    double last_checkpoint_seconds;
    clmlp_fit_progress progress;
    clmlp_score best_score;
    clmlp_buffer best_weights;
    clmlp_memory_pool pool;
} fit_state;

static const clmlp_score missing_score = {NAN, NAN};

/* Returns 0 for an input without an array. */
static size_t get_row_bytes(const fit_state *f, size_t array_index)
{
    const clmlp_model *model = f->trainer->model;
    if (array_index == model->input_count)
        return f->trainer->objective.target_width * clmlp_get_type_size(f->examples->type);
    const clmlp_port *port = &model->inputs[array_index].port;
    return clmlp_port_needs_caller_array(port)
               ? port->width * clmlp_get_type_size(f->examples->type)
               : 0;
}

static const void *get_example_array(const fit_state *f, size_t array_index)
{
    return array_index < f->trainer->model->input_count ? f->examples->inputs[array_index]
                                                        : f->examples->targets;
}

static clmlp_status upload_examples(fit_state *f, clmlp_error *err)
{
    const clmlp_train_context *context = &f->trainer->context;
    size_t array_count = f->trainer->model->input_count + 1;
    size_t row_count = f->examples->rows;
    size_t max_row_bytes = sizeof(uint32_t);
    uint64_t row_bytes = 0;
    for (size_t i = 0; i < array_count; i++) {
        max_row_bytes = clmlp_max(max_row_bytes, get_row_bytes(f, i));
        row_bytes += get_row_bytes(f, i);
    }
    if (row_count > clmlp_min(context->profile.caps.max_buffer_bytes / max_row_bytes, UINT32_MAX) ||
        row_bytes * row_count > context->profile.caps.memory_bytes / DEVICE_MEMORY_DIVISOR)
        return CLMLP_OK;
    f->views = clmlp_memory_pool_allocate(&f->pool, array_count, sizeof *f->views);
    f->buffers = clmlp_memory_pool_allocate(&f->pool, array_count, sizeof *f->buffers);
    if (!f->views || !f->buffers)
        return CLMLP_NO_MEMORY(err, "the examples");
    for (size_t i = 0; i < array_count; i++) {
        size_t bytes = get_row_bytes(f, i);
        if (bytes)
            CLMLP_TRY(clmlp_buffer_create(context->device, BUFFER_COPY_FROM_HOST, bytes * row_count,
                                          (void *)get_example_array(f, i), &f->buffers[i], err));
        f->views[i] = clmlp_make_packed_view(f->buffers[i].memory,
                                             bytes / clmlp_get_type_size(f->examples->type));
    }
    return f->options.in_order ? CLMLP_OK
                               : clmlp_buffer_reserve(context->device, row_count * sizeof(uint32_t),
                                                      &f->row_indices, err);
}

static uint64_t get_epoch_seed(const fit_state *f, size_t epoch)
{
    return clmlp_derive_seed(f->options.seed, epoch);
}

/* The positions of the rows to train on come first, then those of the rows that are held out. */
static size_t get_row_index(const fit_state *f, size_t position)
{
    return f->options.in_order
               ? position
               : (size_t)get_shuffled_row(position, f->examples->rows, f->training_row_count,
                                          get_epoch_seed(f, 0),
                                          get_epoch_seed(f, f->progress.epoch));
}

/* Stores get_row_index of every position on the device. */
static clmlp_status enqueue_shuffle(fit_state *f, clmlp_error *err)
{
    if (!f->row_indices.memory)
        return CLMLP_OK;
    const uint32_t row_counts[] = {(uint32_t)f->examples->rows, (uint32_t)f->training_row_count};
    const uint64_t seeds[] = {get_epoch_seed(f, 0), get_epoch_seed(f, f->progress.epoch)};
    return ENQUEUE_TRAIN_KERNEL(&f->trainer->context, TRAIN_SHUFFLE_ROWS, f->examples->rows, err,
                                MEMORY_ARGUMENT(f->row_indices.memory),
                                VALUE_ARGUMENT(row_counts[0]), VALUE_ARGUMENT(row_counts[1]),
                                VALUE_ARGUMENT(seeds[0]), VALUE_ARGUMENT(seeds[1]));
}

/* A terminated shuffle would leave indices that are out of range, so it is checked before their
 * use. */
static clmlp_status shuffle_rows(fit_state *f, clmlp_error *err)
{
    return clmlp_trainer_wait_and_merge_status(f->trainer, enqueue_shuffle(f, err), err);
}

static clmlp_batch_source gather_batch(fit_state *f, size_t first_row, size_t row_count)
{
    size_t input_count = f->trainer->model->input_count;
    if (f->buffers)
        return (clmlp_batch_source){row_count, NULL, f->views, f->row_indices.memory, first_row};
    for (size_t row = 0; row < row_count; row++) {
        size_t source_row = get_row_index(f, first_row + row);
        for (size_t i = 0; i <= input_count; i++) {
            size_t bytes = get_row_bytes(f, i);
            if (bytes)
                memcpy((char *)f->batch_arrays[i] + row * bytes,
                       (const char *)get_example_array(f, i) + source_row * bytes, bytes);
        }
    }
    f->batch = (clmlp_examples){f->examples->type, (const void *const *)f->batch_arrays,
                                f->batch_arrays[input_count], row_count};
    return (clmlp_batch_source){row_count, &f->batch};
}

static clmlp_status copy_weights(clmlp_trainer *t, const clmlp_buffer *source,
                                 const clmlp_buffer *destination, clmlp_error *err)
{
    return clmlp_trainer_wait_and_merge_status(
        t, clmlp_buffer_enqueue_copy(t->context.queue, source, destination, err), err);
}

static clmlp_status run_validation(fit_state *f, clmlp_error *err)
{
    clmlp_score mean = {0};
    for (size_t first_row = f->training_row_count; first_row < f->examples->rows;
         first_row += VALIDATION_BATCH_ROWS) {
        clmlp_batch_source batch = gather_batch(
            f, first_row, clmlp_min(VALIDATION_BATCH_ROWS, f->examples->rows - first_row));
        clmlp_score score;
        CLMLP_TRY(clmlp_compute_score(f->trainer, &batch, &score, err));
        double fraction =
            (double)batch.row_count / (double)(f->examples->rows - f->training_row_count);
        mean = (clmlp_score){mean.loss + fraction * score.loss,
                             mean.accuracy + fraction * score.accuracy};
    }
    if (!isfinite(mean.loss))
        return CLMLP_FAIL(err, CLMLP_ERROR_DIVERGED,
                          "after step %zu the validation loss is not finite. Lower the learning "
                          "rate, or look for NaN in the data",
                          f->trainer->step_count);
    f->progress.validation = mean;
    if (mean.loss >= f->best_score.loss)
        return CLMLP_OK;
    f->best_score = mean;
    f->progress.best_epoch = f->progress.epoch;
    return copy_weights(f->trainer, &f->trainer->weights, &f->best_weights, err);
}

static clmlp_status save_checkpoint_if_due(fit_state *f, bool ignores_interval, clmlp_error *err)
{
    double seconds = clmlp_get_monotonic_seconds();
    if (!f->options.checkpoint_path ||
        (!ignores_interval && seconds < f->last_checkpoint_seconds + CHECKPOINT_INTERVAL_SECONDS))
        return CLMLP_OK;
    clmlp_fit_checkpoint fit = {f->fingerprint, f->progress, f->best_score, &f->best_weights};
    CLMLP_TRY(clmlp_save_checkpoint(f->trainer, f->options.checkpoint_path, &fit, err));
    f->last_checkpoint_seconds = clmlp_get_monotonic_seconds();
    return CLMLP_OK;
}

static clmlp_status resume_fit(fit_state *f, clmlp_error *err)
{
    const clmlp_fit_options *o = &f->options;
    if (!o->checkpoint_path)
        return CLMLP_OK;
    const uint64_t settings[] = {o->epochs,
                                 o->batch_rows,
                                 o->seed,
                                 o->in_order,
                                 o->patience,
                                 f->training_row_count,
                                 o->validate_initial_weights,
                                 f->requested_total_steps};
    f->fingerprint =
        clmlp_hash_bytes(clmlp_hash_training_options(f->trainer), settings, sizeof settings);
    for (size_t i = 0; i <= f->trainer->model->input_count; i++)
        f->fingerprint = clmlp_hash_bytes(f->fingerprint, get_example_array(f, i),
                                          get_row_bytes(f, i) * f->examples->rows);
    /* Writing it at once reports an unusable path before any work is lost. */
    if (!clmlp_file_exists(o->checkpoint_path))
        return save_checkpoint_if_due(f, true, err);
    clmlp_fit_checkpoint fit = {f->fingerprint, f->progress, .best_weights = &f->best_weights};
    CLMLP_TRY(clmlp_load_checkpoint(f->trainer, o->checkpoint_path, &fit, err));
    f->progress = fit.progress;
    f->best_score = fit.best_score;
    f->last_checkpoint_seconds = clmlp_get_monotonic_seconds();
    return CLMLP_OK;
}

static bool is_finished(const fit_state *f)
{
    const clmlp_fit_options *o = &f->options;
    const clmlp_fit_progress *p = &f->progress;
    return p->step >= p->steps &&
           (p->epoch >= o->epochs || (o->patience && p->epoch - p->best_epoch >= o->patience));
}

/* Completes the current epoch, or else runs the next one. */
static clmlp_status run_epoch(fit_state *f, bool *should_continue, clmlp_error *err)
{
    const clmlp_fit_options *o = &f->options;
    clmlp_fit_progress *p = &f->progress;
    bool has_validation = f->training_row_count < f->examples->rows;
    if (!p->epoch || p->step == p->steps) {
        *p = (clmlp_fit_progress){p->epoch + 1, 0, p->steps, 0, missing_score, p->best_epoch};
        CLMLP_TRY(shuffle_rows(f, err));
    }
    while (*should_continue && p->step < p->steps) {
        size_t first_row = p->step * o->batch_rows;
        clmlp_batch_source batch =
            gather_batch(f, first_row, clmlp_min(o->batch_rows, f->training_row_count - first_row));
        double loss;
        CLMLP_TRY(clmlp_run_training_step(f->trainer, &batch, &loss, err));
        p->loss +=
            (loss - p->loss) * (double)batch.row_count / (double)(first_row + batch.row_count);
        if (++p->step == p->steps && has_validation)
            CLMLP_TRY(run_validation(f, err));
        *should_continue = (!o->progress || o->progress(o->progress_context, p)) && !is_finished(f);
        CLMLP_TRY(save_checkpoint_if_due(f, !*should_continue, err));
    }
    /* The weights at a stop within an epoch may still be the best. */
    return has_validation && p->step < p->steps ? run_validation(f, err) : CLMLP_OK;
}

static clmlp_status init_fit_state(fit_state *f, clmlp_error *err)
{
    clmlp_fit_options *o = &f->options;
    size_t row_count = f->examples->rows;
    if (!(o->validation >= 0 && o->validation < 1))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "the validation fraction is %g, but must be at least 0 and below 1",
                          o->validation);
    size_t validation_row_count =
        clmlp_max((size_t)round(o->validation * (double)row_count), o->validation > 0);
    f->training_row_count = row_count - clmlp_min(validation_row_count, row_count - 1);
    if (o->patience && f->training_row_count == row_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "stopping early needs rows for validation");
    o->epochs = o->epochs ? o->epochs : DEFAULT_EPOCHS;
    o->batch_rows =
        clmlp_min(o->batch_rows ? o->batch_rows : DEFAULT_BATCH_ROWS, f->training_row_count);
    f->progress.steps = clmlp_divide_up(f->training_row_count, o->batch_rows);

    size_t array_count = f->trainer->model->input_count + 1;
    size_t batch_row_capacity = clmlp_max(
        o->batch_rows, clmlp_min(VALIDATION_BATCH_ROWS, row_count - f->training_row_count));
    f->batch_arrays = clmlp_memory_pool_allocate(&f->pool, array_count, sizeof *f->batch_arrays);
    if (!f->batch_arrays)
        return CLMLP_NO_MEMORY(err, "a batch");
    for (size_t i = 0; i < array_count; i++)
        if (!(f->batch_arrays[i] = clmlp_memory_pool_allocate(&f->pool, batch_row_capacity,
                                                              clmlp_max(get_row_bytes(f, i), 1))))
            return CLMLP_NO_MEMORY(err, "a batch");
    if (f->training_row_count == row_count)
        return CLMLP_OK;
    return clmlp_buffer_create_zeroed(f->trainer->context.device, f->trainer->weights.bytes,
                                      &f->best_weights, err);
}

static clmlp_status run_fit(fit_state *f, clmlp_error *err)
{
    clmlp_trainer *t = f->trainer;
    CLMLP_TRY(init_fit_state(f, err));
    if (!t->options.total_steps)
        t->options.total_steps =
            t->step_count +
            clmlp_min(clmlp_multiply_saturating(f->options.epochs, f->progress.steps),
                      SIZE_MAX / 2);
    bool has_validation = f->training_row_count < f->examples->rows;
    /* Fused steps share a kernel, which is compiled once if it knows both graphs. */
    clmlp_training_graph *graph;
    CLMLP_TRY(clmlp_get_training_graph(t, GRAPH_GRADIENT, &graph, err));
    if (has_validation)
        CLMLP_TRY(clmlp_get_training_graph(t, GRAPH_SCORE, &graph, err));
    CLMLP_TRY(upload_examples(f, err));
    CLMLP_TRY(resume_fit(f, err));
    CLMLP_TRY(shuffle_rows(f, err));
    if (has_validation && f->options.validate_initial_weights && !f->progress.epoch)
        CLMLP_TRY(run_validation(f, err));
    clmlp_status status = CLMLP_OK;
    for (bool should_continue = !is_finished(f); should_continue && status == CLMLP_OK;)
        status = run_epoch(f, &should_continue, err);
    /* These failures leave the device usable, so the best weights need not be lost. */
    if (isnan(f->best_score.loss) ||
        (status != CLMLP_OK && status != CLMLP_ERROR_DIVERGED && status != CLMLP_ERROR_IO))
        return status;
    clmlp_trainer_begin_weight_update(t);
    f->progress.validation = f->best_score;
    CLMLP_TRY(copy_weights(t, &f->best_weights, &t->weights, err));
    return status;
}

clmlp_status clmlp_trainer_fit(clmlp_trainer *trainer, const clmlp_examples *examples,
                               const clmlp_fit_options *options, clmlp_fit_progress *final_progress,
                               clmlp_error *err)
{
    CLMLP_TRY(clmlp_check_examples(trainer, examples, GRAPH_GRADIENT, err));
    fit_state f = {trainer, examples, .best_score = missing_score};
    CLMLP_TRY(CLMLP_COPY_VERSIONED_OPTIONS(&f.options, progress_context, options, err));
    f.requested_total_steps = trainer->options.total_steps;
    clmlp_status status = run_fit(&f, err);
    trainer->options.total_steps = f.requested_total_steps;
    if (final_progress)
        *final_progress = f.progress;
    for (size_t i = 0; f.buffers && i < trainer->model->input_count + 1; i++)
        clmlp_buffer_release(&f.buffers[i]);
    clmlp_buffer_release(&f.row_indices);
    clmlp_buffer_release(&f.best_weights);
    clmlp_memory_pool_free(&f.pool);
    return status;
}
