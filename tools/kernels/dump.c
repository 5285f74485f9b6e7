/* Prints the kernels that a model gets on a simulated GPU, or those of training, with a form feed
 * after each. */
#include "kernels/registry.h"
#include "passes/passes.h"
#include "plan/plan.h"
#include "simulated_gpus.h"
#include "train/matrix_gradient.h"
#include "train/repacking.h"
#include "train/trainer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Frees `source`, which is NULL when out of memory. */
static clmlp_status print_training_source(const char *name, size_t register_count, char *source,
                                          clmlp_error *err)
{
    if (!source)
        return CLMLP_NO_MEMORY(err, "a kernel's source");
    printf("// %s 0 0 0 0 0 %zu\n%s\f", name, register_count, source);
    free(source);
    return CLMLP_OK;
}

static clmlp_status print_plan(const clmlp_plan *plan, const clmlp_profile *profile,
                               size_t row_count, clmlp_error *err)
{
    for (size_t i = 0; i < plan->stage_count; i++) {
        const clmlp_stage *stage = &plan->stages[i];
        char *source = clmlp_plan_generate_source(plan, stage);
        if (!source)
            return CLMLP_NO_MEMORY(err, "a kernel's source");
        printf("// %s %zu %zu %zu %zu %.0f %zu\n%s\f", clmlp_plan_get_family(plan, stage)->name,
               stage->tile_rows, stage->local_memory_bytes, row_count,
               clmlp_stage_count_tasks(stage, row_count),
               clmlp_plan_estimate_cycles(plan, profile, stage, row_count),
               stage->cost.register_count, source);
        free(source);
    }
    return CLMLP_OK;
}

/* `row_counts` ends in NULL. */
static clmlp_status print_kernels(const clmlp_model *model, const clmlp_profile *profile,
                                  char **row_counts, clmlp_error *err)
{
    for (; *row_counts; row_counts++) {
        clmlp_plan plan;
        size_t row_count = strtoull(*row_counts, NULL, 10);
        clmlp_row_range rows = clmlp_get_plan_row_range(profile, CLMLP_ROUTE_AUTO, row_count);
        clmlp_status status =
            clmlp_plan_create(model, profile, CLMLP_ROUTE_AUTO, rows, NULL, &plan, err);
        if (status == CLMLP_OK)
            status = print_plan(&plan, profile, row_count, err);
        clmlp_plan_destroy(&plan);
        CLMLP_TRY(status);
    }
    return CLMLP_OK;
}

/* Prints the fused step, or else the kernels of the tape. */
static clmlp_status print_matrix_training_kernels(clmlp_trainer *t, char **row_counts,
                                                  clmlp_error *err)
{
    const clmlp_profile *profile = &t->context.profile;
    clmlp_training_graph *graph = t->graphs;
    clmlp_model *model = NULL;
    clmlp_model *lowered_model = NULL;
    CLMLP_TRY(print_training_source("packing", 0, clmlp_generate_packing_source(profile), err));
    CLMLP_TRY(
        print_training_source("gradient", 0, clmlp_generate_matrix_gradient_source(profile), err));
    CLMLP_TRY(clmlp_resolve_objective(t->model, &t->options, &t->objective, err));
    CLMLP_TRY(clmlp_assign_parameter_offsets(t, err));
    t->context.config = clmlp_choose_train_config(profile, CLMLP_FLOAT32);
    t->context.dense_weight_vector_count =
        (uint32_t)clmlp_divide_up(t->dense_weight_count, t->context.config.lane_count);
    CLMLP_TRY(clmlp_build_training_model(t, GRAPH_GRADIENT, graph, &model, err));
    clmlp_matrix_step *step = &graph->matrix_step;
    clmlp_status status = clmlp_plan_graph_matrix_step(t, model, graph, err);
    if (status == CLMLP_OK)
        status = step->model ? print_training_source("step", step->stage.cost.register_count,
                                                     clmlp_generate_matrix_step_source(step), err)
                             : clmlp_pass_lower_for_execution(model, CLMLP_FLOAT32, false,
                                                              &lowered_model, err);
    if (lowered_model)
        status = print_kernels(lowered_model, profile, row_counts, err);
    clmlp_model_destroy(lowered_model);
    clmlp_model_destroy(model);
    return status;
}

