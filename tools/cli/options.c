#include "options.h"

#include "base/text.h"
#include "suffix.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    const char *value_name;
    const char *help;
} option_specs[OPTION_COUNT] = {
    [OPTION_OUT_FILE] = {"out-file", "FILE", "the output file; also -o FILE"},
    [OPTION_OUTPUT_NAME] = {"output", "NAME", "compute only this output; may be repeated"},
    [OPTION_LAYERS] = {"layers", "LIST", "for safetensors, as in fc1:relu,fc2:none"},
    [OPTION_DEVICE] = {"device", "SELECTOR", "a device index, gpu, cpu, host, or part of a name"},
    [OPTION_PRECISION] = {"precision", "TYPE", "float32 or float64; by default the model's"},
    [OPTION_HALF_WEIGHTS] = {"half-weights", NULL, "round the weights to float16"},
    [OPTION_COMPUTE] = {"compute", "TYPE",
                        "float16 lets a GPU's matrix units round their operands"},
    [OPTION_ROUTE] = {"route", "ROUTE", "auto, fused, matvec, clblast or host"},
    [OPTION_PROFILE] = {"profile", "NAME", "use the tile shapes of another device profile"},
    [OPTION_COLUMNS] = {"columns", "LIST", "names, numbers from 1 and ranges, as in x,y,5-9"},
    [OPTION_HEADER] = {"header", NULL, "the input's first row has column names"},
    [OPTION_NO_HEADER] = {"no-header", NULL, "the input's first row is data"},
    [OPTION_HEADER_LINES] = {"header-lines", "N",
                             "the input's data starts after N lines of titles, names and units"},
    [OPTION_DELIMITER] = {"delimiter", "CHAR",
                          "the input's delimiter: one character, tab or space"},
    [OPTION_DECIMAL] = {"decimal", "MARK", "the input's decimal mark, . or ,"},
    [OPTION_WRITE_HEADER] = {"write-header", NULL, "write a CSV header even for a single output"},
    [OPTION_ROWS] = {"rows", "N", "the number of rows per run"},
    [OPTION_SECONDS] = {"seconds", "S", "the time limit for each row count; 120 by default"},
    [OPTION_CHECK] = {"check", NULL, "compare each layer with the float64 reference"},
    [OPTION_VALUES] = {"values", NULL, "print every value"},
    [OPTION_STATS] = {"stats", NULL, "print statistics"},
    [OPTION_FORCE] = {"force", NULL, "merge even where that reduces accuracy"},
    [OPTION_CHEAPER_ONLY] = {"cheaper-only", NULL, "merge only where that reduces the FLOPs"},
    [OPTION_POINTS] = {"points", "FILE", "points to draw: rows of x, y and an optional label"},
    [OPTION_RANGE] = {"range", "X0,X1,Y0,Y1", "the region of the input plane to draw"},
    [OPTION_LANGUAGE] =
        {"language", "NAME",
         "opencl, c, cuda, glsl or hlsl; by default, as the suffix of -o, or opencl"},
    [OPTION_NAME] = {"name", "NAME", "the function's name; network by default"},
    [OPTION_WEIGHTS] = {"weights", "FILE", "write the weights to FILE, for a buffer that you bind"},
    [OPTION_JACOBIAN] = {"jacobian", NULL,
                         "compute each output's derivatives with respect to the inputs"},
    [OPTION_FROM_MODEL] = {"from", "MODEL",
                           "continue training MODEL instead of creating a new model"},
    [OPTION_HIDDEN] = {"hidden", "LIST",
                       "the widths of a new model's hidden layers, as in 256,128"},
    [OPTION_ACTIVATION] = {"activation", "NAME",
                           "the hidden layers' activation, as in tanh or sine:30; relu by default"},
    [OPTION_ENCODING] = {"encoding", "NAME",
                         "encode the inputs: hash-grid, fourier or spherical-harmonics"},
    [OPTION_FREEZE] = {"freeze", "NAMES", "do not train these parameters, as in fc1.*,fc2.bias"},
    [OPTION_UNFREEZE] = {"unfreeze", "NAMES", "train these parameters, even if they are frozen"},
    [OPTION_NO_STANDARDISE] = {"no-standardise", NULL,
                               "do not scale the columns to mean 0 and variance 1"},
    [OPTION_LOSS] = {"loss", "NAME",
                     "mse (the default), l1, huber, cross-entropy or binary-cross-entropy"},
    [OPTION_OPTIMISER] = {"optimiser", "NAME", "adam (the default), adamw or sgd"},
    [OPTION_LEARNING_RATE] = {"rate", "R", "the learning rate; 0.001 by default, and 0.01 for sgd"},
    [OPTION_MOMENTUM] = {"momentum", "M", "the momentum for sgd"},
    [OPTION_WEIGHT_DECAY] = {"weight-decay", "D",
                             "the weight decay; 0 by default, and 0.01 for adamw"},
    [OPTION_CLIP] = {"clip", "NORM", "clip the gradient's L2 norm to NORM"},
    [OPTION_SCHEDULE] = {"schedule", "NAME",
                         "the learning-rate schedule: constant, linear or cosine (the default)"},
    [OPTION_WARMUP] = {"warmup", "STEPS", "the number of learning-rate warm-up steps"},
    [OPTION_EPOCHS] = {"epochs", "N", "passes over the rows; 10 by default"},
    [OPTION_BATCH] = {"batch", "N", "rows per optimiser step; 128 by default"},
    [OPTION_VALIDATION] = {"validation", "FRACTION",
                           "the fraction held out; 0.1 by default for 100 rows or more"},
    [OPTION_PATIENCE] = {"patience", "N", "stop after N epochs without a lower validation loss"},
    [OPTION_SEED] =
        {"seed", "N",
         "the seed for sampling; in training, for initialisation, the split and shuffling"},
    [OPTION_REPRODUCIBLE] = {"reproducible", NULL, "on a GPU, train tables without atomics"},
    [OPTION_CHECKPOINT] = {"checkpoint", "FILE",
                           "save the progress to FILE, and continue from it if it exists"},
    [OPTION_LOSS_CURVE] = {"curve", "FILE.svg", "plot the loss of each epoch"},
    [OPTION_VERBOSE] = {"verbose", NULL, "report compilation, the cache and fallbacks"},
    [OPTION_HELP] = {"help", NULL, "print this help"},
};

