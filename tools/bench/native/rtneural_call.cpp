/* Timed functions for one row of one network, with RTNeural's run-time and compile-time APIs.
 *
 * Defines  WIDTHS is the input width and each layer's output width, separated by commas.
 *          ACTIVATION is the name of the run-time class of the hidden layers' activation.
 *          LAYERS is the list of ModelT's layer types.
 */
#if defined(__AVX512F__)
#define RTNEURAL_DEFAULT_ALIGNMENT 64
#elif defined(__AVX__)
#define RTNEURAL_DEFAULT_ALIGNMENT 32
#else
#define RTNEURAL_DEFAULT_ALIGNMENT 16
#endif
#define RTNEURAL_NAMESPACE RTNeural
/* The models are static, so Eigen's size limit for stack objects does not apply. */
#define EIGEN_STACK_ALLOCATION_LIMIT 0

#include <RTNeural/RTNeural.h>
#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

using namespace RTNeural;

namespace
{
constexpr int widths[] = {WIDTHS};
constexpr int layer_count = std::size(widths) - 1;
constexpr int output_width = widths[layer_count];

Model<float> dynamic_model(widths[0]);
ModelT<float, widths[0], output_width, LAYERS> static_model;

/* `x` must be aligned and padded to RTNEURAL_DEFAULT_ALIGNMENT bytes. */
struct row_arrays {
    const float *x;
    float *y;
};

template <int index> void load_layer(const float *weights, const float *bias)
{
    std::vector<std::vector<float>> rows;
    for (int i = 0; i < widths[index + 1]; i++)
        rows.emplace_back(weights + i * widths[index], weights + (i + 1) * widths[index]);
    static_model.get<2 * index>().setWeights(rows);
    static_model.get<2 * index>().setBias(bias);

    auto *dense = new Dense<float>(widths[index], widths[index + 1]);
    dense->setWeights(rows);
    dense->setBias(bias);
    dynamic_model.addLayer(dense);
    if (index + 1 < layer_count)
        dynamic_model.addLayer(new ACTIVATION<float>(widths[index + 1]));
}

template <int... indices>
void load_layers(const float *const *parameters, std::integer_sequence<int, indices...>)
{
    (load_layer<indices>(parameters[2 * indices], parameters[2 * indices + 1]), ...);
}

template <typename model_type> const char *run_model(model_type &model, const row_arrays *arrays)
{
    model.forward(arrays->x);
    std::copy_n(model.getOutputs(), output_width, arrays->y);
    return nullptr;
}
} // namespace

#pragma GCC visibility push(default)
extern "C" {
/* Must be called once. `parameters` holds each layer's weights and bias. */
void load_parameters(const float *const *parameters)
{
    load_layers(parameters, std::make_integer_sequence<int, layer_count>());
}

const char *run_dynamic_model(void *context)
{
    return run_model(dynamic_model, static_cast<row_arrays *>(context));
}

const char *run_static_model(void *context)
{
    return run_model(static_model, static_cast<row_arrays *>(context));
}
}
#pragma GCC visibility pop
