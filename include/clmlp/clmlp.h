/* clmlp: feedforward networks on any OpenCL 1.2 device, and on the host.
 *
 * Errors     A function that can fail returns a clmlp_status. On failure it also fills *err,
 *            unless `err` is NULL. The library never prints, exits or aborts.
 * Ownership  The caller destroys every object that is returned through `out`. *out is NULL on
 *            failure. The library does not retain pointers to the caller's arrays or strings.
 *            Pointers returned by a model are valid until the model is modified or destroyed.
 * Options    A NULL `options` selects all defaults, and a zero field selects that field's default.
 *            Set struct_size to the sizeof the struct, so that the program stays compatible when
 *            a later version appends fields.
 * Threads    Unless a function states otherwise, any number of threads may concurrently use a
 *            device, or an object that is passed as const. Any other object requires exclusive
 *            access during the call. A net is therefore used by one thread at a time, and
 *            separate nets may run concurrently.
 */
#ifndef CLMLP_CLMLP_H
#define CLMLP_CLMLP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(CLMLP_BUILDING)
#define CLMLP_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define CLMLP_API __attribute__((visibility("default")))
#else
#define CLMLP_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clmlp_device clmlp_device;
typedef struct clmlp_model clmlp_model;
typedef struct clmlp_net clmlp_net;

CLMLP_API const char *clmlp_version(void);

/* ---- Errors ---- */

typedef enum clmlp_status {
    CLMLP_OK = 0,
    CLMLP_ERROR_ARGUMENT,    /* an argument is invalid */
    CLMLP_ERROR_MEMORY,      /* the host is out of memory */
    CLMLP_ERROR_IO,          /* a file cannot be read or written */
    CLMLP_ERROR_FORMAT,      /* a file is corrupt, or is not a model */
    CLMLP_ERROR_UNSUPPORTED, /* a valid model that clmlp or the device cannot run */
    CLMLP_ERROR_LIMIT,       /* a size exceeds a documented limit */
    CLMLP_ERROR_NO_DEVICE,   /* no driver, no device, or none that matches the selector */
    CLMLP_ERROR_OPENCL,      /* the driver or CLBlast reported a failure */
    CLMLP_ERROR_DIVERGED     /* in training, a loss or a gradient is not finite */
} clmlp_status;

typedef struct clmlp_error {
    clmlp_status status;
    char message[2048];
} clmlp_error;

/* ---- Devices ---- */

typedef enum clmlp_device_kind {
    CLMLP_DEVICE_GPU,
    CLMLP_DEVICE_CPU,
    CLMLP_DEVICE_OTHER
} clmlp_device_kind;

typedef struct clmlp_device_info {
    size_t index; /* index in clmlp_device_list, or SIZE_MAX; in decimal, a valid selector */
    char name[256];
    char platform[256];
    char version[256]; /* the OpenCL version */
    char driver[256];
    const char *profile; /* the name of the device's default kernel profile */
    clmlp_device_kind kind;
    unsigned compute_units;
    uint64_t memory_bytes;
    bool float64;
    /* False if unavailable, older than OpenCL 1.2, or without a compiler or 64-bit integers. */
    bool usable;
} clmlp_device_info;

/* Writes up to `capacity` devices, from all platforms, to `devices`, and sets *device_count to the
 * total number. If there is no device, it fails with a message that says which driver to
 * install. */
CLMLP_API clmlp_status clmlp_device_list(clmlp_device_info *devices, size_t capacity,
                                         size_t *device_count, clmlp_error *err);

/* Opens the device that matches `selector`: a decimal index, "gpu", "cpu", or a case-insensitive
 * substring of a device or platform name. "host" selects the calling thread, which needs no driver
 * but cannot train. If `selector` is NULL or "", the environment variable CLMLP_DEVICE is used.
 *
 * If that is not set either, the device is automatic, and needs no driver. Its nets run host arrays
 * on the host, or on the best GPU or else CPU device where that is faster. The driver starts when
 * something first needs it. */
CLMLP_API clmlp_status clmlp_device_open(const char *selector, clmlp_device **out,
                                         clmlp_error *err);

/* Describes the OpenCL device, or the host if there is none. It starts an automatic device's
 * driver. The returned pointer is valid until `device` is destroyed. */
