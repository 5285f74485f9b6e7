#include "arrays.h"
#include "module.h"

#include <time.h>

/* Taking the GIL from a busy thread takes 5 ms, which is longer than many training steps. */
#define CALLBACK_INTERVAL_SECONDS 0.1

/* An "O&" converter for an option whose 0 would otherwise select the default. */
static int convert_number_with_explicit_zero(PyObject *number, double *out)
{
    *out = PyFloat_AsDouble(number);
    *out = *out == 0 ? CLMLP_EXPLICIT_ZERO : *out;
    return !PyErr_Occurred();
}

static PyObject *create_trainer(PyObject *Py_UNUSED(module), PyObject *arguments,
                                PyObject *keywords)
{
    /* clang-format off */
    static char *keyword_names[] = {
        "", "", "loss", "huber_delta", "output",
        "optimiser", "learning_rate", "momentum", "beta1", "beta2", "epsilon", "weight_decay",
        "clip_norm", "schedule", "warmup_step_count", "total_step_count",
        "precision", "route", "profile", "freeze", "unfreeze", "reproducible", NULL};
    /* clang-format on */
    clmlp_device *device;
    clmlp_model *model;
    clmlp_trainer_options options = {sizeof options};
    enumeration_argument loss = {"loss",
                                 {[CLMLP_LOSS_MSE] = "mse",
                                  [CLMLP_LOSS_L1] = "l1",
                                  [CLMLP_LOSS_HUBER] = "huber",
                                  [CLMLP_LOSS_BINARY_CROSS_ENTROPY] = "binary-cross-entropy",
                                  [CLMLP_LOSS_CROSS_ENTROPY] = "cross-entropy"}};
    enumeration_argument optimiser = {
        "optimiser", {[CLMLP_ADAM] = "adam", [CLMLP_ADAMW] = "adamw", [CLMLP_SGD] = "sgd"}};
    enumeration_argument schedule = {
        "schedule",
        {[CLMLP_CONSTANT] = "constant", [CLMLP_LINEAR] = "linear", [CLMLP_COSINE] = "cosine"}};
    enumeration_argument precision = make_precision_enumeration();
    enumeration_argument route = make_route_enumeration();
    int is_reproducible = 0;
    if (!PyArg_ParseTupleAndKeywords(
            arguments, keywords, "O&O&|$O&O&zO&O&dO&O&O&O&dO&nnO&O&zzzp:Trainer", keyword_names,
            unwrap_device, &device, unwrap_model, &model, convert_enumeration, &loss,
            convert_number_with_explicit_zero, &options.huber_delta, &options.output,
            convert_enumeration, &optimiser, convert_number_with_explicit_zero,
            &options.learning_rate, &options.momentum, convert_number_with_explicit_zero,
            &options.beta1, convert_number_with_explicit_zero, &options.beta2,
            convert_number_with_explicit_zero, &options.epsilon, convert_number_with_explicit_zero,
            &options.weight_decay, &options.clip_norm, convert_enumeration, &schedule,
            &options.warmup_steps, &options.total_steps, convert_enumeration, &precision,
            convert_enumeration, &route, &options.profile, &options.freeze, &options.unfreeze,
            &is_reproducible))
        return NULL;
    options.loss = loss.value;
    options.optimiser = optimiser.value;
    options.schedule = schedule.value;
    options.precision = precision.value;
    options.route = route.value;
    options.reproducible = is_reproducible;
    clmlp_error err;
    clmlp_status status;
    clmlp_trainer *trainer;
    WITHOUT_GIL(status = clmlp_trainer_create(device, model, &options, &trainer, &err));
    return status == CLMLP_OK ? wrap_trainer(trainer, PyTuple_GetItem(arguments, 0))
                              : raise_error(&err);
}

static PyObject *describe_trainer(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_trainer *trainer;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_trainer, &trainer))
        return NULL;
    clmlp_trainer_info info = clmlp_trainer_describe(trainer);
    return Py_BuildValue("sn", clmlp_type_name(info.precision), info.target_width);
}

static PyObject *copy_trained_model(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    clmlp_trainer *trainer;
    if (!PyArg_ParseTuple(arguments, "O&", unwrap_trainer, &trainer))
        return NULL;
    clmlp_error err;
    clmlp_status status;
    clmlp_model *model;
    WITHOUT_GIL(status = clmlp_trainer_model(trainer, &model, &err));
    return status == CLMLP_OK ? wrap_model(model) : raise_error(&err);
}

static PyObject *
call_checkpoint_function(PyObject *arguments,
                         __typeof__(clmlp_trainer_save_checkpoint) *checkpoint_function)
{
    clmlp_trainer *trainer;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", unwrap_trainer, &trainer, &path))
        return NULL;
    clmlp_error err;
    clmlp_status status;
    WITHOUT_GIL(status = checkpoint_function(trainer, path, &err));
    return get_none_or_raise(status, &err);
}

static PyObject *save_checkpoint(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return call_checkpoint_function(arguments, clmlp_trainer_save_checkpoint);
}

