/* Fuzzes the .npy reader if NPY is 1, and otherwise the text reader. An input is the file contents,
 * followed by two bytes that select the reader_request. */
#include "data/reader.h"
#include "fuzz.h"

#include <string.h>

enum { BATCH_CAPACITY = 3, MAX_LABEL_COUNT = 8 };

static void read_all_rows(reader *r)
{
    void *values = clmlp_allocate_zeroed(clmlp_multiply_saturating(r->column_count, BATCH_CAPACITY),
                                         clmlp_get_type_size(r->type));
    size_t row_count = BATCH_CAPACITY;
    REQUIRE(values);
    while (row_count == BATCH_CAPACITY && check_success_or_valid_error(reader_read_rows(
                                              r, values, BATCH_CAPACITY, &row_count, &last_error)))
        REQUIRE(row_count <= BATCH_CAPACITY && r->label_count <= MAX_LABEL_COUNT);
    free(values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const clmlp_port ports[] = {{"one", 1, CLMLP_FLOAT32, 2, 1, {-1, 1}},
                                       {"two", 2, CLMLP_FLOAT32, 2, 1, {-1, 2}},
                                       {"image", 6, CLMLP_FLOAT32, 4, 2, {-1, -1, 2, 3}}};
    static const char *const column_lists[] = {NULL, NULL, NULL, NULL, "2-", "x,y", "1", "3,1"};
    if (size < 2 || (size > 6 && memcmp(data, "\x93NUMPY", 6) == 0) != NPY)
        return 0;
    size -= 2;
    unsigned request_bits = data[size];
    unsigned format_bits = data[size + 1];
    reader_request request = {
        .port = request_bits % 4 ? &ports[request_bits % 4 - 1] : NULL,
        .type = request_bits & 4 ? CLMLP_FLOAT64 : CLMLP_FLOAT32,
        .max_label_count = request_bits & 8 ? MAX_LABEL_COUNT : 0,
        .batch_axis_count = request_bits / 16 % 2 + 1,
        .column_list = column_lists[request_bits / 32],
        .text_format = {"\0\0; "[format_bits % 4], "\0\0.,"[format_bits / 4 % 4],
                        (header_mode)(format_bits / 16 % 4 % 3), format_bits / 16 % 4 == 3 ? 2 : 0},
        .preserves_file_precision = format_bits & 64,
        .requires_finite_values = format_bits & 64};
    static const char *const names[] = {"x", "y", "X", "400", "", "x"};
    request.expected_names = format_bits & 128 ? names : NULL;
    request.expected_name_count = request.port ? request.port->width : request.batch_axis_count;
    if (request.text_format.header_line_count)
        request.text_format.header = HEADER_PRESENT;
    reader *r;
    if (check_success_or_valid_error(
            reader_open(write_file("table", data, size), &request, &r, &last_error)))
        read_all_rows(r);
    reader_close(r);
    return 0;
}
