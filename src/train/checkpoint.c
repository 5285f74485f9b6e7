/* The file is a header and then arrays of the flat weights' length: the weights, the optimiser's
 * one or two moments, and a fit's best weights if it has any. Numbers are in the machine's byte
 * order. */
#include "train/checkpoint.h"

#include "base/os.h"
#include "base/random.h"

#include <stdlib.h>
#include <string.h>

#define MAGIC "clmlpck1"

enum { MAX_ARRAYS = 4 };

typedef struct checkpoint_header {
    char magic[8];
    uint64_t checksum; /* of the rest of the file */
    uint64_t model_fingerprint;
    uint64_t step_count;
    uint64_t array_count;
    uint64_t fit_fingerprint; /* 0 without a fit */
    uint64_t total_steps, epoch, step, best_epoch;
    double loss;
    clmlp_score validation_score, best_score;
} checkpoint_header;

uint64_t clmlp_hash_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t offset = 0; offset < size; offset += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + offset, clmlp_min(sizeof word, size - offset));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return clmlp_derive_seed(hash, size);
}

#define HASH_NUMBERS(hash, ...)                                                                    \
    clmlp_hash_bytes(hash, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}))

uint64_t clmlp_hash_training_options(const clmlp_trainer *t)
{
    const clmlp_trainer_options *o = &t->options;
    uint64_t hash = HASH_NUMBERS(0, o->learning_rate, o->momentum, o->beta1, o->beta2, o->epsilon,
                                 o->weight_decay, o->clip_norm, o->huber_delta, o->schedule,
                                 (double)o->warmup_steps);
    for (const clmlp_objective_term *term = t->objective.terms;
         term < t->objective.terms + t->objective.term_count; term++)
        hash = HASH_NUMBERS(hash, term->loss, term->weight, (double)term->output_index,
                            term->has_row_weights);
    return hash;
}

static uint64_t hash_op(uint64_t hash, const clmlp_op *op)
{
    hash = HASH_NUMBERS(hash, op->kind, (double)op->width, op->input_major, op->function,
                        op->reduction, (double)op->bag_size);
    for (const clmlp_operand *x = op->operands; x < op->operands + op->operand_count; x++)
        hash = HASH_NUMBERS(hash, x->kind, x->kind == OPERAND_SCALAR ? x->scalar : x->index);
    hash = clmlp_hash_bytes(hash, op->columns, op->columns ? op->width * sizeof *op->columns : 0);
    return clmlp_hash_bytes(hash, &op->grid, sizeof op->grid);
}

/* Covers all of the model except the values that the checkpoint replaces. */
static uint64_t hash_model_structure(const clmlp_trainer *t)
{
    uint64_t hash = clmlp_derive_seed(t->context.config.precision, t->options.optimiser);
    for (size_t i = 0; i < t->model->op_count; i++)
        hash = hash_op(hash, &t->model->ops[i]);
    for (size_t i = 0; i < t->model->parameter_count; i++) {
        const clmlp_tensor *tensor = t->model->parameters[i].tensor;
        hash = t->parameter_offsets[i] == SIZE_MAX
                   ? clmlp_hash_bytes(hash, tensor->data,
                                      tensor->count * clmlp_get_type_size(tensor->type))
                   : clmlp_derive_seed(hash + t->parameter_offsets[i], tensor->count);
    }
    return hash;
}

static size_t collect_state_buffers(const clmlp_trainer *t, const clmlp_fit_checkpoint *fit,
                                    const clmlp_buffer **buffers)
{
    size_t count = 0;
    buffers[count++] = &t->weights;
    buffers[count++] = &t->moments[0];
    if (t->options.optimiser != CLMLP_SGD)
        buffers[count++] = &t->moments[1];
    if (fit && fit->best_weights->memory)
        buffers[count++] = fit->best_weights;
    return count;
}

static size_t count_array_bytes(const clmlp_trainer *t)
{
    return t->weight_count * clmlp_get_type_size(t->context.config.precision);
}

static uint64_t compute_checksum(const checkpoint_header *h, size_t file_size)
{
    return clmlp_hash_bytes(0, &h->model_fingerprint,
                            file_size - offsetof(checkpoint_header, model_fingerprint));
}

static clmlp_status write_file(const char *path, const void *data, size_t size, clmlp_error *err)
{
    clmlp_atomic_file file;
    CLMLP_TRY(clmlp_atomic_file_open(path, &file, err));
    fwrite(data, 1, size, file.stream);
    clmlp_status status = clmlp_atomic_file_commit(&file, err);
    clmlp_atomic_file_close(&file);
    return status;
}