CLMLP_API const clmlp_device_info *clmlp_device_describe(const clmlp_device *device);

typedef enum clmlp_log_level {
    CLMLP_LOG_INFO,   /* a program was compiled or read from the cache, or a net was timed */
    CLMLP_LOG_WARNING /* a recoverable failure, which affects only performance */
} clmlp_log_level;

typedef struct clmlp_device_options {
    size_t struct_size;
    /* Called with log_context on the thread that produces the message, so calls may be concurrent.
     * `message` is valid until the callback returns. The callback must not call clmlp. */
    void (*log)(void *context, clmlp_log_level level, const char *message);
    void *log_context;
    /* Compiled programs are cached on disk unless no_cache is true. If cache_folder is NULL, the
     * environment variable CLMLP_CACHE gives the directory, or disables the cache if it is "off".
     * If that is not set, the directory is "clmlp" in the user's cache directory. */
    bool no_cache;
    const char *cache_folder;
    uint64_t cache_bytes; /* size limit, 256 MiB by default; the oldest entries are evicted */
    /* The most threads that share a long run on the host, including the caller. The default is the
     * environment variable CLMLP_HOST_THREADS, or else 1 for "host" and otherwise every processor.
     * It is read only if struct_size is set. */
    size_t host_thread_count;
} clmlp_device_options;

/* Replaces all the options of `device`. After a change of host_thread_count, prepare its nets
 * again. Threads: no other call may be using `device` or its nets. */
CLMLP_API clmlp_status clmlp_device_configure(clmlp_device *device,
                                              const clmlp_device_options *options,
                                              clmlp_error *err);

/* Destroys `device`, whose nets must already be destroyed. Accepts NULL.
 * Threads: no other call may be using `device`. */
CLMLP_API void clmlp_device_destroy(clmlp_device *device);

/* ---- Building a model ---- */

typedef enum clmlp_activation {
    CLMLP_IDENTITY,
    CLMLP_RELU,
    CLMLP_LEAKY_RELU, /* parameter: the slope below zero, 0.01 by default */
    CLMLP_ELU,        /* parameter: alpha, 1 by default */
    CLMLP_SIGMOID,
    CLMLP_TANH,
    CLMLP_GELU,
    CLMLP_GELU_TANH,
    CLMLP_SILU,
    CLMLP_SOFTPLUS,
    CLMLP_SINE, /* parameter: the frequency in sin(frequency * x), 1 by default */
    CLMLP_SOFTMAX,
    CLMLP_LOG_SOFTMAX
} clmlp_activation;

/* Returns the name of `activation` as used in clmlp_load_options.layers, or NULL if `activation` is
 * out of range. */
CLMLP_API const char *clmlp_activation_name(clmlp_activation activation);

/* Creates a float32 model with no layers and `input_width` values per row. */
CLMLP_API clmlp_status clmlp_model_create(size_t input_width, clmlp_model **out, clmlp_error *err);

/* Appends h = activation(W x + b) to the model's output, of which there must be exactly one.
 * `weights` is [output_width][input_width], where input_width is the model's current output width.
 * `bias` is [output_width] or NULL. On failure, `model` is unchanged. */
CLMLP_API clmlp_status clmlp_model_add_dense(clmlp_model *model, size_t output_width,
                                             const float *weights, const float *bias,
                                             clmlp_activation activation, clmlp_error *err);

/* Appends `activation` with an explicit `parameter`, which is ignored if the activation has
 * none. */
CLMLP_API clmlp_status clmlp_model_add_activation(clmlp_model *model, clmlp_activation activation,
                                                  float parameter, clmlp_error *err);

typedef enum clmlp_initialiser {
    CLMLP_INITIALISE_AUTO,  /* He for ReLU and similar activations, otherwise Glorot */
    CLMLP_INITIALISE_HE,    /* uniform, with variance 2 / input_width */
    CLMLP_INITIALISE_GLOROT /* uniform, with variance 2 / (input_width + output_width) */
} clmlp_initialiser;

/* Like clmlp_model_add_dense, with random weights and a zero bias. The same `seed` may be used for
 * all layers of a model, and gives the same weights on every machine. */
CLMLP_API clmlp_status clmlp_model_add_random_dense(clmlp_model *model, size_t output_width,
                                                    clmlp_activation activation,
                                                    clmlp_initialiser initialiser, uint64_t seed,
                                                    clmlp_error *err);

