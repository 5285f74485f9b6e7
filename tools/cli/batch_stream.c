#include "batch_stream.h"

#include "base/text.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

static clmlp_status validate_input_files(const session *s, bool *is_multi_input_file,
                                         clmlp_error *err)
{
    const options *o = s->options;
    size_t file_count = o->operand_count - 1;
    size_t used_input_count = 0;
    size_t stdin_count = 0;
    char input_names[1024] = "";
    for (size_t i = 0; i < s->info.inputs; i++) {
        const clmlp_port *port = clmlp_model_input(s->model, i);
        used_input_count += !port->unused;
        clmlp_append_list_item(input_names, sizeof input_names, "'%s'%s", port->name,
                               port->unused ? " (unused, so optional)" : "");
    }
    *is_multi_input_file = file_count == 1 && used_input_count > 1;
    if (file_count != used_input_count && file_count != s->info.inputs && !*is_multi_input_file)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "%zu INPUT file%s given, but the model expects one table with all "
                          "columns, or one for each of its inputs: %s",
                          file_count, get_plural_suffix(file_count), input_names);
    if (o->column_list_count && o->column_list_count != file_count)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "--columns is given %zu time%s for %zu INPUT file%s. Pass it once per "
                          "file, in the same order",
                          o->column_list_count, get_plural_suffix(o->column_list_count), file_count,
                          get_plural_suffix(file_count));
    for (size_t i = 1; i <= file_count; i++)
        stdin_count += strcmp(o->operands[i], "-") == 0;
    if (stdin_count > 1)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "%zu INPUT files are '-', but only one can be standard input",
                          stdin_count);
    return CLMLP_OK;
}

static clmlp_status open_multi_input_file(batch_stream *stream, clmlp_error *err)
{
    const options *o = stream->session->options;
    reader_request request = {NULL, stream->batch.type, o->text_format,
                              o->column_list_count ? o->column_lists[0] : NULL};
    CLMLP_TRY(multi_input_table_create(&stream->batch, &stream->input_table, &request, err));
    CLMLP_TRY(reader_open(o->operands[1], &request, &stream->readers[0], err));
    stream->primary_reader = stream->readers[0];
    return CLMLP_OK;
}

clmlp_status batch_stream_open(session *s, batch_stream *stream, clmlp_error *err)
{
    const options *o = s->options;
    *stream = (batch_stream){s, clmlp_allocate_zeroed(s->info.inputs, sizeof(reader *))};
    stream->is_broadcast = clmlp_allocate_zeroed(s->info.inputs, sizeof *stream->is_broadcast);
    if (!stream->readers || !stream->is_broadcast)
        return CLMLP_NO_MEMORY(err, "the input readers");
    bool is_multi_input_file;
    CLMLP_TRY(validate_input_files(s, &is_multi_input_file, err));
    const clmlp_model *model = s->layer_output_model ? s->layer_output_model : s->model;
    CLMLP_TRY(batch_create(model, clmlp_net_precision(s->net), get_batch_capacity(model),
                           &stream->batch, err));
    for (size_t i = 0, file_index = 0; i < s->info.inputs; i++) {
        reader_request request = {clmlp_model_input(s->model, i), clmlp_net_precision(s->net),
                                  o->text_format};
        if (request.port->unused && o->operand_count - 1 < s->info.inputs)
            continue;
        if (request.port->type == CLMLP_FLOAT64 && request.type == CLMLP_FLOAT32)
            print_notice("--precision float32 rounds the float64 input '%s' to about 7 digits, "
                         "which is too few for values such as timestamps",
                         request.port->name);
        if (is_multi_input_file)
            continue;
        request.expected_names = request.port->column_names;
        request.expected_name_count = request.port->width;
        request.column_list = o->column_list_count ? o->column_lists[file_index] : NULL;
        CLMLP_TRY(reader_open(o->operands[++file_index], &request, &stream->readers[i], err));
        if (!stream->primary_reader ||
            (!stream->primary_reader->request.port->row_axes && request.port->row_axes))
            stream->primary_reader = stream->readers[i];
    }
    return is_multi_input_file ? open_multi_input_file(stream, err) : CLMLP_OK;
}

/* A single row of an input without a batch axis applies to all rows of the others. */
static clmlp_status read_secondary_input(batch_stream *stream, size_t index, clmlp_error *err)
{
    batch *b = &stream->batch;
    reader *r = stream->readers[index];
    size_t row_count;
    CLMLP_TRY(reader_read_rows(r, b->inputs[index], b->capacity, &row_count, err));
    if (stream->row_offset == 0 && row_count == 1 && !r->request.port->row_axes) {
        size_t row_bytes = r->column_count * clmlp_get_type_size(b->type);
        for (size_t row = 1; row < b->row_count; row++)
            memcpy((char *)b->inputs[index] + row * row_bytes, b->inputs[index], row_bytes);
        stream->is_broadcast[index] = true;
        return CLMLP_OK;
    }
    if (row_count == (stream->is_broadcast[index] ? 0 : b->row_count))
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "%s ends after %s rows, but %s has more",
                      row_count < b->row_count ? r->name : stream->primary_reader->name,
                      format_count(stream->row_offset + clmlp_min(row_count, b->row_count)).text,
                      row_count < b->row_count ? stream->primary_reader->name : r->name);
}

clmlp_status batch_stream_run_next(batch_stream *stream, clmlp_error *err)
{
    batch *b = &stream->batch;
    size_t primary_input_index = 0;
    stream->row_offset += b->row_count;
    while (stream->readers[primary_input_index] != stream->primary_reader)
        primary_input_index++;
    CLMLP_TRY(reader_read_rows(stream->primary_reader,
                               stream->input_table.rows ? stream->input_table.rows
                                                        : b->inputs[primary_input_index],
                               b->capacity, &b->row_count, err));
    if (stream->input_table.rows)
        multi_input_table_split_rows(&stream->input_table, b);
    for (size_t i = 0; i < b->info.inputs; i++)
        if (stream->readers[i] && i != primary_input_index)
            CLMLP_TRY(read_secondary_input(stream, i, err));
    clmlp_status status = batch_run_on_net(b, stream->session->net, err);
    if (status == CLMLP_ERROR_ARGUMENT && stream->row_offset)
        clmlp_error_add_prefix(err, "counting from the row with index %s",
                               format_count(stream->row_offset).text);
    /* An invalid index is an error in the data, not in the command's arguments. */
    return status == CLMLP_ERROR_ARGUMENT ? (err->status = CLMLP_ERROR_FORMAT) : status;
}

void batch_stream_close(batch_stream *stream)
{
    for (size_t i = 0; stream->readers && i < stream->session->info.inputs; i++)
        reader_close(stream->readers[i]);
    free(stream->readers);
    clmlp_memory_pool_free(&stream->input_table.pool);
    free(stream->is_broadcast);
    batch_destroy(&stream->batch);
}
