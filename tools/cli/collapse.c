#include "output_files.h"
#include "terminal.h"

static void print_before_and_after(const char *label, uint64_t before, uint64_t after)
{
    printf("%s: %s -> %s\n", label, format_count(before).text, format_count(after).text);
}

static clmlp_status run_collapse_command(session *s, clmlp_error *err)
{
    const options *o = s->options;
    clmlp_collapse_options collapse_options = {sizeof collapse_options,
                                               o->values[OPTION_CHEAPER_ONLY] != NULL,
                                               o->values[OPTION_FORCE] != NULL};
    CLMLP_TRY(check_output_is_not_input(s, o->values[OPTION_OUT_FILE], err));
    if (clmlp_model_note(s->model, 0) && is_same_file(o->values[OPTION_OUT_FILE], s->model_path))
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT,
                          "cannot replace the input %s, because its omitted parts would be lost. "
                          "Choose another output path",
                          s->model_path);
    clmlp_model *collapsed_model;
    CLMLP_TRY(clmlp_model_collapse(s->model, &collapse_options, &collapsed_model, err));
    clmlp_status status = clmlp_model_save(collapsed_model, o->values[OPTION_OUT_FILE], err);
    if (status == CLMLP_OK) {
        clmlp_model_info collapsed_info = clmlp_model_describe(collapsed_model);
        print_before_and_after("Layers", s->info.layers, collapsed_info.layers);
        print_before_and_after("Parameters", s->info.parameters, collapsed_info.parameters);
        print_before_and_after("FLOPs per row", s->info.flops_per_row,
                               collapsed_info.flops_per_row);
        size_t inherited_note_count = 0;
        while (clmlp_model_note(s->model, inherited_note_count))
            inherited_note_count++;
        print_model_notes(collapsed_model, inherited_note_count);
        if (collapsed_info.flops_per_row > s->info.flops_per_row)
            print_notice("the collapsed model has more FLOPs per row; pass --cheaper-only to leave "
                         "bottleneck layers unmerged");
    }
    clmlp_model_destroy(collapsed_model);
    return status;
}

const command collapse_command = {
    .name = "collapse",
    .synopsis = "MODEL -o OUT.onnx [OPTION]...",
    .summary = "Merge consecutive affine operations, and write the model as ONNX",
    .min_operand_count = 1,
    .max_operand_count = 1,
    .accepted_option_mask =
        OPTION_BIT(OUT_FILE) | MODEL_OPTION_MASK | OPTION_BIT(FORCE) | OPTION_BIT(CHEAPER_ONLY),
    .output_suffix = ".onnx",
    .run_with_model = run_collapse_command};
