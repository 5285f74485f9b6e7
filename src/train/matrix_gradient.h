/* The kernel that computes the weight gradient from the tape on the matrix units. */
#ifndef CLMLP_TRAIN_MATRIX_GRADIENT_H
#define CLMLP_TRAIN_MATRIX_GRADIENT_H

#include "kernels/matrix/config.h"
#include "train/kernels.h"

enum { MAX_MATRIX_WORK_GROUP_SIZE = 256 };

/* Returns the size of a local_matrix of cl/train/outer_products.cl. */
size_t clmlp_count_local_matrix_bytes(const clmlp_matrix_config *config, size_t row_count,
                                      size_t column_count);

/* Here a tile is that of a work-group. Its size is 0 if the kernel does not fit the device. */
clmlp_train_config clmlp_choose_matrix_gradient_config(const clmlp_profile *profile);

/* The caller frees the result, which is NULL when out of memory. */
char *clmlp_generate_matrix_gradient_source(const clmlp_profile *profile);

#endif