/* Appends x * scale + shift. `scale` and `shift` have one value per column; either may be NULL. */
CLMLP_API clmlp_status clmlp_model_add_affine(clmlp_model *model, const float *scale,
                                              const float *shift, clmlp_error *err);

/* Appends a SIREN (Sitzmann et al. 2020) with its initialisation: `layer_count` dense layers, each
 * but the last followed by sin(frequency * x). Its inputs should lie in [-1, 1]. */
CLMLP_API clmlp_status clmlp_model_add_siren(clmlp_model *model, const size_t *widths,
                                             size_t layer_count, float frequency, uint64_t seed,
                                             clmlp_error *err);

typedef struct clmlp_hash_grid_options {
    size_t struct_size;
    size_t level_count;   /* up to 32; 16 by default */
    size_t feature_count; /* for each level; up to 8, and 2 by default */
    size_t
        log2_level_rows;   /* a level with more vertices hashes them; up to 24, and 19 by default */
    size_t min_resolution; /* cells along each axis of the first level; 16 by default */
    size_t max_resolution; /* the same for the last level; up to 2^20, and 512 by default */
    bool smoothstep;       /* instead of linear interpolation, so that the gradient is continuous */
    uint64_t seed;
} clmlp_hash_grid_options;

/* Appends a trainable multiresolution hash grid (Müller et al. 2022), which turns 1 to 4 columns
 * into level_count * feature_count. Each coordinate is clamped to [0, 1]. */
CLMLP_API clmlp_status clmlp_model_add_hash_grid(clmlp_model *model,
                                                 const clmlp_hash_grid_options *options,
                                                 clmlp_error *err);

/* Appends sin(2 pi B x) and then cos(2 pi B x). B has `frequency_count` rows of random values with
 * the standard deviation `scale`, and is frozen in training. */
CLMLP_API clmlp_status clmlp_model_add_fourier_features(clmlp_model *model, size_t frequency_count,
                                                        double scale, uint64_t seed,
                                                        clmlp_error *err);

/* Appends the degree_count^2 real spherical harmonics of a unit vector of 3 columns, with the
 * Condon-Shortley phase. degree_count is from 1 to 4. */
CLMLP_API clmlp_status clmlp_model_add_spherical_harmonics(clmlp_model *model, size_t degree_count,
                                                           clmlp_error *err);

/* Adds the output `name` to any model. `expression` is in terms of its ports, as in
 * "sqrt(sum(gradient(output, input)^2)) - 1". The manual's page on training has the syntax. */
CLMLP_API clmlp_status clmlp_model_add_expression(clmlp_model *model, const char *name,
                                                  const char *expression, clmlp_error *err);

/* Converts `model` to a classifier with two outputs: "label", the entry of `labels` for the column
 * with the maximum value, and "probability", the previous output. If that output has width 1, it is
 * the probability of the second of two labels. If all labels are integers, they are saved as
 * integers. */
CLMLP_API clmlp_status clmlp_model_add_labels(clmlp_model *model, const char *const *labels,
                                              size_t label_count, clmlp_error *err);

/* Sets clmlp_port.column_names for the input or output `port_name`. `name_count` must equal the
 * port's width, and each name must be UTF-8 without a line feed. The names are saved with the
 * model. Appending an operation removes the names of the output. */
CLMLP_API clmlp_status clmlp_model_set_column_names(clmlp_model *model, const char *port_name,
                                                    const char *const *names, size_t name_count,
                                                    clmlp_error *err);

/* Accepts NULL. */
CLMLP_API void clmlp_model_destroy(clmlp_model *model);

/* ---- Loading and saving ---- */

typedef struct clmlp_load_options {
    size_t struct_size;
    /* The names of the outputs to load, in order. By default, all computable outputs are loaded. */
    const char *const *outputs;
    size_t output_count;
    /* For safetensors: the layers in order, as in "fc1:relu,fc2:leaky_relu:0.2,head:none". */
    const char *layers;
    /* For clmlp_model_load_memory: the directory that contains the ONNX external data. */
    const char *data_folder;
} clmlp_load_options;

