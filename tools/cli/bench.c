#include "random_model.h"
#include "session.h"
#include "terminal.h"

enum { MIN_RUN_COUNT = 5, MAX_RUN_COUNT = 10000, CHECKED_ROW_COUNT = 256 };
#define BENCH_SECONDS 1.0

static display_string format_duration(double seconds)
{
    display_string result;
    snprintf(result.text, sizeof result.text, "%.3g %s",
             seconds * (seconds < 0.9995e-3 ? 1e6
                        : seconds < 0.9995  ? 1e3
                                            : 1),
             seconds < 0.9995e-3 ? "us"
             : seconds < 0.9995  ? "ms"
                                 : "s");
    return result;
}

static clmlp_status time_runs(session *s, batch *b, clmlp_error *err)
{
    static double durations[MAX_RUN_COUNT];
    fill_random_rows(b, 1);
    double start_seconds = clmlp_get_monotonic_seconds();
    CLMLP_TRY(clmlp_net_prepare(s->net, b->row_count, b->row_count, err));
    CLMLP_TRY(batch_run_on_net(b, s->net, err));
    double first_run_seconds = clmlp_get_monotonic_seconds() - start_seconds;
    size_t run_count = 0;
    for (double total_seconds = 0;
         run_count < MIN_RUN_COUNT || (run_count < MAX_RUN_COUNT && total_seconds < BENCH_SECONDS);
         run_count++) {
        start_seconds = clmlp_get_monotonic_seconds();
        CLMLP_TRY(batch_run_on_net(b, s->net, err));
        total_seconds += durations[run_count] = clmlp_get_monotonic_seconds() - start_seconds;
    }
    clmlp_sort_doubles(durations, run_count);
    double median = durations[run_count / 2];
    double rows_per_second = (double)b->row_count / median;
    printf("Device: %s\n", session_get_backend_name(s, b->row_count));
    printf("First run, with compilation: %s\n", format_duration(first_run_seconds).text);
    printf("%s row%s: median %s of %s runs (quartiles %s and %s)\n",
           format_count(b->row_count).text, get_plural_suffix(b->row_count),
           format_duration(median).text, format_count(run_count).text,
           format_duration(durations[run_count / 4]).text,
           format_duration(durations[run_count * 3 / 4]).text);
    printf("Speed: %s rows/s, %.1f GFLOP/s\n", format_count((uint64_t)rows_per_second).text,
           rows_per_second * (double)s->info.flops_per_row * 1e-9);

    double max_error;
    b->row_count = clmlp_min(b->row_count, CHECKED_ROW_COUNT);
    CLMLP_TRY(measure_max_relative_error(b, &max_error, err));
    printf("Largest error against float64, in %zu row%s: %.2g\n", b->row_count,
           get_plural_suffix(b->row_count), max_error);
    return CLMLP_OK;
}

static clmlp_status run_bench_command(session *s, clmlp_error *err)
{
    CLMLP_TRY(session_create_net(s, err));
    size_t row_count = s->options->row_count ? s->options->row_count : get_batch_capacity(s->model);
    batch b;
    clmlp_status status = batch_create(s->model, clmlp_net_precision(s->net), row_count, &b, err);
    if (status == CLMLP_OK)
        status = time_runs(s, &b, err);
    batch_destroy(&b);
    return status;
}

const command bench_command = {.name = "bench",
                               .synopsis = "MODEL [OPTION]...",
                               .summary = "Time a model on random rows in host memory",
                               .min_operand_count = 1,
                               .max_operand_count = 1,
                               .accepted_option_mask = MODEL_OPTION_MASK | NET_OPTION_MASK |
                                                       OPTION_BIT(ROWS) | OPTION_BIT(JACOBIAN),
                               .run_with_model = run_bench_command};
