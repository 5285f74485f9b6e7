#include "base/memory.h"
#include "base/text.h"
#include "output_files.h"
#include "suffix.h"

#include <errno.h>
#include <string.h>

/* Indexed by clmlp_language. */
static const char *const language_names[] = {"opencl", "c", "cuda", "glsl", "hlsl", NULL};
static const char *const language_suffixes[][4] = {
    {".cl", ".h"}, {".c", ".h"}, {".cu", ".cuh", ".h"}, {".glsl", ".h"}, {".hlsl", ".hlsli", ".h"}};

static bool has_language_suffix(const char *path, size_t language)
{
    for (const char *const *suffix = language_suffixes[language]; *suffix; suffix++)
        if (has_suffix(path, *suffix))
            return true;
    return false;
}

/* Without --language, it is the first language that has the suffix of -o. */
static clmlp_status choose_language(const options *o, clmlp_language *out, clmlp_error *err)
{
    const char *path = o->values[OPTION_OUT_FILE];
    size_t first_language = 0;
    CLMLP_TRY(options_parse_choice(o, OPTION_LANGUAGE, language_names, &first_language, err));
    size_t end_language =
        o->values[OPTION_LANGUAGE] ? first_language + 1 : CLMLP_ARRAY_LENGTH(language_suffixes);
    char suffix_list[64] = "";
    for (size_t language = first_language; language < end_language; language++) {
        *out = (clmlp_language)language;
        if (!path || has_language_suffix(path, language))
            return CLMLP_OK;
        clmlp_append_list_item(suffix_list, sizeof suffix_list, "%s",
                               language_suffixes[language][0]);
    }
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "-o must name a %s or .h file, not '%s'",
                      suffix_list, path);
}

static clmlp_status write_emitted_files(const options *o, const clmlp_emitted *emitted,
                                        output_files *files, clmlp_error *err)
{
    FILE *stream;
    if (o->values[OPTION_WEIGHTS]) {
        CLMLP_TRY(output_files_open(files, o->values[OPTION_WEIGHTS], &stream, err));
        fwrite(emitted->weights, 1, emitted->weight_bytes, stream);
    }
    if (o->values[OPTION_OUT_FILE]) {
        CLMLP_TRY(output_files_open(files, o->values[OPTION_OUT_FILE], &stream, err));
        fputs(emitted->source, stream);
    } else if (fputs(emitted->source, stdout) == EOF || fflush(stdout) != 0) {
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot write to standard output: %s",
                          strerror(errno));
    }
    return output_files_commit(files, err);
}

static clmlp_status run_emit_command(session *s, clmlp_error *err)
{
    const options *o = s->options;
    const char *weights_path = o->values[OPTION_WEIGHTS];
    clmlp_language language;
    CLMLP_TRY(choose_language(o, &language, err));
    if (weights_path && !has_suffix(weights_path, ".bin"))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "--weights must name a .bin file, not '%s'",
                          weights_path);
    clmlp_emit_options emit_options = {sizeof emit_options, o->values[OPTION_NAME],
                                       o->net_options.precision, weights_path != NULL, language};
    clmlp_emitted *emitted;
    CLMLP_TRY(clmlp_model_emit(s->model, &emit_options, &emitted, err));
    output_files files = {s};
    clmlp_status status = output_files_close(&files, write_emitted_files(o, emitted, &files, err));
    clmlp_emitted_destroy(emitted);
    return status;
}

const command emit_command = {
    .name = "emit",
    .synopsis = "MODEL [OPTION]...",
    .summary = "Write the network as a function in OpenCL C, C, CUDA, GLSL or HLSL",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .accepted_option_mask = OPTION_BIT(OUT_FILE) | MODEL_OPTION_MASK | OPTION_BIT(PRECISION) |
                            OPTION_BIT(LANGUAGE) | OPTION_BIT(NAME) | OPTION_BIT(JACOBIAN) |
                            OPTION_BIT(WEIGHTS),
    .run_with_model = run_emit_command};