/* These load an ONNX or safetensors model. The format is detected from the content. */
CLMLP_API clmlp_status clmlp_model_load(const char *path, const clmlp_load_options *options,
                                        clmlp_model **out, clmlp_error *err);
CLMLP_API clmlp_status clmlp_model_load_memory(const void *bytes, size_t size,
                                               const clmlp_load_options *options, clmlp_model **out,
                                               clmlp_error *err);

/* Saves `model` as ONNX, replacing `path` atomically. Weights of about 2 GiB or more are written to
 * an external data file in the same directory. */
CLMLP_API clmlp_status clmlp_model_save(const clmlp_model *model, const char *path,
                                        clmlp_error *err);

typedef struct clmlp_save_options {
    size_t struct_size;
    /* The file from which the model, or the model that a trainer or a net copied, was loaded. If
     * that is ONNX, the saved file is a copy of it in which only the replaced parameters differ,
     * rounded to their types in the file. The offsets are then not allowed. */
    const char *source_path;
    /* One value per column of the first input and of the first output, or NULL. The saved port is
     * float64, and its offsets are subtracted from the input or added to the output in float64. A
     * float32 model can thus serve columns such as timestamps, which float32 would round. */
    const double *input_offsets;
    const double *output_offsets;
    /* Called with verify_context when the file is complete and can be loaded from `temporary_path`.
     * If it fails, `path` is not replaced and its status is returned. */
    clmlp_status (*verify)(void *context, const char *temporary_path, clmlp_error *err);
    void *verify_context;
} clmlp_save_options;

CLMLP_API clmlp_status clmlp_model_save_with_options(const clmlp_model *model, const char *path,
                                                     const clmlp_save_options *options,
                                                     clmlp_error *err);

/* ---- Inspecting a model ---- */

typedef enum clmlp_type {
    CLMLP_FLOAT32,
    CLMLP_FLOAT64,
    CLMLP_FLOAT16,
    CLMLP_BFLOAT16,
    CLMLP_INT8,
    CLMLP_INT16,
    CLMLP_INT32,
    CLMLP_INT64,
    CLMLP_UINT8,
    CLMLP_UINT16,
    CLMLP_UINT32,
    CLMLP_UINT64,
    CLMLP_BOOL,
    CLMLP_STRING
} clmlp_type;

CLMLP_API const char *clmlp_type_name(clmlp_type type);

typedef enum clmlp_precision {
    CLMLP_PRECISION_MODEL,
    CLMLP_PRECISION_FLOAT32,
    CLMLP_PRECISION_FLOAT64
} clmlp_precision;

#define CLMLP_MAX_RANK 8

/* An input or an output of a model. At run time, its array is [row_count][width], in the net's
 * precision. */
typedef struct clmlp_port {
    const char *name;
    size_t width;
    /* The type and shape in the model file. The first row_axes axes are flattened into rows, and
     * their entries in `shape` are -1. */
    clmlp_type type;
    size_t rank;
    size_t row_axes;
    int64_t shape[CLMLP_MAX_RANK];
    /* True for an input that no output depends on. Such an input needs no array. */
    bool unused;
    /* For an output that depends on no input, its `width` values; otherwise NULL. Such an output
     * needs no array. */
    const double *constant;
    /* Non-NULL for a class output, whose array holds indices into `labels`, or -1 for a row that
     * contains NaN. Numeric labels are decimal strings. An input of strings has, in strcmp order,
     * those that the model knows, and -1 in its array stands for any other. */
    const char *const *labels;
    size_t label_count;
    /* The names of the `width` table columns that the port was trained on, or NULL. */
    const char *const *column_names;
    /* True for an input that the model uses as indices, categories or integers, and so must not be
     * rounded to the net's precision. */
    bool requires_exact_integers;
} clmlp_port;

/* Returns what the array of the input `port` holds for the string `text`. NULL gives -1. */
CLMLP_API int64_t clmlp_port_encode_string(const clmlp_port *port, const char *text);

typedef struct clmlp_model_info {
    size_t inputs;
    size_t outputs;
    size_t layers; /* the number of dense layers */
    uint64_t parameters;
    uint64_t flops_per_row; /* 2 per weight, plus 1 per element of every other operation */
    clmlp_type precision;   /* CLMLP_FLOAT32 or CLMLP_FLOAT64 */
} clmlp_model_info;

