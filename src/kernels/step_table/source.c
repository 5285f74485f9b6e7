#include "kernels/scratch/source.h"
#include "kernels/step_table/steps.h"

DECLARE_EMBEDDED_SOURCE(step_table_transfers);

static void write_transfer(const clmlp_scratch_writer *w, bool is_store)
{
    WRITE(w, "__global real *array = 0;\nulong4 layout = 0;\n");
    for (size_t i = 0; i < w->stage->binding_count; i++)
        if (w->stage->bindings[i].is_written == is_store)
            WRITE(w,
                  "if (step.arguments[0] == %zu) {\narray = (__global real *)buffer%zu;\n"
                  "layout = layout%zu;\n}\n",
                  i, i, i);
    WRITE(
        w,
        "transfer_step_value(result, step.width, array, layout, first_row, valid_row_count, %d);\n",
        is_store);
}

void clmlp_write_step_table_kernel(const clmlp_model *model, const clmlp_stage *stage,
                                   clmlp_string_builder *source)
{
    const clmlp_step_table *table = stage->config;
    clmlp_scratch_writer w = {source, model, stage};
    bool is_used[STEP_CASE_COUNT] = {0};
    for (size_t i = 0; i < table->step_count; i++)
        is_used[table->steps[i].case_id] = true;

    clmlp_write_step_table_library(model, stage, source);
    WRITE(&w, "%s", clmlp_cl_step_table_transfers);
    clmlp_write_scratch_kernel_header(&w);
    clmlp_write_temporary_buffer_layouts(source, model, stage);
    WRITE(&w,
          "#pragma unroll 1\nfor (uint step_index = 0; step_index < %zu; step_index++) {\n"
          "DECLARE_STEP(step, result, input, constants, step_index, scratch, weights, "
          "lookup_tables);\n"
          "switch (step.case_id) {\n",
          table->step_count);
    for (size_t id = 0; id < STEP_CASE_COUNT; id++) {
        if (!is_used[id])
            continue;
        WRITE(&w, "case %zu: {\n", id);
        if (id / VARIANTS_PER_STEP_KIND <= STEP_STORE)
            write_transfer(&w, id / VARIANTS_PER_STEP_KIND == STEP_STORE);
        else
            clmlp_write_step_switch_case(source, id);
        WRITE(&w, "} break;\n");
    }
    WRITE(&w, "}\nSCRATCH_BARRIER();\n}\n}\n}\n");
}
