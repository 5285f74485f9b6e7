/* Command-line parsing, and the descriptor of a subcommand. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "data/reader.h"

typedef enum option_id {
    OPTION_OUT_FILE,
    OPTION_OUTPUT_NAME,
    OPTION_LAYERS,
    OPTION_DEVICE,
    OPTION_PRECISION,
    OPTION_HALF_WEIGHTS,
    OPTION_COMPUTE,
    OPTION_ROUTE,
    OPTION_PROFILE,
    OPTION_COLUMNS,
    OPTION_HEADER,
    OPTION_NO_HEADER,
    OPTION_HEADER_LINES,
    OPTION_DELIMITER,
    OPTION_DECIMAL,
    OPTION_WRITE_HEADER,
    OPTION_ROWS,
    OPTION_SECONDS,
    OPTION_CHECK,
    OPTION_VALUES,
    OPTION_STATS,
    OPTION_FORCE,
    OPTION_CHEAPER_ONLY,
    OPTION_POINTS,
    OPTION_RANGE,
    OPTION_LANGUAGE,
    OPTION_NAME,
    OPTION_WEIGHTS,
    OPTION_JACOBIAN,
    OPTION_FROM_MODEL,
    OPTION_HIDDEN,
    OPTION_ACTIVATION,
    OPTION_ENCODING,
    OPTION_NO_STANDARDISE,
    OPTION_FREEZE,
    OPTION_UNFREEZE,
    OPTION_LOSS,
    OPTION_OPTIMISER,
    OPTION_LEARNING_RATE,
    OPTION_MOMENTUM,
    OPTION_WEIGHT_DECAY,
    OPTION_CLIP,
    OPTION_SCHEDULE,
    OPTION_WARMUP,
    OPTION_EPOCHS,
    OPTION_BATCH,
    OPTION_VALIDATION,
    OPTION_PATIENCE,
    OPTION_SEED,
    OPTION_REPRODUCIBLE,
    OPTION_CHECKPOINT,
    OPTION_LOSS_CURVE,
    OPTION_VERBOSE,
    OPTION_HELP,
    OPTION_COUNT
} option_id;

#define OPTION_BIT(name) ((uint64_t)1 << OPTION_##name)
#define MODEL_OPTION_MASK (OPTION_BIT(OUTPUT_NAME) | OPTION_BIT(LAYERS))
#define NET_OPTION_MASK                                                                            \
    (OPTION_BIT(DEVICE) | OPTION_BIT(PRECISION) | OPTION_BIT(HALF_WEIGHTS) | OPTION_BIT(COMPUTE) | \
     OPTION_BIT(ROUTE) | OPTION_BIT(PROFILE) | OPTION_BIT(VERBOSE))
#define TEXT_FORMAT_OPTION_MASK                                                                    \
    (OPTION_BIT(COLUMNS) | OPTION_BIT(HEADER) | OPTION_BIT(NO_HEADER) | OPTION_BIT(HEADER_LINES) | \
     OPTION_BIT(DELIMITER) | OPTION_BIT(DECIMAL))

/* Every option from OPTION_FROM_MODEL up to, but excluding, OPTION_VERBOSE. */
#define TRAINING_OPTION_MASK (OPTION_BIT(VERBOSE) - OPTION_BIT(FROM_MODEL))

typedef struct options {
    const char *values[OPTION_COUNT]; /* the argument, "" for a flag, or NULL if absent */
    const char **operands;
    size_t operand_count;
    const char **output_names;
    size_t output_count;
    const char **column_lists;
    size_t column_list_count;
    size_t row_count;
    double tuning_seconds;
    clmlp_net_options net_options;
    text_format text_format;
} options;

struct session;

typedef struct command {
    const char *name;
    const char *synopsis;
    const char *summary;
    size_t min_operand_count;
    size_t max_operand_count;
    uint64_t accepted_option_mask;
    /* The suffix that -o must have, or NULL. */
    const char *output_suffix;
    /* Exactly one of these is set. run_with_model receives a session in which the model named by
     * the first operand is loaded. */
    clmlp_status (*run)(const options *o, clmlp_error *err);
    clmlp_status (*run_with_model)(struct session *s, clmlp_error *err);
} command;

extern const command devices_command, info_command, run_command, trace_command, collapse_command,
    plot_command, emit_command, selftest_command, bench_command, tune_command, train_command;

/* argv[0] is the subcommand's name. Call options_destroy() even if this fails. */
clmlp_status options_parse(const command *c, int argc, char **argv, options *o, clmlp_error *err);
void options_destroy(options *o);
void options_print_help(const command *c);

/* These leave *value unchanged if the option is absent. min_value is 0 or 1. */
clmlp_status options_parse_count(const options *o, option_id id, size_t min_value, size_t *value,
                                 clmlp_error *err);
clmlp_status options_parse_number(const options *o, option_id id, double *value, clmlp_error *err);
/* Sets *value to the index of the option's argument in the NULL-terminated array `names`. */
clmlp_status options_parse_choice(const options *o, option_id id, const char *const *names,
                                  size_t *value, clmlp_error *err);

#endif