CLMLP_API clmlp_model_info clmlp_model_describe(const clmlp_model *model);

/* These return NULL if `index` is out of range. A note is a message that names a part of the model
 * file that was omitted. A data path is the path of an external data file that was read. */
CLMLP_API const clmlp_port *clmlp_model_input(const clmlp_model *model, size_t index);
CLMLP_API const clmlp_port *clmlp_model_output(const clmlp_model *model, size_t index);
CLMLP_API const char *clmlp_model_note(const clmlp_model *model, size_t index);
CLMLP_API const char *clmlp_model_get_data_path(const clmlp_model *model, size_t index);

#define CLMLP_MAX_LINKS 8

/* The first CLMLP_MAX_LINKS sources of a value. A source below clmlp_model_info.inputs is an input
 * index. Any other is clmlp_model_info.inputs plus a layer index. */
typedef struct clmlp_links {
    size_t count;
    size_t sources[CLMLP_MAX_LINKS];
} clmlp_links;

/* A dense layer, z = W x + b, with the operations before and after it. h is its activation. */
typedef struct clmlp_layer {
    const char *name;
    size_t inputs;
    size_t outputs;
    bool has_bias;
    char before[96];     /* the operations that preprocess x, such as "sub, div"; or "" */
    char activation[96]; /* the operations from z to h, such as "layer_norm, relu"; or "" */
    clmlp_links reads;   /* the sources of x */
    clmlp_links joins;   /* the other sources of h, such as a residual connection or a gate */
    bool is_output;      /* an output is h, or is computed from h without another layer */
} clmlp_layer;

/* Fills `layers`, which must have clmlp_model_info.layers entries, in execution order. */
CLMLP_API clmlp_status clmlp_model_layers(const clmlp_model *model, clmlp_layer *layers,
                                          clmlp_error *err);

/* A named array of constants. The weights of a dense layer keep their layout from the file. */
typedef struct clmlp_parameter_info {
    const char *name; /* NULL if the parameter index is out of range */
    size_t count;
    size_t inputs;    /* the input width for a dense layer's weights, otherwise 0 */
    bool input_major; /* true for [input][output] layout, false for [output][input] */
    bool is_hash_grid;
} clmlp_parameter_info;

CLMLP_API clmlp_parameter_info clmlp_model_parameter(const clmlp_model *model, size_t index);

/* A parameter's values in the caller's memory. */
typedef struct clmlp_values {
    const char *name;
    clmlp_type type; /* CLMLP_FLOAT32 or CLMLP_FLOAT64 */
    void *data;
    size_t count; /* must equal clmlp_parameter_info.count */
} clmlp_values;

/* Copies the parameter named values->name to values->data. */
CLMLP_API clmlp_status clmlp_model_read_parameter(const clmlp_model *model,
                                                  const clmlp_values *values, clmlp_error *err);

/* A model's random values depend only on `seed` and on the row's index in the sequence of all rows
 * that it has run. */
typedef struct clmlp_random_state {
    uint64_t seed;
    uint64_t row_index; /* of the next row */
} clmlp_random_state;

/* Evaluates `model` on the host with the float64 reference implementation. `inputs` and `outputs`
 * are as in clmlp_net_run_arrays, but an invalid index gives NaN. The first form uses a random
 * state of zeros. */
CLMLP_API clmlp_status clmlp_model_evaluate(const clmlp_model *model, const double *const *inputs,
                                            double *const *outputs, size_t row_count,
                                            clmlp_error *err);
CLMLP_API clmlp_status clmlp_model_evaluate_seeded(const clmlp_model *model,
                                                   clmlp_random_state random_state,
                                                   const double *const *inputs,
                                                   double *const *outputs, size_t row_count,
                                                   clmlp_error *err);

/* ---- Trace and collapse ---- */

/* Creates a model with the same inputs, whose outputs 2k and 2k + 1 are the pre-activation z and
 * the activation h of layer k. The original outputs follow them. It runs like any other model. */
CLMLP_API clmlp_status clmlp_model_trace(const clmlp_model *model, clmlp_model **out,
                                         clmlp_error *err);

typedef struct clmlp_collapse_options {
    size_t struct_size;
    bool only_cheaper; /* merge layers only if the merged layer needs fewer FLOPs */
    bool allow_lossy;  /* merge even if rounding the merged weights loses accuracy */
} clmlp_collapse_options;

