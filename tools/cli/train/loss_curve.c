/* Plots the loss of each epoch on a logarithmic scale. */
#include "job.h"

#include "plot/svg.h"

#include <math.h>

#define CHART_LEFT (PAGE_MARGIN + 48)
#define CHART_WIDTH 520.0
#define CHART_HEIGHT 280.0
#define MIN_PLOTTED_LOSS 1e-12
enum { MAX_POINT_COUNT = 1000, TICK_INTERVAL_COUNT = 4 };

typedef struct loss_chart {
    canvas *canvas;
    const training_job *job;
    double top_y;
    double min_log10_loss, max_log10_loss; /* base 10 */
} loss_chart;

static double compute_log10_loss(const training_job *j, size_t epoch, size_t series_index)
{
    double loss =
        series_index ? j->epoch_history[epoch].validation_loss : j->epoch_history[epoch].loss;
    return isnan(loss) ? NAN : log10(fmax(loss, MIN_PLOTTED_LOSS));
}

static double map_epoch_to_x(const loss_chart *chart, size_t epoch)
{
    return CHART_LEFT +
           CHART_WIDTH * (double)epoch / (double)clmlp_max(chart->job->recorded_epoch_count - 1, 1);
}

static double map_log10_loss_to_y(const loss_chart *chart, double log10_loss)
{
    return chart->top_y + CHART_HEIGHT * (chart->max_log10_loss - log10_loss) /
                              (chart->max_log10_loss - chart->min_log10_loss);
}

static void draw_axes(const loss_chart *chart)
{
    size_t epoch_count = chart->job->recorded_epoch_count;
    for (int i = 0; i <= TICK_INTERVAL_COUNT; i++) {
        double log10_loss =
            chart->min_log10_loss +
            (chart->max_log10_loss - chart->min_log10_loss) * i / TICK_INTERVAL_COUNT;
        svg_draw_rectangle(chart->canvas, CHART_LEFT, map_log10_loss_to_y(chart, log10_loss),
                           CHART_WIDTH, 1, mix_colours(SECONDARY_COLOUR, 0xffffffU, 0.8));
        svg_draw_text(chart->canvas, CHART_LEFT - 8, map_log10_loss_to_y(chart, log10_loss) + 4,
                      TEXT_RIGHT, 12, "%.3g", pow(10, log10_loss));
    }
    for (size_t epoch = 0, label_interval = clmlp_divide_up(epoch_count, 10); epoch < epoch_count;
         epoch++)
        if ((epoch + 1) % label_interval == 0)
            svg_draw_text(chart->canvas, map_epoch_to_x(chart, epoch),
                          chart->top_y + CHART_HEIGHT + 18, TEXT_CENTRED, 12, "%zu",
                          chart->job->first_recorded_epoch + epoch);
    svg_draw_text(chart->canvas, CHART_LEFT + CHART_WIDTH / 2, chart->top_y + CHART_HEIGHT + 38,
                  TEXT_CENTRED, 12, "epoch");
    svg_extend_bounds(chart->canvas, CHART_LEFT + CHART_WIDTH + 12,
                      chart->top_y + CHART_HEIGHT + 38);
}

static void draw_series(const loss_chart *chart, size_t series_index)
{
    const training_job *j = chart->job;
    size_t last_epoch = j->recorded_epoch_count - 1;
    /* An interrupted epoch has no validation loss. */
    last_epoch -= last_epoch && isnan(compute_log10_loss(j, last_epoch, series_index));
    FILE *body = chart->canvas->body_stream;
    fprintf(body, "<polyline fill=\"none\" stroke=\"#%06x\" stroke-width=\"2\" points=\"",
            get_palette_colour(series_index));
    for (size_t epoch = 0; epoch <= last_epoch; epoch++)
        if (epoch % (last_epoch / MAX_POINT_COUNT + 1) == 0 || epoch == last_epoch)
            fprintf(body, "%.1f,%.1f ", map_epoch_to_x(chart, epoch),
                    map_log10_loss_to_y(chart, compute_log10_loss(j, epoch, series_index)));
    fputs("\"/>\n", body);
    svg_draw_circle(chart->canvas, map_epoch_to_x(chart, last_epoch),
                    map_log10_loss_to_y(chart, compute_log10_loss(j, last_epoch, series_index)), 3,
                    get_palette_colour(series_index), get_palette_colour(series_index));
    double x = CHART_LEFT + CHART_WIDTH - 180 + 90 * (double)series_index;
    svg_draw_rectangle(chart->canvas, x, chart->top_y - 16, 14, 3,
                       get_palette_colour(series_index));
    svg_draw_text(chart->canvas, x + 20, chart->top_y - 11, TEXT_LEFT, 12, "%s",
                  series_index ? "validation" : "training");
}

static clmlp_status draw_loss_chart(canvas *c, void *context, clmlp_error *err)
{
    (void)err;
    const training_job *j = context;
    svg_begin_section(c, "Loss");
    loss_chart chart = {c, j, c->height + 16, INFINITY, -INFINITY};
    for (size_t i = 0; i < 2 * j->recorded_epoch_count; i++) {
        chart.min_log10_loss =
            fmin(chart.min_log10_loss, compute_log10_loss(j, i / 2, i % 2) - 0.01);
        chart.max_log10_loss =
            fmax(chart.max_log10_loss, compute_log10_loss(j, i / 2, i % 2) + 0.01);
    }
    draw_axes(&chart);
    for (size_t series_index = 0; series_index < 2; series_index++)
        if (!isnan(compute_log10_loss(j, 0, series_index)))
            draw_series(&chart, series_index);
    return CLMLP_OK;
}

clmlp_status write_loss_curve(training_job *j, output_files *files, const char *path,
                              clmlp_error *err)
{
    return svg_write(files, path, draw_loss_chart, j, err);
}
