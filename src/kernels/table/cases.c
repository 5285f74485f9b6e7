#include "kernels/table/cases.h"

#include "kernels/scratch/source.h"

DECLARE_EMBEDDED_SOURCE(table_family_functions);
DECLARE_EMBEDDED_SOURCE(table_steps);

static void write_map(const clmlp_scratch_writer *w, size_t variant)
{
    const clmlp_function_info *function = &clmlp_functions[variant % MAP_VARIANT_STRIDE];
    WRITE(w,
          "FOR_EACH_COLUMN_AND_ROW_VECTOR(column, vector, step.width)\nresult[column * "
          "SCRATCH_PITCH + "
          "vector] = "
          "fn_%s(",
          function->name);
    for (size_t k = 0; k < function->arity; k++) {
        bool is_constant = variant / MAP_VARIANT_STRIDE >> k & 1;
        WRITE(w, "%s%s[locate_operand(&step, %zu, column)%s]", k ? ", " : "",
              is_constant ? "(vec)weights" : "scratch", k, is_constant ? "" : " + vector");
    }
    WRITE(w, ");\n");
}

void clmlp_write_step_switch_case(clmlp_string_builder *source, size_t case_id)
{
    const clmlp_scratch_writer *w = &(clmlp_scratch_writer){source};
    clmlp_kernel_step_kind kind = (clmlp_kernel_step_kind)(case_id / VARIANTS_PER_STEP_KIND);
    size_t variant = case_id % VARIANTS_PER_STEP_KIND;
    clmlp_op reduction = {variant == ARGMAX_VARIANT ? OP_ARGMAX : OP_REDUCE,
                          .reduction = (clmlp_reduction)variant};
    if (kind == STEP_DENSE)
        WRITE(w,
              "compute_dense(result, step.width, input, 0, step.input_width, constants, "
              "step.input_width, %zu, step.arguments[0]);\n",
              variant);
    else if (kind == STEP_MAPS)
        write_map(w, variant);
    else if (kind == STEP_GRID)
        WRITE(w,
              "interpolate_grid(result, input, %zu, %zu, %zu, step.arguments[0], constants, "
              "weights + step.arguments[1], step.arguments[2], 0);\n",
              variant / GRID_AXIS_VARIANT_STRIDE + 1, variant % GRID_AXIS_VARIANT_STRIDE / 2 + 1,
              variant % 2);
    else if (kind == STEP_REDUCE)
        WRITE(w, "reduce_groups(result, step.width, input, step.input_width, %s, scratch, 0);\n",
              clmlp_get_reduction_name(&reduction));
    else if (kind == STEP_GATHER_COLUMNS)
        WRITE(
            w,
            "gather_columns(result, step.width, scratch, (__global const uint *)constants, 0);\n");
    else if (kind == STEP_LOOKUP)
        WRITE(w, "look_up_rows(result, input, step.input_width, step.arguments[0], constants, "
                 "step.arguments[1], step.arguments[2], step.arguments[3], 0);\n");
    else
        WRITE(w, "draw_random_values(result, step.width, random_state.x, random_state.y + "
                 "first_row, upsample(step.arguments[1], step.arguments[0]), 0);\n");
}

void clmlp_write_step_table_library(const clmlp_model *model, const clmlp_stage *stage,
                                    clmlp_string_builder *source)
{
    clmlp_write_scratch_library(&(clmlp_scratch_writer){
        source, model, stage, clmlp_cl_table_family_functions, .family_defines_epilogue = true});
    clmlp_string_append(source, "%s", clmlp_cl_table_steps);
}