/* Creates a model in which consecutive affine operations are merged. Its notes (clmlp_model_note)
 * report the operations that were not merged. */
CLMLP_API clmlp_status clmlp_model_collapse(const clmlp_model *model,
                                            const clmlp_collapse_options *options,
                                            clmlp_model **out, clmlp_error *err);

/* Creates a model without the constant scaling that follows the last layer of output
 * `output_index`, such as the reversal of a standardisation. The original output is
 * new_output * scale + shift. Both arrays receive one value per column: 1 and 0 if nothing was
 * removed. */
CLMLP_API clmlp_status clmlp_model_remove_output_scaling(const clmlp_model *model,
                                                         size_t output_index, double *scale,
                                                         double *shift, clmlp_model **out,
                                                         clmlp_error *err);

/* Returns true if `model` has no nonlinearity, and so is a single affine map. */
CLMLP_API bool clmlp_model_is_affine(const clmlp_model *model);

/* ---- Derivatives with respect to the inputs ---- */

/* Only real-valued ports are differentiated. Labels, integer ports, constant outputs and unused
 * inputs are excluded. */
typedef struct clmlp_derivative_options {
    size_t struct_size;
    const char *input;  /* if not NULL, differentiate with respect to this input only */
    const char *output; /* if not NULL, differentiate this output only */
    bool no_values;     /* omit the original outputs, which otherwise come first */
} clmlp_derivative_options;

/* Creates a model that computes the original outputs and the vector-Jacobian product. For each
 * output, it has an additional input: the gradient with respect to that output. For each input, it
 * has an additional output: the gradient with respect to that input. */
CLMLP_API clmlp_status clmlp_model_vjp(const clmlp_model *model,
                                       const clmlp_derivative_options *options, clmlp_model **out,
                                       clmlp_error *err);

/* Creates a model that computes the original outputs and one Jacobian per (output, input) pair,
 * ordered by output and then by input. Each row of a Jacobian's array is
 * [output_width][input_width]. */
CLMLP_API clmlp_status clmlp_model_jacobian(const clmlp_model *model,
                                            const clmlp_derivative_options *options,
                                            clmlp_model **out, clmlp_error *err);

/* ---- A network as source code ---- */

typedef enum clmlp_language {
    CLMLP_LANGUAGE_OPENCL,
    CLMLP_LANGUAGE_C,
    CLMLP_LANGUAGE_CUDA,
    CLMLP_LANGUAGE_GLSL, /* float32 only */
    CLMLP_LANGUAGE_HLSL  /* float32 only */
} clmlp_language;

typedef struct clmlp_emit_options {
    size_t struct_size;
    const char *name; /* the function name and prefix of all other names; "network" by default */
    clmlp_precision precision;
    /* If true, the function takes a pointer to the weights as its last argument, or in GLSL and
     * HLSL reads them from a buffer that the caller binds. Otherwise the source defines them. */
    bool separate_weights;
    clmlp_language language; /* read only if struct_size is set */
} clmlp_emit_options;

typedef struct clmlp_emitted {
    /* Source that defines name(x..., y...), which computes one row. Its arguments are an array for
     * each used input, then one for each non-constant output. In OpenCL C, they are private. */
    const char *source;
    /* The packed weights that belong to this source, to be copied into a buffer unchanged. */
    const void *weights;
    size_t weight_bytes;
} clmlp_emitted;

/* Generates source for `model`. It needs no device. *out stays valid after `model` is destroyed. */
CLMLP_API clmlp_status clmlp_model_emit(const clmlp_model *model, const clmlp_emit_options *options,
                                        clmlp_emitted **out, clmlp_error *err);

/* Accepts NULL. */
CLMLP_API void clmlp_emitted_destroy(clmlp_emitted *emitted);

/* ---- Running ---- */

typedef enum clmlp_route {
    CLMLP_ROUTE_AUTO,
    CLMLP_ROUTE_FUSED,   /* one kernel runs several layers on a tile of rows */
    CLMLP_ROUTE_MATVEC,  /* matrix-vector kernels, for small batches */
    CLMLP_ROUTE_CLBLAST, /* a GEMM for each layer, then a kernel for bias and activation */
    CLMLP_ROUTE_HOST     /* host arrays run on the host, with no driver; not for training */
} clmlp_route;

