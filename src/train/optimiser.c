/* The optimisers' settings, and the learning rate's schedule. */
#include "train/trainer.h"

#include <math.h>
#include <string.h>

clmlp_status clmlp_resolve_optimiser_options(clmlp_trainer_options *options, clmlp_error *err)
{
    clmlp_trainer_options *o = options;
    if ((unsigned)o->optimiser > CLMLP_SGD)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "invalid options->optimiser %d: expected CLMLP_ADAM, CLMLP_ADAMW or CLMLP_SGD",
            (int)o->optimiser);
    if ((unsigned)o->schedule > CLMLP_COSINE)
        return CLMLP_FAIL(
            err, CLMLP_ERROR_ARGUMENT,
            "invalid options->schedule %d: expected CLMLP_CONSTANT, CLMLP_LINEAR or CLMLP_COSINE",
            (int)o->schedule);
    if (o->momentum && o->momentum != CLMLP_EXPLICIT_ZERO && o->optimiser != CLMLP_SGD)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "momentum is for SGD; Adam has beta1");
    const struct {
        const char *name;
        double *value;
        double default_value;
        double limit;
        bool must_be_positive;
    } fields[] = {
        {"learning_rate", &o->learning_rate, o->optimiser == CLMLP_SGD ? 1e-2 : 1e-3, INFINITY},
        {"momentum", &o->momentum, 0, 1},
        {"beta1", &o->beta1, 0.9, 1},
        {"beta2", &o->beta2, 0.999, 1},
        {"epsilon", &o->epsilon, 1e-8, INFINITY, true},
        {"weight_decay", &o->weight_decay, o->optimiser == CLMLP_ADAMW ? 1e-2 : 0, INFINITY},
        {"clip_norm", &o->clip_norm, 0, INFINITY},
        {"huber_delta", &o->huber_delta, 1, INFINITY, true},
    };
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(fields); i++) {
        double value = *fields[i].value;
        if (!(value >= 0 && value < fields[i].limit))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "%s is %g, but must be at least 0 and below %g", fields[i].name,
                              value, fields[i].limit);
        if (value == CLMLP_EXPLICIT_ZERO && fields[i].must_be_positive)
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                              "%s is CLMLP_EXPLICIT_ZERO, but must be greater than 0",
                              fields[i].name);
        *fields[i].value = value == CLMLP_EXPLICIT_ZERO ? 0
                           : value                      ? value
                                                        : fields[i].default_value;
    }
    return CLMLP_OK;
}

/* For the step after step_count others. */
static double compute_learning_rate_factor(const clmlp_trainer_options *o, size_t step_count)
{
    if (step_count < o->warmup_steps)
        return (double)(step_count + 1) / (double)o->warmup_steps;
    if (o->schedule == CLMLP_CONSTANT)
        return 1;
    if (step_count >= o->total_steps)
        return 0;
    double progress =
        (double)(step_count - o->warmup_steps) / (double)(o->total_steps - o->warmup_steps);
    return o->schedule == CLMLP_LINEAR ? 1 - progress : (1 + cos(M_PI * progress)) / 2;
}