enum { LONG_OPTION_BASE = 256 };

#define USAGE_ERROR(err, ...) CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, __VA_ARGS__)

static bool accepts_option(const command *c, size_t id)
{
    return id == OPTION_HELP || (c->accepted_option_mask >> id & 1);
}

void options_print_help(const command *c)
{
    printf("Usage: clmlp %s %s\n\n%s.\n\n", c->name, c->synopsis, c->summary);
    for (size_t id = 0; id < OPTION_COUNT; id++) {
        char usage[64];
        snprintf(usage, sizeof usage, "%s %s", option_specs[id].name,
                 option_specs[id].value_name ? option_specs[id].value_name : "");
        if (accepts_option(c, id))
            printf("  --%-19s %s\n", usage, option_specs[id].help);
    }
}

static clmlp_status parse_net_options(options *o, clmlp_error *err)
{
    const char *precision = o->values[OPTION_PRECISION];
    const char *compute = o->values[OPTION_COMPUTE];
    const char *route = o->values[OPTION_ROUTE];
    o->net_options =
        (clmlp_net_options){sizeof o->net_options, .profile = o->values[OPTION_PROFILE],
                            .half_weights = o->values[OPTION_HALF_WEIGHTS] != NULL};
    if (precision && strcmp(precision, "float32") == 0)
        o->net_options.precision = CLMLP_PRECISION_FLOAT32;
    else if (precision && strcmp(precision, "float64") == 0)
        o->net_options.precision = CLMLP_PRECISION_FLOAT64;
    else if (precision)
        return USAGE_ERROR(err, "--precision must be float32 or float64, not '%s'", precision);
    if (compute && strcmp(compute, "float16") == 0)
        o->net_options.compute_type = CLMLP_COMPUTE_FLOAT16;
    else if (compute && strcmp(compute, "default") != 0)
        return USAGE_ERROR(err, "--compute must be default or float16, not '%s'", compute);
    while (route && strcmp(route, clmlp_route_name(o->net_options.route)) != 0)
        if (!clmlp_route_name(++o->net_options.route))
            return USAGE_ERROR(
                err, "--route must be auto, fused, matvec, clblast or host, not '%s'", route);
    return CLMLP_OK;
}

