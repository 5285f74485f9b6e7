/* cl/train/shuffle.cl, compiled for the host. */
#ifndef CLMLP_TRAIN_SHUFFLE_H
#define CLMLP_TRAIN_SHUFFLE_H

#include <stdint.h>

#define ulong uint64_t
#define INLINE static inline
#include "cl/train/shuffle.cl"
#undef ulong
#undef INLINE

#endif
