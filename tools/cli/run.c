#include "batch_stream.h"
#include "data/writer.h"
#include "terminal.h"

#include <unistd.h>

static clmlp_status process_batches(batch_stream *stream, writer *w, clmlp_error *err)
{
    /* A progress bar would overwrite results that are printed to the terminal. */
    bool should_show_progress = w->path || !isatty(STDOUT_FILENO);
    for (;;) {
        CLMLP_TRY(batch_stream_run_next(stream, err));
        if (stream->batch.row_count == 0)
            break;
        CLMLP_TRY(writer_write_batch(w, err));
        if (should_show_progress && stream->batch.row_count == stream->batch.capacity)
            progress_show(reader_get_progress(stream->primary_reader), "%s rows",
                          format_count(stream->row_offset + stream->batch.row_count).text);
    }
    progress_clear();
    if (stream->row_offset == 0)
        print_notice("%s has no rows", stream->primary_reader->name);
    return writer_finish(w, &stream->primary_reader->batch_shape, err);
}

static clmlp_status run_model_command(session *s, clmlp_error *err)
{
    batch_stream stream = {0};
    writer w = {0};
    output_files_install_signal_handlers();
    clmlp_status status = session_create_net(s, err);
    if (status == CLMLP_OK)
        status = batch_stream_open(s, &stream, err);
    if (status == CLMLP_OK)
        status = writer_open(s, &stream.batch, &w, err);
    if (status == CLMLP_OK)
        status = process_batches(&stream, &w, err);
    status = writer_close(&w, status);
    batch_stream_close(&stream);
    return status;
}

const command run_command = {
    .name = "run",
    .synopsis = "MODEL INPUT... [OPTION]...",
    .summary = "Run a model on rows from .npy files, delimited text, or - for standard input",
    .min_operand_count = 2,
    .max_operand_count = SIZE_MAX,
    .accepted_option_mask = OPTION_BIT(OUT_FILE) | MODEL_OPTION_MASK | NET_OPTION_MASK |
                            TEXT_FORMAT_OPTION_MASK | OPTION_BIT(WRITE_HEADER) |
                            OPTION_BIT(JACOBIAN) | OPTION_BIT(SEED),
    .run_with_model = run_model_command};
