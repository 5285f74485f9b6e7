/* One table that has the columns of all of a model's inputs. */
#ifndef CLI_MULTI_INPUT_TABLE_H
#define CLI_MULTI_INPUT_TABLE_H

#include "batch.h"
#include "data/reader.h"

typedef struct multi_input_table {
    clmlp_port port;
    void *rows; /* a batch of the table's rows; NULL until created */
    clmlp_memory_pool pool;
} multi_input_table;

/* Sets the request's port, ports_by_column and expected names. An input's column has its name, and
 * the columns of a wider input have its stored names or else NAME_0, NAME_1 and so on. */
clmlp_status multi_input_table_create(const batch *b, multi_input_table *input_table,
                                      reader_request *request, clmlp_error *err);

/* Copies b->row_count rows to the batch's arrays. */
void multi_input_table_split_rows(const multi_input_table *input_table, batch *b);

#endif
