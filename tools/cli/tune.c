#include "batch.h"
#include "session.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

static void print_trial_result(void *context, const char *setting, size_t value, double speedup,
                               bool accepted)
{
    (void)context;
    printf("  %-36s %9s  ", setting, format_count(value).text);
    if (speedup > 0)
        printf("%.2fx%s\n", speedup, accepted ? ", kept" : "");
    else
        puts("does not work here");
    fflush(stdout);
}

static clmlp_status tune_for_row_count(session *s, size_t row_count, clmlp_error *err)
{
    double speedup;
    printf("%s row%s\n", format_count(row_count).text, get_plural_suffix(row_count));
    clmlp_tune_options tune_options = {sizeof tune_options, s->options->tuning_seconds,
                                       print_trial_result};
    CLMLP_TRY(clmlp_net_tune(s->net, row_count, &tune_options, &speedup, err));
    if (speedup > 1)
        printf("Now %.2f times as fast. This is stored in the cache.\n", speedup);
    else
        puts("Nothing was faster.");
    return CLMLP_OK;
}

static clmlp_status run_tune_command(session *s, clmlp_error *err)
{
    const char *cache_setting = getenv("CLMLP_CACHE");
    if (cache_setting && strcmp(cache_setting, "off") == 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_IO,
                          "CLMLP_CACHE is 'off', so the tuning result cannot be stored");
    CLMLP_TRY(session_create_net(s, err));
    printf("Device: %s\n", clmlp_device_describe(s->device)->name);
    if (s->options->row_count)
        return tune_for_row_count(s, s->options->row_count, err);
    CLMLP_TRY(tune_for_row_count(s, get_batch_capacity(s->model), err));
    return tune_for_row_count(s, 1, err);
}

const command tune_command = {
    .name = "tune",
    .synopsis = "MODEL [OPTION]...",
    .summary = "Find and store a model's fastest route and tiles on a device",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .accepted_option_mask = MODEL_OPTION_MASK |
                            (NET_OPTION_MASK & ~OPTION_BIT(ROUTE) & ~OPTION_BIT(PROFILE)) |
                            OPTION_BIT(ROWS) | OPTION_BIT(SECONDS),
    .run_with_model = run_tune_command};
