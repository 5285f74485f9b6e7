#ifndef CLMLP_TRAIN_CHECKPOINT_H
#define CLMLP_TRAIN_CHECKPOINT_H

#include "train/trainer.h"

/* What a fit adds to a checkpoint. */
typedef struct clmlp_fit_checkpoint {
    uint64_t fingerprint; /* of the examples and the options, which a load requires to be equal */
    clmlp_fit_progress progress;
    clmlp_score best_score;
    const clmlp_buffer *best_weights; /* has no memory without a validation set */
} clmlp_fit_checkpoint;

/* `fit` may be NULL. A load that fails on the file's content leaves the trainer unchanged. */
clmlp_status clmlp_save_checkpoint(clmlp_trainer *t, const char *path,
                                   const clmlp_fit_checkpoint *fit, clmlp_error *err);
clmlp_status clmlp_load_checkpoint(clmlp_trainer *t, const char *path, clmlp_fit_checkpoint *fit,
                                   clmlp_error *err);

uint64_t clmlp_hash_bytes(uint64_t hash, const void *data, size_t size);
/* Covers the optimiser's settings, the schedule and the loss. */
uint64_t clmlp_hash_training_options(const clmlp_trainer *t);

#endif
