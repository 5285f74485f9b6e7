/* A command's output files. Each is written under a temporary name, and they replace their paths
 * together or not at all. None may be a file that the command reads. */
#ifndef CLI_OUTPUT_FILES_H
#define CLI_OUTPUT_FILES_H

#include "base/os.h"
#include "session.h"

typedef struct output_file output_file;

/* Initialise only `session`. One set may be open at a time. */
typedef struct output_files {
    const session *session;
    output_file *files;
} output_files;

/* Installs handlers that remove temporary files on SIGHUP, SIGINT and SIGTERM. Call this before an
 * OpenCL driver installs its own handlers. */
void output_files_install_signal_handlers(void);

/* Fails if `path`, or standard output if that is NULL, is a file that the command reads. Only an
 * ONNX output may be the model itself. */
clmlp_status check_output_is_not_input(const session *s, const char *path, clmlp_error *err);

/* Returns true if both paths exist and are the same file, by any name or link. */
bool is_same_file(const char *path, const char *other_path);

clmlp_status output_files_open(output_files *set, const char *path, FILE **stream,
                               clmlp_error *err);

/* Replaces every path. Until output_files_close(), the previous files are kept and termination
 * signals are deferred. */
clmlp_status output_files_commit(output_files *set, clmlp_error *err);

/* Restores the previous files unless `status` is CLMLP_OK, and returns `status`. */
clmlp_status output_files_close(output_files *set, clmlp_status status);

#endif
