#include "base/text.h"
#include "session.h"
#include "terminal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_BATCH_ROW_COUNT = 65536, MAX_SEARCHED_ROW_COUNT = 1 << 20 };

static void print_port(const clmlp_port *port)
{
    char list[160] = "";
    for (size_t axis = 0; axis < port->rank; axis++) {
        if (axis < port->row_axes)
            clmlp_append_list_item(list, sizeof list, "rows");
        else
            clmlp_append_list_item(list, sizeof list, "%" PRId64, port->shape[axis]);
    }
    printf("  %s: %s [%s]", sanitise_for_terminal(port->name).text, clmlp_type_name(port->type),
           list);
    list[0] = '\0';
    for (size_t i = 0; port->constant && i < port->width; i++)
        clmlp_append_list_item(list, sizeof list, "%g", port->constant[i]);
    for (size_t i = 0; i < port->label_count; i++)
        clmlp_append_list_item(list, sizeof list, "%s",
                               sanitise_for_terminal(port->labels[i]).text);
    if (port->constant || port->labels)
        printf(", %s %s\n", port->constant ? "always" : "one of", list);
    else
        printf(", %s value%s a row%s\n", format_count(port->width).text,
               get_plural_suffix(port->width), port->unused ? ", unused" : "");
    list[0] = '\0';
    for (size_t i = 0; port->column_names && i < port->width; i++)
        clmlp_append_list_item(list, sizeof list, "%s",
                               sanitise_for_terminal(port->column_names[i]).text);
    if (port->column_names)
        printf("    Columns: %s\n", list);
}

static void print_model(const session *s)
{
    puts("Inputs");
    for (size_t i = 0; i < s->info.inputs; i++)
        print_port(clmlp_model_input(s->model, i));
    puts("Outputs");
    for (size_t i = 0; i < s->info.outputs; i++)
        print_port(clmlp_model_output(s->model, i));
    printf("Layers: %zu\n", s->info.layers);
    for (size_t i = 0; i < s->info.layers; i++) {
        const clmlp_layer *layer = &s->layers[i];
        printf("  %zu. %s: %s%s%zu -> %zu%s%s%s\n", i + 1, sanitise_for_terminal(layer->name).text,
               layer->before, *layer->before ? ", then " : "", layer->inputs, layer->outputs,
               layer->has_bias ? "" : " without bias", *layer->activation ? ", " : "",
               layer->activation);
    }
    printf("Parameters: %s\n", format_count(s->info.parameters).text);
    printf("FLOPs per row: %s\n", format_count(s->info.flops_per_row).text);
    if (clmlp_model_is_affine(s->model))
        printf("The model has no nonlinearity: it is only one affine map%s.\n",
               s->info.layers > 1 ? ", as clmlp collapse can show" : "");
}

static clmlp_status print_plan(session *s, size_t row_count, clmlp_error *err)
{
    clmlp_net *net = s->net;
    size_t stage_count;
    CLMLP_TRY(clmlp_net_plan(net, row_count, NULL, 0, &stage_count, err));
    clmlp_stage_info *stages = clmlp_allocate_zeroed(stage_count, sizeof *stages);
    if (!stages)
        return CLMLP_NO_MEMORY(err, "the plan");
    clmlp_status status = clmlp_net_plan(net, row_count, stages, stage_count, &stage_count, err);
    printf("  %s row%s: %zu stage%s on %s\n", format_count(row_count).text,
           get_plural_suffix(row_count), stage_count, get_plural_suffix(stage_count),
           session_get_backend_name(s, row_count));
    for (size_t i = 0; status == CLMLP_OK && i < stage_count; i++) {
        const clmlp_stage_info *stage = &stages[i];
        printf("    %s: %zu layer%s, %s FLOPs per row", clmlp_route_name(stage->route),
               stage->layers, get_plural_suffix(stage->layers),
               format_count(stage->flops_per_row).text);
        if (stage->uses_matrix_units && stage->layers)
            printf(", on matrix units");
        if (stage->tile_rows > 1)
            printf(", tiles of %zu rows", stage->tile_rows);
        if (stage->sparse_layers)
            printf(", skipping zeros in %zu layer%s", stage->sparse_layers,
                   get_plural_suffix(stage->sparse_layers));
        if (stage->route == CLMLP_ROUTE_HOST && stage->slices == 1)
            printf(", on the calling thread");
        else if (stage->route == CLMLP_ROUTE_HOST)
            printf(", on up to %zu threads", stage->slices);
        else if (stage->slices > 1)
            printf(", %zu slices", stage->slices);
        putchar('\n');
    }
    free(stages);
    return status;
}

static bool runs_on_host(session *s, size_t row_count)
{
    return strcmp(session_get_backend_name(s, row_count), "host") == 0;
}

static void print_host_row_count_threshold(session *s)
{
    size_t host_row_count = 1;
    size_t device_row_count = MAX_SEARCHED_ROW_COUNT;
    if (!runs_on_host(s, host_row_count) || runs_on_host(s, device_row_count))
        return;
    while (device_row_count - host_row_count > 1) {
        size_t middle = (host_row_count + device_row_count) / 2;
        *(runs_on_host(s, middle) ? &host_row_count : &device_row_count) = middle;
    }
    printf("The host runs up to %s row%s. It also runs more, unless the job is long enough to "
           "compile for and the device proves faster.\n",
           format_count(host_row_count).text, get_plural_suffix(host_row_count));
}

static clmlp_status run_info_command(session *s, clmlp_error *err)
{
    print_model(s);
    CLMLP_TRY(session_create_net(s, err));
    printf("Plan on %s, in %s\n", clmlp_device_describe(s->device)->name,
           clmlp_type_name(clmlp_net_precision(s->net)));
    if (s->options->row_count)
        return print_plan(s, s->options->row_count, err);
    CLMLP_TRY(print_plan(s, 1, err));
    CLMLP_TRY(print_plan(s, LARGE_BATCH_ROW_COUNT, err));
    print_host_row_count_threshold(s);
    return CLMLP_OK;
}

const command info_command = {.name = "info",
                              .synopsis = "MODEL [OPTION]...",
                              .summary = "Describe a model, and its plan on the device",
                              .min_operand_count = 1,
                              .max_operand_count = 1,
                              .accepted_option_mask =
                                  MODEL_OPTION_MASK | NET_OPTION_MASK | OPTION_BIT(ROWS),
                              .run_with_model = run_info_command};