/* Returns "auto", "fused", "matvec", "clblast" or "host", or NULL if `route` is out of range. */
CLMLP_API const char *clmlp_route_name(clmlp_route route);

/* Returns false for CLMLP_ROUTE_CLBLAST if CLBlast is not installed, or the library was built
 * without it. */
CLMLP_API bool clmlp_route_is_available(clmlp_route route);

typedef enum clmlp_compute_type {
    CLMLP_COMPUTE_DEFAULT, /* products have the accuracy of the net's precision */
    /* A GPU's matrix units may round a layer's inputs and weights to float16, which keeps about
     * three digits and overflows above 65,504. Sums and arrays stay float32. */
    CLMLP_COMPUTE_FLOAT16
} clmlp_compute_type;

typedef struct clmlp_net_options {
    size_t struct_size;
    clmlp_route route;
    clmlp_precision precision;
    bool no_collapse;    /* do not merge affine operations */
    const char *profile; /* the name of a kernel profile; by default the device's */
    /* Round the weights of dense layers to float16, which makes large layers faster on small
     * batches. Accumulation keeps the net's precision. */
    bool half_weights;
    uint32_t reserved; /* ignored: a program that was built for 0.1 has padding here */
    clmlp_compute_type compute_type; /* is read only if struct_size is set */
} clmlp_net_options;

/* Returns a name that clmlp_net_options.profile accepts, or NULL if `index` is out of range. */
CLMLP_API const char *clmlp_profile_name(size_t index);

/* Creates a net that runs `model` on `device`. Unless clmlp_net_prepare is called, the kernels of a
 * route are compiled by the first run that uses the route.
 * Ownership: `model` may be destroyed after the call; `device` must outlive the net. */
CLMLP_API clmlp_status clmlp_net_create(clmlp_device *device, const clmlp_model *model,
                                        const clmlp_net_options *options, clmlp_net **out,
                                        clmlp_error *err);

/* Compiles, allocates, warms up and validates everything that runs of min_row_count to
 * max_row_count rows need. Afterwards, runs in that range compile nothing and allocate no device
 * memory, and clmlp_net_enqueue does not block. A run on the calling thread makes no allocation,
 * lock or system call. On an automatic device, this call also decides where each row count runs. */
CLMLP_API clmlp_status clmlp_net_prepare(clmlp_net *net, size_t min_row_count, size_t max_row_count,
                                         clmlp_error *err);

/* Creates a net for use by another thread, prepared for the same range of row counts as `net`. It
 * shares the weights that `net` has already uploaded to the device, so call clmlp_net_prepare on
 * `net` first. The two nets may be destroyed in either order. */
CLMLP_API clmlp_status clmlp_net_clone(const clmlp_net *net, clmlp_net **out, clmlp_error *err);

/* Returns the model of `net`, with its current weights. The pointer is valid until the weights are
 * replaced or `net` is destroyed. */
CLMLP_API const clmlp_model *clmlp_net_model(const clmlp_net *net);

/* Replaces `parameter_count` parameters for subsequent runs, without recompiling. Only `net` is
 * affected, and `values` is only read. If any name, type or count is invalid, nothing is changed.
 * The call may block until the net's queue is idle. */
CLMLP_API clmlp_status clmlp_net_set_parameters(clmlp_net *net, const clmlp_values *values,
                                                size_t parameter_count, clmlp_error *err);

/* Allocates an uninitialised host array that `device` can transfer directly. Use it, or any part of
 * it, for the arrays of clmlp_net_run and clmlp_net_run_arrays: on a discrete GPU that saves a
 * copy. Allocation is slow, so keep the array for many runs. Destroy it before `device`. */
CLMLP_API clmlp_status clmlp_pinned_array_create(clmlp_device *device, size_t bytes, void **out,
                                                 clmlp_error *err);

/* `data` is from clmlp_pinned_array_create for the same `device`, or NULL. */
CLMLP_API void clmlp_pinned_array_destroy(clmlp_device *device, void *data);

/* Runs a float32 net that has one input and one output, not counting unused inputs and constant
 * outputs. `x` and `y` are row-major with `row_count` rows, and must not overlap. Blocks until `y`
 * is complete. */
