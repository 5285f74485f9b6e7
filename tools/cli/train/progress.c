/* Progress reporting and interrupt handling during training. */
#include "job.h"

#include "base/text.h"
#include "terminal.h"

#include <math.h>
#include <signal.h>

static volatile sig_atomic_t received_signal;

static void handle_interrupt(int signal_number)
{
    received_signal = signal_number;
}

void install_interrupt_handler(void)
{
    /* With SA_RESETHAND, a second signal terminates the process. */
    struct sigaction action = {.sa_handler = handle_interrupt,
                               .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    static const int signal_numbers[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(signal_numbers); i++)
        if (signal(signal_numbers[i], SIG_IGN) != SIG_IGN)
            sigaction(signal_numbers[i], &action, NULL);
}

bool was_interrupted(void)
{
    return received_signal != 0;
}

static void print_name_list(const char *heading, size_t name_count, const dataset *d,
                            const char *const *names)
{
    char list[80] = "";
    for (size_t i = 0; i < name_count && (names || d->reader->column_names); i++)
        clmlp_append_list_item(list, sizeof list, "%s",
                               names ? names[i] : dataset_get_column_name(d, i));
    printf("%s: %s%s%s%s\n", heading, format_count(name_count).text, *list ? " (" : "",
           sanitise_for_terminal(list).text, *list ? ")" : "");
}

void print_dataset_summary(const training_job *j)
{
    print_name_list("Inputs", j->features.width, &j->features, NULL);
    if (j->class_labels)
        print_name_list("Classes", j->class_count, &j->targets, j->class_labels);
    else if (!is_classification(j) || j->targets.width > 1)
        print_name_list("Targets", j->targets.width, &j->targets, NULL);
}

void print_score(clmlp_score score)
{
    if (!isnan(score.loss))
        printf(", validation loss %.4g", score.loss);
    if (!isnan(score.accuracy))
        printf(", accuracy %.1f%%", 100 * score.accuracy);
    putchar('\n');
    fflush(stdout);
}

bool report_progress(void *context, const clmlp_fit_progress *p)
{
    training_job *j = context;
    double completed_fraction =
        ((double)p->epoch - 1 + (double)p->step / (double)p->steps) / (double)j->fit_options.epochs;
    progress_show(completed_fraction, "epoch %zu of %zu, loss %.4g", p->epoch,
                  j->fit_options.epochs, p->loss);
    /* An interrupted epoch is recorded too, so that the loss curve is never empty. */
    bool should_continue = !received_signal;
    if (p->step < p->steps && should_continue)
        return true;
    j->first_recorded_epoch = j->first_recorded_epoch ? j->first_recorded_epoch : p->epoch;
    epoch_record *record = CLMLP_APPEND_ZEROED(j->epoch_history, j->recorded_epoch_count);
    if (record)
        *record = (epoch_record){p->loss, p->validation.loss};
    /* Print the first epoch, every twentieth of the run, and otherwise once per second. */
    if (p->epoch == 1 || p->epoch % clmlp_divide_up(j->fit_options.epochs, 20) == 0 ||
        clmlp_get_monotonic_seconds() > j->last_print_time_seconds + 1) {
        j->last_print_time_seconds = clmlp_get_monotonic_seconds();
        progress_clear();
        printf("Epoch %zu: loss %.4g", p->epoch, p->loss);
        print_score(p->validation);
    }
    return should_continue;
}
