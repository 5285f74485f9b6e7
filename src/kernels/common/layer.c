#include "kernels/common/layer.h"

/* Room in each column for its bias and the constants of its pointwise operations. */
enum { RESERVED_CONSTANTS_PER_COLUMN = 64 };

size_t clmlp_find_epilogue_end_op(const clmlp_stage_request *request)
{
    const clmlp_op *ops = request->model->ops;
    size_t end_op = request->first_op + 1;
    while (
        end_op < request->max_end_op &&
        clmlp_is_pointwise_with_width(request->model, &ops[end_op], ops[request->first_op].width))
        end_op++;
    return end_op;
}

size_t clmlp_get_max_columns_per_buffer(const clmlp_stage_request *request, size_t granularity)
{
    const clmlp_model *model = request->model;
    size_t column_bytes = (clmlp_op_get_input_width(model, &model->ops[request->first_op]) +
                           RESERVED_CONSTANTS_PER_COLUMN) *
                          clmlp_get_type_size(model->precision);
    return request->profile->caps.max_buffer_bytes / column_bytes / granularity * granularity;
}

clmlp_type clmlp_get_stored_weight_type(const clmlp_stage_request *request)
{
    const clmlp_model *model = request->model;
    const clmlp_op *op = &model->ops[request->first_op];
    if (op->kind != OP_DENSE || model->precision != CLMLP_FLOAT32)
        return model->precision;
    clmlp_type type = model->parameters[op->operands[1].index].tensor->type;
    return type == CLMLP_FLOAT16 || type == CLMLP_BFLOAT16 || type == CLMLP_INT8 ? type
                                                                                 : model->precision;
}
