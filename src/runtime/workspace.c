#include "runtime/workspace.h"

#include <stdlib.h>

clmlp_status clmlp_workspace_reserve_temporaries(clmlp_workspace *workspace, const clmlp_plan *plan,
                                                 size_t row_count, clmlp_error *err)
{
    size_t element_size = clmlp_get_type_size(plan->model->precision);
    for (size_t i = 0; i < plan->temporary_count; i++) {
        if (i == workspace->temporary_count &&
            !CLMLP_APPEND_ZEROED(workspace->temporary_buffers, workspace->temporary_count))
            return CLMLP_NO_MEMORY(err, "the net's temporaries");
        CLMLP_TRY(clmlp_buffer_reserve(workspace->device,
                                       row_count * plan->temporary_widths[i] * element_size,
                                       &workspace->temporary_buffers[i], err));
    }
    return CLMLP_OK;
}

void clmlp_workspace_destroy(clmlp_workspace *workspace, const clmlp_profile *profile)
{
    for (size_t i = 0; i < workspace->temporary_count; i++)
        clmlp_buffer_release(&workspace->temporary_buffers[i]);
    free(workspace->temporary_buffers);
    clmlp_buffer_release(&workspace->global_scratch);
    for (size_t i = 0; i < CLMLP_MAX_KERNEL_FAMILIES; i++)
        if (workspace->kernel_family_states[i])
            profile->families[i]->destroy_state(workspace->kernel_family_states[i]);
}
