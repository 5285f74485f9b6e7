#include "writer.h"

#include "base/text.h"
#include "suffix.h"
#include "terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The arguments for the format "%.*s_%zu.npy". */
#define NUMBERED_PATH_ARGUMENTS(w, index)                                                          \
    (int)(strlen((w)->path) - strlen(".npy")), (w)->path, index

static clmlp_status open_file(writer *w, size_t file_index, clmlp_error *err)
{
    if (w->file_count == 1)
        return output_files_open(&w->files, w->path, w->streams, err);
    clmlp_string_builder name = {0};
    clmlp_string_append(&name, "%.*s_%zu.npy", NUMBERED_PATH_ARGUMENTS(w, file_index));
    clmlp_status status = name.is_out_of_memory ? CLMLP_NO_MEMORY(err, "an output path")
                                                : output_files_open(&w->files, name.data,
                                                                    &w->streams[file_index], err);
    free(name.data);
    return status;
}

/* CLBlast and drivers print to standard output. The data therefore gets a descriptor of its own,
 * and whatever else is printed goes to standard error. */
static clmlp_status duplicate_and_redirect_stdout(writer *w, clmlp_error *err)
{
    int descriptor = fflush(stdout) == 0 ? dup(STDOUT_FILENO) : -1;
    if (descriptor < 0 || !(w->standard_output = fdopen(descriptor, "w")))
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot write to standard output: %s",
                          strerror(errno));
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return CLMLP_OK;
}

clmlp_status writer_open(const session *s, const batch *b, writer *w, clmlp_error *err)
{
    const char *path = s->options->values[OPTION_OUT_FILE];
    *w = (writer){path && strcmp(path, "-") != 0 ? path : NULL, b,
                  .is_header_pending =
                      s->options->values[OPTION_WRITE_HEADER] || b->info.outputs > 1,
                  .files = {s}};
    if (!path || !w->path) {
        CLMLP_TRY(check_output_is_not_input(s, NULL, err));
        return duplicate_and_redirect_stdout(w, err);
    }
    w->is_npy = has_suffix(path, ".npy");
    if (!w->is_npy && !has_suffix(path, ".csv") && !has_suffix(path, ".txt"))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "-o must name a .npy or .csv file, not '%s'",
                          path);
    size_t file_count = w->is_npy ? b->info.outputs : 1;
    if (!(w->streams = clmlp_allocate_zeroed(file_count, sizeof(FILE *))))
        return CLMLP_NO_MEMORY(err, "the output files");
    w->file_count = file_count;
    for (size_t i = 0; i < file_count; i++) {
        CLMLP_TRY(open_file(w, i, err));
        if (w->is_npy)
            npy_write_output_header(w->streams[i], b, i, &(array_shape){0});
    }
    return CLMLP_OK;
}

static FILE *get_stream(const writer *w, size_t file_index)
{
    return w->path ? w->streams[file_index] : w->standard_output;
}

static bool is_output_constant(const writer *w, size_t output_index)
{
    return clmlp_model_output(w->batch->model, output_index)->constant != NULL;
}

/* If every output is constant, the CSV has one row instead of one per input row. */
static bool has_nonconstant_output(const writer *w)
{
    for (size_t i = 0; i < w->batch->info.outputs; i++)
        if (!is_output_constant(w, i))
            return true;
    return false;
}

static void write_csv(writer *w, size_t row_count)
{
    if (w->is_header_pending)
        csv_write_header(get_stream(w, 0), w->batch);
    w->is_header_pending = false;
    csv_write_rows(get_stream(w, 0), w->batch, row_count);
}

static clmlp_status report_write_error(const writer *w, clmlp_error *err)
{
    return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot write %s: %s",
                      w->path ? w->path : "to standard output", strerror(errno));
}

clmlp_status writer_write_batch(writer *w, clmlp_error *err)
{
    for (size_t i = 0; i < clmlp_max(w->file_count, 1); i++) {
        if (w->is_npy && !is_output_constant(w, i))
            npy_write_rows(get_stream(w, i), w->batch, i, w->batch->row_count);
        else if (!w->is_npy && has_nonconstant_output(w))
            write_csv(w, w->batch->row_count);
        if (ferror(get_stream(w, i)))
            return report_write_error(w, err);
    }
    return CLMLP_OK;
}

clmlp_status writer_finish(writer *w, const array_shape *batch_shape, clmlp_error *err)
{
    if (!w->is_npy)
        write_csv(w, !has_nonconstant_output(w));
    if (!w->path && fflush(w->standard_output) != 0)
        return report_write_error(w, err);
    for (size_t i = 0; w->is_npy && i < w->file_count; i++) {
        npy_write_rows(get_stream(w, i), w->batch, i, is_output_constant(w, i));
        if (fseek(get_stream(w, i), 0, SEEK_SET) != 0)
            return report_write_error(w, err);
        npy_write_output_header(get_stream(w, i), w->batch, i, batch_shape);
    }
    return output_files_commit(&w->files, err);
}

clmlp_status writer_close(writer *w, clmlp_status status)
{
    output_files_close(&w->files, status);
    for (size_t i = 0; status == CLMLP_OK && w->file_count > 1 && i < w->file_count; i++)
        print_notice("wrote output '%s' to %.*s_%zu.npy",
                     clmlp_model_output(w->batch->model, i)->name, NUMBERED_PATH_ARGUMENTS(w, i));
    if (w->standard_output)
        fclose(w->standard_output);
    free(w->streams);
    return status;
}