static clmlp_status print_model_training_kernels(const char *path, const clmlp_profile *profile,
                                                 char **row_counts, clmlp_error *err)
{
    clmlp_trainer *t = calloc(1, sizeof *t);
    if (!t)
        return CLMLP_NO_MEMORY(err, "the trainer");
    t->context.profile = *profile;
    clmlp_status status = clmlp_model_load(path, NULL, &t->model, err);
    if (status == CLMLP_OK)
        status = print_matrix_training_kernels(t, row_counts, err);
    clmlp_trainer_destroy(t);
    return status;
}

static clmlp_status print_model_kernels(const char *path, const clmlp_profile *profile,
                                        char **row_counts, clmlp_error *err)
{
    clmlp_model *model = NULL;
    clmlp_model *lowered_model = NULL;
    clmlp_status status = clmlp_model_load(path, NULL, &model, err);
    if (status == CLMLP_OK)
        status = clmlp_pass_lower_for_execution(model, model->precision, true, &lowered_model, err);
    if (status == CLMLP_OK)
        status = print_kernels(lowered_model, profile, row_counts, err);
    clmlp_model_destroy(lowered_model);
    clmlp_model_destroy(model);
    return status;
}

static clmlp_status print_training_kernels(const clmlp_profile *profile, clmlp_error *err)
{
    clmlp_train_context context = {.profile = *profile,
                                   .config = clmlp_choose_train_config(profile, CLMLP_FLOAT32)};
    const clmlp_op ops[] = {{OP_GRID}, {OP_LOOKUP, .bag_size = 1}};
    for (size_t i = 0; i <= CLMLP_ARRAY_LENGTH(ops); i++) {
        char *source =
            i ? clmlp_generate_table_gradient_source(
                    &context, &(clmlp_table_gradient){&ops[i - 1], .uses_atomics = true}, 3, 2)
              : clmlp_generate_train_source(&context.config);
        CLMLP_TRY(print_training_source("training", 0, source, err));
    }
    return CLMLP_OK;
}

/* The modes "matrix" and "float16" use the matrix units whatever the cost model prefers. */
static clmlp_status apply_mode_to_profile(const char *mode, clmlp_profile *profile,
                                          clmlp_error *err)
{
    bool is_fma = strcmp(mode, "fma") == 0;
    profile->repacks_weights_on_device = strcmp(mode, "train") == 0 || strcmp(mode, "train16") == 0;
    profile->allows_float16_matmul = strcmp(mode, "float16") == 0 || strcmp(mode, "train16") == 0;
    if (strcmp(mode, "auto") == 0 || profile->repacks_weights_on_device)
        return CLMLP_OK;
    if (!is_fma && !profile->allows_float16_matmul && strcmp(mode, "matrix") != 0)
        return CLMLP_FAIL(err, CLMLP_ERROR_ARGUMENT, "invalid mode '%s'", mode);
    FOR_EACH_ENABLED_FAMILY (i, profile)
        profile->is_disabled[i] = profile->families[i]->requires_probe == is_fma;
    return CLMLP_OK;
}

static clmlp_status run_command(int argc, char **argv, clmlp_error *err)
{
    clmlp_profile profile;
    CLMLP_TRY(create_simulated_profile(argv[1], &profile, err));
    if (argc == 2)
        return print_training_kernels(&profile, err);
    CLMLP_TRY(apply_mode_to_profile(argv[2], &profile, err));
    if (profile.repacks_weights_on_device)
        return print_model_training_kernels(argv[3], &profile, argv + 4, err);
    return print_model_kernels(argv[3], &profile, argv + 4, err);
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc < 5) {
        fputs(
            "Usage: dump-kernels GPU [auto|fma|matrix|float16|train|train16 MODEL ROW_COUNT...]\n",
            stderr);
        return 2;
    }
    clmlp_error err;
    clmlp_status status = run_command(argc, argv, &err);
    if (status != CLMLP_OK)
        fprintf(stderr, "%s\n", err.message);
    return status != CLMLP_OK;
}