/* Both update kernels start with the same arguments, and end with extra_arguments. */
static clmlp_status enqueue_update_kernel(clmlp_trainer *t, clmlp_train_kernel_id kernel,
                                          size_t iteration_count,
                                          const clmlp_kernel_argument *extra_arguments,
                                          size_t extra_argument_count, clmlp_error *err)
{
    enum { COMMON_ARGUMENT_COUNT = 8, MAX_EXTRA_ARGUMENT_COUNT = 8 };
    const clmlp_trainer_options *o = &t->options;
    if (o->schedule != CLMLP_CONSTANT && !o->total_steps)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "outside a fit, a schedule needs total_steps");
    bool is_adam = o->optimiser != CLMLP_SGD;
    bool is_decoupled = o->optimiser == CLMLP_ADAMW;
    double learning_rate = o->learning_rate * compute_learning_rate_factor(o, t->step_count);
    double step = (double)(t->step_count + 1);
    /* In the order of optimiser_settings in cl/train/optimiser.cl. */
    const double values[] = {is_adam ? learning_rate / (1 - pow(o->beta1, step)) : learning_rate,
                             is_decoupled ? 1 - learning_rate * o->weight_decay : 1,
                             is_decoupled ? 0 : o->weight_decay,
                             o->clip_norm,
                             is_adam ? o->beta1 : o->momentum,
                             is_adam ? 1 - o->beta1 : 1,
                             o->beta2,
                             is_adam ? 1 - o->beta2 : 0,
                             o->epsilon,
                             1 / sqrt(1 - pow(o->beta2, step))};
    clmlp_train_context *context = &t->context;
    double settings[CLMLP_ARRAY_LENGTH(values)];
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(values); i++)
        clmlp_element_set(context->config.precision, settings, i, values[i]);
    clmlp_kernel_argument arguments[COMMON_ARGUMENT_COUNT + MAX_EXTRA_ARGUMENT_COUNT] = {
        MEMORY_ARGUMENT(t->weights.memory),
        MEMORY_ARGUMENT(t->moments[0].memory),
        MEMORY_ARGUMENT(t->moments[1].memory),
        VALUE_ARGUMENT(context->vector_count),
        VALUE_ARGUMENT(context->dense_weight_vector_count),
        MEMORY_ARGUMENT(context->table_dirty_flags.memory),
        MEMORY_ARGUMENT(t->gradient.memory),
        {CLMLP_ARRAY_LENGTH(values) * clmlp_get_type_size(context->config.precision), settings}};
    memcpy(arguments + COMMON_ARGUMENT_COUNT, extra_arguments,
           extra_argument_count * sizeof *arguments);
    clmlp_trainer_begin_weight_update(t);
    CLMLP_TRY(clmlp_enqueue_train_kernel(context, kernel, iteration_count, arguments,
                                         COMMON_ARGUMENT_COUNT + extra_argument_count, err));
    context->is_table_gradient_clear = true;
    return CLMLP_OK;
}

clmlp_status clmlp_optimiser_enqueue(clmlp_trainer *t, clmlp_error *err)
{
    clmlp_train_context *context = &t->context;
    const clmlp_kernel_argument arguments[] = {MEMORY_ARGUMENT(context->sums_of_squares.memory),
                                               VALUE_ARGUMENT(context->sum_of_squares_count)};
    return enqueue_update_kernel(t, TRAIN_UPDATE_WEIGHTS, context->vector_count, arguments,
                                 CLMLP_ARRAY_LENGTH(arguments), err);
}

clmlp_status clmlp_optimiser_enqueue_fused(clmlp_trainer *t, clmlp_fused_update *update,
                                           size_t partition_count, double scale, clmlp_error *err)
{
    clmlp_train_context *context = &t->context;
    uint32_t partition_count_argument = (uint32_t)partition_count;
    double scale_argument;
    clmlp_element_set(context->config.precision, &scale_argument, 0, scale);
    const clmlp_kernel_argument arguments[] = {
        MEMORY_ARGUMENT(update->partial_gradients.memory),
        VALUE_ARGUMENT(partition_count_argument),
        {clmlp_get_type_size(context->config.precision), &scale_argument},
        MEMORY_ARGUMENT(update->packed_weights.memory),
        MEMORY_ARGUMENT(update->tasks.memory),
        VALUE_ARGUMENT(update->task_count),
        MEMORY_ARGUMENT(update->packing_entries.memory),
        VALUE_ARGUMENT(update->float16s_per_weight)};
    size_t iteration_count = clmlp_max(update->task_count * context->config.work_group_size,
                                       context->vector_count - context->dense_weight_vector_count);
    CLMLP_TRY(enqueue_update_kernel(t, TRAIN_REDUCE_UPDATE_AND_PACK, iteration_count, arguments,
                                    CLMLP_ARRAY_LENGTH(arguments), err));
    update->weights_version = t->weights_version;
    context->sum_of_squares_count = 0;
    return CLMLP_OK;
}