CLMLP_API clmlp_status clmlp_net_run(clmlp_net *net, const float *x, float *y, size_t row_count,
                                     clmlp_error *err);

/* Runs any net. `inputs` and `outputs` hold one array per port of the model. `type` is the arrays'
 * element type, and must equal the net's precision. An output array must not overlap any other
 * array. An index outside its table, or a category that the model rejects, gives
 * CLMLP_ERROR_ARGUMENT. */
CLMLP_API clmlp_status clmlp_net_run_arrays(clmlp_net *net, clmlp_type type,
                                            const void *const *inputs, void *const *outputs,
                                            size_t row_count, clmlp_error *err);

/* A row-major array. The elements of CLMLP_STRING are `const char *`, in UTF-8. */
typedef struct clmlp_typed_array {
    clmlp_type type;
    const void *data;
} clmlp_typed_array;

/* Like clmlp_net_run_arrays, but each input has a type of its own, such as CLMLP_INT64 for indices.
 * It must be CLMLP_STRING for an input of strings. The outputs have the net's precision. */
CLMLP_API clmlp_status clmlp_net_run_typed(clmlp_net *net, const clmlp_typed_array *inputs,
                                           void *const *outputs, size_t row_count,
                                           clmlp_error *err);

/* Each run advances the state by its rows. A new net or a clone starts with an unpredictable seed.
 * Setting {seed, 0} repeats a sequence, on any device and however the rows are divided into runs.
 */
CLMLP_API clmlp_random_state clmlp_net_get_random_state(const clmlp_net *net);
CLMLP_API void clmlp_net_set_random_state(clmlp_net *net, clmlp_random_state state);

/* Returns CLMLP_FLOAT32 or CLMLP_FLOAT64. */
CLMLP_API clmlp_type clmlp_net_precision(const clmlp_net *net);

/* One stage of a run: a single kernel, preceded by one GEMM on the CLBlast route. A run on the host
 * is one stage, whose `slices` is the most threads that it uses. */
typedef struct clmlp_stage_info {
    clmlp_route route;
    bool uses_matrix_units;
    size_t layers;
    size_t sparse_layers; /* the number of layers that skip inputs zeroed by a ReLU */
    size_t operations;
    size_t tile_rows; /* the number of rows per work-group tile */
    size_t slices;    /* the number of partitions of a large layer's outputs */
    uint64_t flops_per_row;
} clmlp_stage_info;

/* Writes up to `capacity` stages of a run of `row_count` rows to `stages`, and sets *stage_count to
 * the total number. Where an automatic device has not yet decided, these are the device's stages.
 */
CLMLP_API clmlp_status clmlp_net_plan(clmlp_net *net, size_t row_count, clmlp_stage_info *stages,
                                      size_t capacity, size_t *stage_count, clmlp_error *err);

typedef struct clmlp_tune_options {
    size_t struct_size;
    double seconds; /* time limit for starting new trials; 120 by default */
    /* Called with report_context after each trial, which sets the tuning parameter `parameter_name`
     * to `value`. `speedup` is relative to the best configuration so far, or 0 if the trial failed
     * or its outputs did not match. `accepted` is true if the trial becomes the best
     * configuration. */
    void (*report)(void *context, const char *parameter_name, size_t value, double speedup,
                   bool accepted);
    void *report_context;
} clmlp_tune_options;

/* Benchmarks alternative routes and tile sizes on `row_count` random rows in host memory, and
 * applies the fastest to `net`. Unless `speedup` is NULL, *speedup receives the resulting speedup,
 * which is 1 if nothing changed.
 *
 * Unless the cache is disabled, the result is stored there for later nets with the same shape on
 * the same device. Stored results apply to nets created with route == CLMLP_ROUTE_AUTO and
 * profile == NULL. Returns CLMLP_ERROR_ARGUMENT if `net` was created with either option set. */
CLMLP_API clmlp_status clmlp_net_tune(clmlp_net *net, size_t row_count,
                                      const clmlp_tune_options *options, double *speedup,
                                      clmlp_error *err);

/* Waits for the net's queued work, then frees `net`. Accepts NULL. */
CLMLP_API void clmlp_net_destroy(clmlp_net *net);

#ifdef __cplusplus
}
#endif

#endif
