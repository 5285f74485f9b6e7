#ifndef CLMLP_MODEL_REFERENCE_H
#define CLMLP_MODEL_REFERENCE_H

#include "model/graph.h"

double clmlp_evaluate_reduction(clmlp_reduction reduction, const double *x, size_t count);

#endif