static PyObject *load_checkpoint(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    return call_checkpoint_function(arguments, clmlp_trainer_load_checkpoint);
}

typedef struct training_batch {
    clmlp_trainer *trainer;
    array_list arrays; /* the inputs, then the targets */
    clmlp_examples examples;
} training_batch;

/* An "O&" converter from (trainer, its model, arrays, row_count). Zero-initialise `batch`, and
 * release its arrays even on failure. */
static int acquire_batch(PyObject *tuple, training_batch *batch)
{
    clmlp_model *model;
    PyObject *arrays;
    size_t row_count;
    if (!PyArg_ParseTuple(tuple, "O&O&On", unwrap_trainer, &batch->trainer, unwrap_model, &model,
                          &arrays, &row_count))
        return 0;
    clmlp_trainer_info info = clmlp_trainer_describe(batch->trainer);
    size_t input_count = clmlp_model_describe(model).inputs;
    if (!acquire_arrays(&batch->arrays, arrays, false) ||
        !check_port_sizes(&batch->arrays, model, false, row_count) ||
        !check_array_size(&batch->arrays, input_count, row_count, info.target_width) ||
        !check_element_types(&batch->arrays, info.precision))
        return 0;
    batch->examples =
        (clmlp_examples){info.precision, (const void *const *)batch->arrays.data_pointers,
                         batch->arrays.data_pointers[input_count], row_count};
    return 1;
}

static PyObject *run_step(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    training_batch batch = {0};
    PyObject *result = NULL;
    if (PyArg_ParseTuple(arguments, "O&", acquire_batch, &batch)) {
        clmlp_error err;
        clmlp_status status;
        double loss;
        WITHOUT_GIL(status = clmlp_trainer_step(batch.trainer, &batch.examples, &loss, &err));
        result = status == CLMLP_OK ? PyFloat_FromDouble(loss) : raise_error(&err);
    }
    release_arrays(&batch.arrays);
    return result;
}

static PyObject *evaluate_batch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    training_batch batch = {0};
    PyObject *result = NULL;
    if (PyArg_ParseTuple(arguments, "O&", acquire_batch, &batch)) {
        clmlp_error err;
        clmlp_status status;
        clmlp_score score;
        WITHOUT_GIL(status = clmlp_trainer_evaluate(batch.trainer, &batch.examples, &score, &err));
        result = status == CLMLP_OK ? Py_BuildValue("dd", score.loss, score.accuracy)
                                    : raise_error(&err);
    }
    release_arrays(&batch.arrays);
    return result;
}

typedef struct progress_context {
    PyObject *callback;
    PyThreadState *thread_state;
    double last_callback_seconds;
} progress_context;

/* Python runs its signal handlers in the callback. An exception stops the fit and stays set. */
static bool report_progress(void *opaque_context, const clmlp_fit_progress *progress)
{
    progress_context *context = opaque_context;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double seconds = (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
    if (progress->step < progress->steps &&
        seconds < context->last_callback_seconds + CALLBACK_INTERVAL_SECONDS)
        return true;
    context->last_callback_seconds = seconds;
    PyEval_RestoreThread(context->thread_state);
    PyObject *result =
        PyObject_CallFunction(context->callback, "nnndddn", progress->epoch, progress->step,
                              progress->steps, progress->loss, progress->validation.loss,
                              progress->validation.accuracy, progress->best_epoch);
    bool should_continue = result == Py_True;
    Py_XDECREF(result);
    context->thread_state = PyEval_SaveThread();
    return should_continue;
}

static PyObject *run_fit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    training_batch batch = {0};
    progress_context context = {0};
    clmlp_fit_options options = {sizeof options, .progress = report_progress,
                                 .progress_context = &context};
    unsigned long long seed;
    int should_shuffle;
    Py_ssize_t path_length;
    PyObject *result = NULL;
    if (PyArg_ParseTuple(arguments, "O&nnKpdnz#O", acquire_batch, &batch, &options.epochs,
                         &options.batch_rows, &seed, &should_shuffle, &options.validation,
                         &options.patience, &options.checkpoint_path, &path_length,
                         &context.callback)) {
        options.seed = seed;
        options.in_order = !should_shuffle;
        clmlp_error err;
        context.thread_state = PyEval_SaveThread();
        clmlp_status status =
            clmlp_trainer_fit(batch.trainer, &batch.examples, &options, NULL, &err);
        PyEval_RestoreThread(context.thread_state);
        result = PyErr_Occurred() ? NULL : get_none_or_raise(status, &err);
    }
    release_arrays(&batch.arrays);
    return result;
}

PyMethodDef trainer_methods[] = {
    KEYWORD_METHOD(create_trainer),
    POSITIONAL_METHOD(describe_trainer),
    POSITIONAL_METHOD(copy_trained_model),
    POSITIONAL_METHOD(save_checkpoint),
    POSITIONAL_METHOD(load_checkpoint),
    POSITIONAL_METHOD(run_step),
    POSITIONAL_METHOD(evaluate_batch),
    POSITIONAL_METHOD(run_fit),
    {0},
};
