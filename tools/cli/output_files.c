#include "output_files.h"

#include "base/text.h"
#include "suffix.h"
#include "terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct output_file {
    clmlp_atomic_file file;
    char *backup_path;     /* another name of the previous file, or NULL */
    bool is_path_modified; /* the path no longer names the previous file */
    output_file *next;
};

static const int termination_signals[] = {SIGHUP, SIGINT, SIGTERM};
static struct sigaction saved_signal_actions[CLMLP_ARRAY_LENGTH(termination_signals)];
static bool are_signals_deferred;
static volatile sig_atomic_t deferred_signal;
static const output_file *volatile open_files;

static void remove_temporaries_and_terminate(int signal_number)
{
    for (const output_file *f = open_files; f; f = f->next)
        if (f->file.temporary_path)
            unlink(f->file.temporary_path);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void output_files_install_signal_handlers(void)
{
    /* Block any signal that was inherited as ignored (as under nohup), so that a driver's handler
     * cannot receive it either. */
    sigset_t ignored_signals;
    sigemptyset(&ignored_signals);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(termination_signals); i++)
        if (signal(termination_signals[i], remove_temporaries_and_terminate) == SIG_IGN)
            sigaddset(&ignored_signals, termination_signals[i]);
    sigprocmask(SIG_BLOCK, &ignored_signals, NULL);
    /* A write beyond RLIMIT_FSIZE then returns an error instead of terminating the process. */
    signal(SIGXFSZ, SIG_IGN);
}

static void record_signal(int signal_number)
{
    deferred_signal = signal_number;
}

/* Blocking the signals would not be enough, because a driver's threads could receive them. */
static void set_signals_deferred(bool is_deferred)
{
    const struct sigaction action = {.sa_handler = record_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0;
         is_deferred != are_signals_deferred && i < CLMLP_ARRAY_LENGTH(termination_signals); i++)
        sigaction(termination_signals[i], is_deferred ? &action : &saved_signal_actions[i],
                  is_deferred ? &saved_signal_actions[i] : NULL);
    are_signals_deferred = is_deferred;
    if (!is_deferred && deferred_signal)
        raise(deferred_signal);
}

/* A NULL path is standard output, and "-" is standard input. */
static bool stat_regular_file(const char *path, struct stat *status)
{
    int result = !path                    ? fstat(STDOUT_FILENO, status)
                 : strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, status)
                                          : stat(path, status);
    return result == 0 && S_ISREG(status->st_mode);
}

bool is_same_file(const char *path, const char *other_path)
{
    struct stat a;
    struct stat b;
    return stat_regular_file(path, &a) && stat_regular_file(other_path, &b) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static clmlp_status check_different_files(const char *path, const char *input_path,
                                          clmlp_error *err)
{
    if (!input_path || !is_same_file(path, input_path))
        return CLMLP_OK;
    return CLMLP_FAIL(
        err, CLMLP_ERROR_ARGUMENT,
        "cannot write to %s: it is the same file as the input %s. Choose another output path",
        path ? path : "standard output", input_path);
}

clmlp_status check_output_is_not_input(const session *s, const char *path, clmlp_error *err)
{
    const options *o = s->options;
    bool is_model_output = path && has_suffix(path, ".onnx");
    for (size_t i = 0; i < o->operand_count; i++)
        if (o->operands[i] != s->model_path)
            CLMLP_TRY(check_different_files(path, o->operands[i], err));
    for (size_t i = 0; clmlp_model_get_data_path(s->model, i); i++)
        CLMLP_TRY(check_different_files(path, clmlp_model_get_data_path(s->model, i), err));
    CLMLP_TRY(check_different_files(path, is_model_output ? NULL : s->model_path, err));
    return check_different_files(path, o->values[OPTION_POINTS], err);
}

clmlp_status output_files_open(output_files *set, const char *path, FILE **stream, clmlp_error *err)
{
    CLMLP_TRY(check_output_is_not_input(set->session, path, err));
    for (const output_file *f = set->files; f; f = f->next)
        if (is_same_file(path, f->file.path))
            return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "the outputs %s and %s are the same file",
                              f->file.path, path);
    output_file *f = calloc(1, sizeof *f);
    if (!f)
        return CLMLP_NO_MEMORY(err, "an output file");
    f->next = set->files;
    open_files = set->files = f;
    clmlp_status status = clmlp_atomic_file_open(path, &f->file, err);
    *stream = f->file.stream;
    return status;
}

/* A hard link keeps the path valid throughout. Some file systems have none, so the fallback moves
 * the file. */
static clmlp_status back_up_file(output_file *f, clmlp_error *err)
{
    if (!stat_regular_file(f->file.path, &(struct stat){0}))
        return CLMLP_OK;
    clmlp_string_builder name = {0};
    clmlp_string_append(&name, "%s.old", f->file.temporary_path);
    if (!name.data)
        return CLMLP_NO_MEMORY(err, "a path");
    if (link(f->file.path, name.data) == 0 ||
        (f->is_path_modified = rename(f->file.path, name.data) == 0)) {
        f->backup_path = name.data;
        return CLMLP_OK;
    }
    clmlp_status status =
        CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot replace %s: %s", f->file.path, strerror(errno));
    free(name.data);
    return status;
}

clmlp_status output_files_commit(output_files *set, clmlp_error *err)
{
    for (output_file *f = set->files; f; f = f->next)
        CLMLP_TRY(clmlp_atomic_file_flush(&f->file, err));
    set_signals_deferred(true);
    for (output_file *f = set->files; f; f = f->next) {
        CLMLP_TRY(back_up_file(f, err));
        CLMLP_TRY(clmlp_atomic_file_commit(&f->file, err));
        f->is_path_modified = true;
    }
    return CLMLP_OK;
}

clmlp_status output_files_close(output_files *set, clmlp_status status)
{
    open_files = NULL;
    while (set->files) {
        output_file *f = set->files;
        if (status == CLMLP_OK || !f->is_path_modified) {
            if (f->backup_path)
                unlink(f->backup_path);
        } else if (!f->backup_path) {
            unlink(f->file.path);
        } else if (rename(f->backup_path, f->file.path) != 0) {
            print_notice("cannot restore %s: %s. Its previous contents are in %s", f->file.path,
                         strerror(errno), f->backup_path);
        }
        set->files = f->next;
        clmlp_atomic_file_close(&f->file);
        free(f->backup_path);
        free(f);
    }
    set_signals_deferred(false);
    return status;
}