static clmlp_status parse_text_options(options *o, clmlp_error *err)
{
    const char *delimiter = o->values[OPTION_DELIMITER];
    const char *decimal_mark = o->values[OPTION_DECIMAL];
    if (delimiter && (strcmp(delimiter, "tab") == 0 || strcmp(delimiter, "\\t") == 0))
        delimiter = "\t";
    else if (delimiter && strcmp(delimiter, "space") == 0)
        delimiter = " ";
    if (delimiter && (strlen(delimiter) != 1 || strchr("\"\r\n", *delimiter)))
        return USAGE_ERROR(err,
                           "--delimiter must be tab, space, or one character other than a quote or "
                           "line break, not '%s'",
                           delimiter);
    if (decimal_mark && strcmp(decimal_mark, ".") != 0 && strcmp(decimal_mark, ",") != 0)
        return USAGE_ERROR(err, "--decimal must be '.' or ',', not '%s'", decimal_mark);
    if (delimiter)
        o->text_format.delimiter = *delimiter;
    if (decimal_mark)
        o->text_format.decimal_mark = *decimal_mark;
    o->text_format.header = o->values[OPTION_HEADER] || o->values[OPTION_HEADER_LINES]
                                ? HEADER_PRESENT
                            : o->values[OPTION_NO_HEADER] ? HEADER_ABSENT
                                                          : HEADER_UNKNOWN;
    return options_parse_count(o, OPTION_HEADER_LINES, 1, &o->text_format.header_line_count, err);
}

clmlp_status options_parse_count(const options *o, option_id id, size_t min_value, size_t *value,
                                 clmlp_error *err)
{
    const char *text = o->values[id];
    if (!text)
        return CLMLP_OK;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || *value < min_value || errno)
        return USAGE_ERROR(err, "--%s must be a %s integer, not '%s'", option_specs[id].name,
                           min_value ? "positive" : "non-negative", text);
    return CLMLP_OK;
}

clmlp_status options_parse_number(const options *o, option_id id, double *value, clmlp_error *err)
{
    const char *text = o->values[id];
    char *end;
    if (text && (!isfinite(*value = strtod(text, &end)) || *value < 0 || end == text || *end))
        return USAGE_ERROR(err, "--%s must be a non-negative number, not '%s'",
                           option_specs[id].name, text);
    return CLMLP_OK;
}

clmlp_status options_parse_choice(const options *o, option_id id, const char *const *names,
                                  size_t *value, clmlp_error *err)
{
    char list[256] = "";
    for (size_t i = 0; o->values[id] && names[i]; i++) {
        clmlp_append_list_item(list, sizeof list, "%s", names[i]);
        if (strcmp(o->values[id], names[i]) == 0) {
            *value = i;
            return CLMLP_OK;
        }
    }
    return o->values[id] ? USAGE_ERROR(err, "--%s must be one of %s, not '%s'",
                                       option_specs[id].name, list, o->values[id])
                         : CLMLP_OK;
}

