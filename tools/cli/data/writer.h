/* Writes results as CSV or .npy. */
#ifndef CLI_DATA_WRITER_H
#define CLI_DATA_WRITER_H

#include "batch.h"
#include "output_files.h"
#include "reader.h"

typedef struct writer {
    const char *path; /* NULL for CSV on standard output */
    const batch *batch;
    bool is_npy; /* one file per output */
    bool is_header_pending;
    output_files files;
    FILE **streams;
    size_t file_count;
    FILE *standard_output; /* if path is NULL */
} writer;

/* Opens the output that the session's options name. Call writer_close() even if this fails. */
clmlp_status writer_open(const session *s, const batch *b, writer *w, clmlp_error *err);
/* Writes the current rows of w->batch. */
clmlp_status writer_write_batch(writer *w, clmlp_error *err);
clmlp_status writer_finish(writer *w, const array_shape *batch_shape, clmlp_error *err);
/* Keeps the new files only if `status` is CLMLP_OK, and returns `status`. */
clmlp_status writer_close(writer *w, clmlp_status status);

/* ---- Implemented in csv_writer.c and npy_writer.c ---- */

void csv_write_header(FILE *file, const batch *b);
void csv_write_rows(FILE *file, const batch *b, size_t row_count);

void npy_write_output_header(FILE *file, const batch *b, size_t output_index,
                             const array_shape *batch_shape);
void npy_write_rows(FILE *file, const batch *b, size_t output_index, size_t row_count);

#endif
