/* The clmlp command. It never calls setlocale, so number formats do not depend on the locale. */
#include "session.h"
#include "terminal.h"

#include <errno.h>
#include <string.h>

enum { EXIT_OK, EXIT_FAILED, EXIT_USAGE_ERROR };

static const command *const commands[] = {&devices_command, &info_command,     &run_command,
                                          &trace_command,   &collapse_command, &plot_command,
                                          &emit_command,    &selftest_command, &bench_command,
                                          &tune_command,    &train_command};

static void print_usage(FILE *file)
{
    fputs("Usage: clmlp COMMAND ...\n\nRuns feedforward networks on OpenCL devices.\n\n", file);
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(commands); i++)
        fprintf(file, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nclmlp COMMAND --help lists a command's options.\n", file);
}

static clmlp_status dispatch_command(int argc, char **argv, clmlp_error *err)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
        strcmp(argv[0], "help") == 0) {
        print_usage(stdout);
        return CLMLP_OK;
    }
    if (strcmp(argv[0], "--version") == 0) {
        printf("clmlp %s\n", clmlp_version());
        return CLMLP_OK;
    }
    for (size_t i = 0; i < CLMLP_ARRAY_LENGTH(commands); i++) {
        if (strcmp(argv[0], commands[i]->name) != 0)
            continue;
        options o;
        clmlp_status status = options_parse(commands[i], argc, argv, &o, err);
        if (status == CLMLP_OK && o.values[OPTION_HELP])
            options_print_help(commands[i]);
        else if (status == CLMLP_OK)
            status = commands[i]->run ? commands[i]->run(&o, err)
                                      : session_run_command(&o, commands[i]->run_with_model, err);
        options_destroy(&o);
        return status;
    }
    return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "'%s' is not a command. See clmlp --help",
                      argv[0]);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE_ERROR;
    }
    clmlp_error err;
    clmlp_status status = dispatch_command(argc - 1, argv + 1, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == CLMLP_OK)
        status = CLMLP_FAIL(&err, CLMLP_ERROR_IO, "cannot write to standard output: %s",
                            strerror(errno));
    if (status == CLMLP_OK)
        return EXIT_OK;
    progress_clear();
    fprintf(stderr, "clmlp: %s\n", err.message);
    return status == CLMLP_ERROR_ARGUMENT ? EXIT_USAGE_ERROR : EXIT_FAILED;
}