static clmlp_status validate_options(const command *c, const options *o, clmlp_error *err)
{
    static const option_id exclusive_pairs[][2] = {
        {OPTION_HEADER, OPTION_NO_HEADER},      {OPTION_HEADER_LINES, OPTION_NO_HEADER},
        {OPTION_VALUES, OPTION_STATS},          {OPTION_FROM_MODEL, OPTION_HIDDEN},
        {OPTION_FROM_MODEL, OPTION_ACTIVATION}, {OPTION_FROM_MODEL, OPTION_NO_STANDARDISE},
        {OPTION_FROM_MODEL, OPTION_ENCODING}};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(exclusive_pairs); i++)
        if (o->values[exclusive_pairs[i][0]] && o->values[exclusive_pairs[i][1]])
            return USAGE_ERROR(err, "--%s and --%s are mutually exclusive",
                               option_specs[exclusive_pairs[i][0]].name,
                               option_specs[exclusive_pairs[i][1]].name);
    if (o->operand_count < c->min_operand_count || o->operand_count > c->max_operand_count)
        return USAGE_ERROR(err, "too %s arguments. Usage: clmlp %s %s",
                           o->operand_count < c->min_operand_count ? "few" : "many", c->name,
                           c->synopsis);
    if (c->output_suffix &&
        !(o->values[OPTION_OUT_FILE] && has_suffix(o->values[OPTION_OUT_FILE], c->output_suffix)))
        return USAGE_ERROR(err, "-o must name a %s file. Usage: clmlp %s %s", c->output_suffix,
                           c->name, c->synopsis);
    return CLMLP_OK;
}

static clmlp_status store_option(const command *c, options *o, size_t id, const char *value,
                                 clmlp_error *err)
{
    if (!accepts_option(c, id))
        return USAGE_ERROR(err, "%s does not accept --%s", c->name, option_specs[id].name);
    o->values[id] = value ? value : "";
    if (id == OPTION_OUTPUT_NAME)
        o->output_names[o->output_count++] = value;
    else if (id == OPTION_COLUMNS)
        o->column_lists[o->column_list_count++] = value;
    return CLMLP_OK;
}

clmlp_status options_parse(const command *c, int argc, char **argv, options *o, clmlp_error *err)
{
    *o = (options){.operands = clmlp_allocate_zeroed((size_t)argc, sizeof(char *)),
                   .output_names = clmlp_allocate_zeroed((size_t)argc, sizeof(char *)),
                   .column_lists = clmlp_allocate_zeroed((size_t)argc, sizeof(char *))};
    if (!o->operands || !o->output_names || !o->column_lists)
        return CLMLP_NO_MEMORY(err, "the arguments");
    struct option long_options[OPTION_COUNT + 1] = {0};
    for (int id = 0; id < OPTION_COUNT; id++)
        long_options[id] =
            (struct option){option_specs[id].name, option_specs[id].value_name != NULL, NULL,
                            LONG_OPTION_BASE + id};

    /* The leading '-' makes getopt_long return operands in order, as code 1, so that options may
     * follow them. */
    for (int code; (code = getopt_long(argc, argv, "-:o:h", long_options, NULL)) != -1;) {
        if (code == ':')
            return USAGE_ERROR(err, "%s requires a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < LONG_OPTION_BASE)
            return USAGE_ERROR(err, "-%c is not an option. See clmlp %s --help", optopt, c->name);
        if (code == '?')
            return USAGE_ERROR(err, "%s is not an option. See clmlp %s --help", argv[optind - 1],
                               c->name);
        size_t id = code == 'o'   ? OPTION_OUT_FILE
                    : code == 'h' ? OPTION_HELP
                                  : (size_t)code - LONG_OPTION_BASE;
        if (code == 1)
            o->operands[o->operand_count++] = optarg;
        else
            CLMLP_TRY(store_option(c, o, id, optarg, err));
    }
    while (optind < argc)
        o->operands[o->operand_count++] = argv[optind++];
    if (o->values[OPTION_HELP])
        return CLMLP_OK;
    CLMLP_TRY(validate_options(c, o, err));
    CLMLP_TRY(parse_net_options(o, err));
    CLMLP_TRY(parse_text_options(o, err));
    CLMLP_TRY(options_parse_number(o, OPTION_SECONDS, &o->tuning_seconds, err));
    return options_parse_count(o, OPTION_ROWS, 1, &o->row_count, err);
}

void options_destroy(options *o)
{
    free(o->operands);
    free(o->output_names);
    free(o->column_lists);
}
