#include "kernels/step_table/steps.h"
#include "kernels/table/scheduler.h"

static void add_load_or_store_step(clmlp_step_table_scheduler *s, clmlp_kernel_step_kind kind,
                                   size_t value_index)
{
    s->table->steps[s->table->step_count++] = (clmlp_step_table_entry){
        kind * VARIANTS_PER_STEP_KIND, clmlp_get_value_scratch_offset(s, value_index),
        (uint32_t)s->model->ops[value_index].width,
        .arguments = {(uint32_t)s->stage->binding_count}};
    s->allocations_succeeded &= clmlp_stage_add_binding(s->stage, value_index, kind == STEP_STORE);
}

static size_t schedule_op(clmlp_step_table_scheduler *s, size_t index)
{
    const clmlp_op *op = &s->model->ops[index];
    const size_t *last_use = s->request->last_use;
    for (const clmlp_operand *x = op->operands; x < op->operands + op->operand_count; x++) {
        if (clmlp_is_op_result(*x) && !s->slots[x->index].column_count) {
            clmlp_allocate_value_scratch(s, x->index, s->model->ops[x->index].width);
            add_load_or_store_step(s, STEP_LOAD, x->index);
        }
    }
    size_t result_op_index = clmlp_add_step_for_op(s, index);
    if (last_use[result_op_index] >= s->stage->end_op)
        add_load_or_store_step(s, STEP_STORE, result_op_index);
    for (const clmlp_operand *x = op->operands; x < op->operands + op->operand_count; x++)
        if (clmlp_is_op_result(*x) && last_use[x->index] == index)
            clmlp_release_value_scratch(s, x->index);
    return result_op_index + 1;
}

bool clmlp_schedule_table_steps(const clmlp_stage_request *request, clmlp_stage *stage)
{
    clmlp_step_table_scheduler s;
    clmlp_start_step_table_schedule(&s, request, stage,
                                    clmlp_count_max_table_steps(stage->end_op - stage->first_op));
    for (size_t i = stage->first_op; i < stage->end_op && s.allocations_succeeded;)
        i = schedule_op(&s, i);
    return clmlp_finish_step_table_schedule(&s);
}
