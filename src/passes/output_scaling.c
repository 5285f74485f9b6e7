/* Separates the constant scaling at the end of a model from its layers. */
#include "passes/affine.h"
#include "passes/rewrite.h"

#include <math.h>

/* Composes the elementwise affine operations that end at *op_index, and moves *op_index to their
 * input. A normalisation layer is part of the network, so it ends the chain. */
static clmlp_status compose_scaling(const clmlp_model *model, uint32_t *op_index, double *scale,
                                    double *shift, clmlp_error *err)
{
    for (;;) {
        const clmlp_op *op = &model->ops[*op_index];
        clmlp_affine map = clmlp_affine_match_op(model, op);
        if (!map.is_diagonal || op->composite_op_name)
            return CLMLP_OK;
        bool is_loaded = clmlp_affine_load_weights(model, op, &map);
        for (size_t i = 0; is_loaded && i < op->width; i++) {
            shift[i] += scale[i] * map.bias[i];
            scale[i] *= map.weights[i];
        }
        clmlp_affine_free(&map);
        if (!is_loaded)
            return CLMLP_NO_MEMORY(err, "the output's scaling");
        *op_index = (uint32_t)map.input_op_index;
    }
}

static void set_identity(double *scale, double *shift, size_t width)
{
    for (size_t i = 0; i < width; i++) {
        scale[i] = 1;
        shift[i] = 0;
    }
}

clmlp_status clmlp_model_remove_output_scaling(const clmlp_model *model, size_t output_index,
                                               double *scale, double *shift, clmlp_model **out,
                                               clmlp_error *err)
{
    CLMLP_REQUIRE_NON_NULL(out, err);
    *out = NULL;
    CLMLP_REQUIRE_NON_NULL(model, err);
    CLMLP_REQUIRE_NON_NULL(scale, err);
    CLMLP_REQUIRE_NON_NULL(shift, err);
    if (output_index >= model->output_count ||
        !clmlp_port_has_float_values(&model->outputs[output_index].port))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "output_index %zu is not an output of real numbers", output_index);
    clmlp_builder b = {.err = err};
    CLMLP_TRY(clmlp_rewrite_model(model, NULL, NULL, &b.model, err));
    clmlp_port_binding *output = &b.model->outputs[output_index];
    uint32_t op_index = output->op_index;
    set_identity(scale, shift, output->port.width);
    b.status = compose_scaling(b.model, &op_index, scale, shift, err);
    bool is_removable = b.model->ops[op_index].kind == OP_DENSE;
    for (size_t i = 0; i < output->port.width; i++)
        is_removable &= isnormal(scale[i]) && isfinite(shift[i]);
    if (is_removable)
        output->op_index = op_index;
    else
        set_identity(scale, shift, output->port.width);
    return clmlp_build_finish_and_prune(&b, out);
}
