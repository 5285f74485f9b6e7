/* Reads the INPUT files and runs a session's net on them, one batch at a time. */
#ifndef CLI_BATCH_STREAM_H
#define CLI_BATCH_STREAM_H

#include "multi_input_table.h"
#include "session.h"

typedef struct batch_stream {
    session *session;
    reader **readers;       /* one per model input; NULL for an unused input without a file */
    reader *primary_reader; /* the one that determines the row count */
    multi_input_table input_table; /* if one file has several inputs, which readers[0] then reads */
    bool *is_broadcast;            /* for each input: its single row applies to every row */
    batch batch;
    uint64_t row_offset; /* index in the files of the batch's first row */
} batch_stream;

/* Requires s->net. Call batch_stream_close() even if this fails. */
clmlp_status batch_stream_open(session *s, batch_stream *stream, clmlp_error *err);

/* Reads and runs the next batch. stream->batch.row_count is 0 at the end of the input. */
clmlp_status batch_stream_run_next(batch_stream *stream, clmlp_error *err);

void batch_stream_close(batch_stream *stream);

#endif