clmlp_status clmlp_save_checkpoint(clmlp_trainer *t, const char *path,
                                   const clmlp_fit_checkpoint *fit, clmlp_error *err)
{
    const clmlp_buffer *buffers[MAX_ARRAYS];
    size_t array_count = collect_state_buffers(t, fit, buffers);
    size_t array_bytes = count_array_bytes(t);
    size_t file_size = sizeof(checkpoint_header) + array_count * array_bytes;
    checkpoint_header *h = malloc(file_size);
    if (!h)
        return CLMLP_NO_MEMORY(err, "the checkpoint");
    const clmlp_fit_checkpoint f = fit ? *fit : (clmlp_fit_checkpoint){0};
    *h = (checkpoint_header){{0},
                             0,
                             hash_model_structure(t),
                             t->step_count,
                             array_count,
                             f.fingerprint,
                             t->options.total_steps,
                             f.progress.epoch,
                             f.progress.step,
                             f.progress.best_epoch,
                             f.progress.loss,
                             f.progress.validation,
                             f.best_score};
    memcpy(h->magic, MAGIC, sizeof h->magic);
    clmlp_status status = CLMLP_OK;
    for (size_t i = 0; status == CLMLP_OK && i < array_count; i++)
        status = clmlp_buffer_enqueue_read(t->context.queue, buffers[i]->memory, 0, array_bytes,
                                           (char *)(h + 1) + i * array_bytes, err);
    status = clmlp_trainer_wait_and_merge_status(t, status, err);
    if (status == CLMLP_OK) {
        h->checksum = compute_checksum(h, file_size);
        status = write_file(path, h, file_size, err);
    }
    free(h);
    return status;
}

/* The caller frees *out, even after a failure. */
static clmlp_status read_file(const clmlp_trainer *t, FILE *file, uint64_t file_size,
                              checkpoint_header **out, clmlp_error *err)
{
    checkpoint_header h = {0};
    if (file_size >= sizeof h)
        CLMLP_TRY(clmlp_file_read(file, 0, &h, sizeof h, err));
    if (memcmp(h.magic, MAGIC, sizeof h.magic) != 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "it is not a checkpoint");
    if (h.model_fingerprint != hash_model_structure(t))
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT,
                          "the checkpoint is of another model, other frozen parameters, another "
                          "optimiser or another precision");
    const clmlp_buffer *buffers[MAX_ARRAYS];
    if (h.array_count > MAX_ARRAYS || h.array_count < collect_state_buffers(t, NULL, buffers) ||
        file_size != sizeof h + h.array_count * count_array_bytes(t))
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "the checkpoint is truncated or corrupt");
    if (!(*out = malloc((size_t)file_size)))
        return CLMLP_NO_MEMORY(err, "the checkpoint");
    CLMLP_TRY(clmlp_file_read(file, 0, *out, (size_t)file_size, err));
    if (h.checksum != compute_checksum(*out, (size_t)file_size))
        return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "the checkpoint is corrupt");
    return CLMLP_OK;
}

static clmlp_status restore_state(clmlp_trainer *t, const checkpoint_header *h,
                                  clmlp_fit_checkpoint *fit, clmlp_error *err)
{
    const clmlp_buffer *buffers[MAX_ARRAYS];
    size_t array_count = collect_state_buffers(t, fit, buffers);
    size_t array_bytes = count_array_bytes(t);
    if (fit && (h->fit_fingerprint != fit->fingerprint || h->array_count != array_count ||
                h->step > fit->progress.steps))
        return CLMLP_FAIL(
            err, CLMLP_ERROR_FORMAT,
            "the checkpoint is of a fit with other examples or options. Delete it to start again");
    clmlp_status status = CLMLP_OK;
    clmlp_trainer_begin_weight_update(t);
    for (size_t i = 0; status == CLMLP_OK && i < array_count; i++)
        status = clmlp_buffer_enqueue_write(t->context.queue, buffers[i]->memory, 0, array_bytes,
                                            (const char *)(h + 1) + i * array_bytes, err);
    t->has_undefined_weights |= status != CLMLP_OK;
    CLMLP_TRY(clmlp_trainer_wait_and_merge_status(t, status, err));
    t->step_count = (size_t)h->step_count;
    t->has_gradient = false;
    if (!fit)
        return CLMLP_OK;
    t->options.total_steps = (size_t)h->total_steps;
    fit->progress =
        (clmlp_fit_progress){(size_t)h->epoch, (size_t)h->step,     fit->progress.steps,
                             h->loss,          h->validation_score, (size_t)h->best_epoch};
    fit->best_score = h->best_score;
    return CLMLP_OK;
}

clmlp_status clmlp_load_checkpoint(clmlp_trainer *t, const char *path, clmlp_fit_checkpoint *fit,
                                   clmlp_error *err)
{
    FILE *file;
    uint64_t file_size;
    checkpoint_header *h = NULL;
    CLMLP_TRY(clmlp_file_open(path, &file, &file_size, err));
    clmlp_status status = read_file(t, file, file_size, &h, err);
    fclose(file);
    if (status == CLMLP_OK)
        status = restore_state(t, h, fit, err);
    free(h);
    if (status != CLMLP_OK)
        clmlp_error_add_prefix(err, "%s", path);
    return status;
}

static clmlp_status check_arguments(const clmlp_trainer *trainer, const char *path,
                                    clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(trainer, err);
    CLMLP_REQUIRE_NON_NULL(path, err);
    return clmlp_check_trainer_usable(trainer, err);
}

clmlp_status clmlp_trainer_save_checkpoint(clmlp_trainer *trainer, const char *path,
                                           clmlp_error *err)
{
    CLMLP_TRY(check_arguments(trainer, path, err));
    return clmlp_save_checkpoint(trainer, path, NULL, err);
}

clmlp_status clmlp_trainer_load_checkpoint(clmlp_trainer *trainer, const char *path,
                                           clmlp_error *err)
{
    CLMLP_TRY(check_arguments(trainer, path, err));
    return clmlp_load_checkpoint(trainer, path, NULL, err);
}
