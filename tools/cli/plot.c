#include "base/os.h"
#include "plot/plot_data.h"

static clmlp_status draw_model_plots(canvas *c, void *context, clmlp_error *err)
{
    session *s = context;
    const options *o = s->options;
    svg_begin_section(c, clmlp_path_get_basename(o->operands[0]));
    draw_network_diagram(c, s);
    if (!has_2d_input(s->model)) {
        if (o->values[OPTION_POINTS] || o->values[OPTION_RANGE])
            return CLMLP_FAIL(
                err, CLMLP_ERROR_ARGUMENT,
                "--points and --range require a model whose input rows have exactly two values");
        return CLMLP_OK;
    }
    CLMLP_TRY(session_create_traced_net(s, err));
    static plot_data plot;
    plot.session = s;
    clmlp_status status = plot_data_load(&plot, err);
    if (status == CLMLP_OK)
        status = draw_output_maps(c, &plot, err);
    if (status == CLMLP_OK)
        status = draw_transformed_grids(c, &plot, err);
    plot_data_destroy(&plot);
    return status;
}

static clmlp_status run_plot_command(session *s, clmlp_error *err)
{
    output_files files = {s};
    clmlp_status status =
        svg_write(&files, s->options->values[OPTION_OUT_FILE], draw_model_plots, s, err);
    return output_files_close(&files,
                              status == CLMLP_OK ? output_files_commit(&files, err) : status);
}

const command plot_command = {
    .name = "plot",
    .synopsis = "MODEL -o FILE.svg [OPTION]...",
    .summary =
        "Draw the network and, for two input values, its output and each layer's transformation",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .accepted_option_mask = OPTION_BIT(OUT_FILE) | MODEL_OPTION_MASK | NET_OPTION_MASK |
                            TEXT_FORMAT_OPTION_MASK | OPTION_BIT(POINTS) | OPTION_BIT(RANGE),
    .output_suffix = ".svg",
    .run_with_model = run_plot_command};
