#ifndef CLMLP_MODEL_PARAMETERS_H
#define CLMLP_MODEL_PARAMETERS_H

#include "model/graph.h"

/* Replaces the tensor instead of modifying it, because other models may share it. The new tensor is
 * float64 only if model->precision or `precision` is. */
clmlp_status clmlp_replace_parameter(clmlp_model *model, const clmlp_values *values,
                                     clmlp_type precision, clmlp_error *err);

/* Rounds the weights of dense layers to float16, unless they are float16 or bfloat16 already. */
clmlp_status clmlp_convert_weights_to_float16(clmlp_model *model, clmlp_error *err);

#endif
