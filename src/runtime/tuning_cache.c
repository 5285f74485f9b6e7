#include "runtime/tuning_cache.h"

#include "plan/tuning_parameters.h"

#include <stdlib.h>
#include <string.h>

/* The weights are left out, so that a retrained model keeps its tuning. */
static clmlp_string_builder build_cache_key(const clmlp_device *device, const clmlp_model *model,
                                            const clmlp_profile *profile)
{
    clmlp_string_builder key = clmlp_device_build_cache_key_prefix(device);
    clmlp_string_append(&key, "tuning %s %u %d %d\n", clmlp_version(), device->info.compute_units,
                        model->precision, profile->allows_float16_matmul);
    for (const clmlp_kernel_family *const *family = profile->families; *family; family++)
        for (size_t k = 0; k < (*family)->tuning_parameter_count; k++)
            clmlp_string_append(&key, "%s.%s\n", (*family)->name,
                                (*family)->tuning_parameters[k].name);
    for (size_t i = 0; i < model->op_count; i++) {
        const clmlp_op *op = &model->ops[i];
        clmlp_string_append(&key, "%d %d %zu %u;", op->kind, op->function, op->width,
                            op->operands[0].index);
    }
    return key;
}

/* The checksum does not show that the values are valid for this build's families. */
static bool apply_cached_tuning(const unsigned char *entry, size_t size, clmlp_profile *profile)
{
    clmlp_profile tuned_profile = *profile;
    if (size != sizeof tuned_profile.tuning)
        return false;
    memcpy(tuned_profile.tuning, entry, size);
    FOR_EACH_ENABLED_FAMILY (i, profile)
        for (size_t k = 0; k < profile->families[i]->tuning_parameter_count; k++)
            if (!clmlp_is_tuning_candidate(profile, i, k, tuned_profile.tuning[i][k]))
                return false;
    *profile = tuned_profile;
    return true;
}

void clmlp_load_cached_tuning(const clmlp_device *device, const clmlp_model *model,
                              clmlp_profile *profile)
{
    if (!device->cache.directory)
        return;
    clmlp_string_builder key = build_cache_key(device, model, profile);
    unsigned char *entry = NULL;
    size_t size = 0;
    clmlp_error err;
    if (!key.is_out_of_memory &&
        clmlp_cache_read(&device->cache, key.data, &entry, &size, &err) == CLMLP_ERROR_FORMAT)
        clmlp_log_message(device, CLMLP_LOG_WARNING, "%s", err.message);
    if (entry && apply_cached_tuning(entry, size, profile))
        clmlp_log_message(device, CLMLP_LOG_INFO, "read this model's tuning from the cache");
    else if (entry)
        clmlp_log_message(device, CLMLP_LOG_WARNING,
                          "this model's stored tuning is invalid for the profile %s",
                          profile->name);
    free(entry);
    free(key.data);
}

clmlp_status clmlp_store_tuning_in_cache(const clmlp_device *device, const clmlp_model *model,
                                         const clmlp_profile *profile, clmlp_error *err)
{
    clmlp_string_builder key = build_cache_key(device, model, profile);
    clmlp_status status =
        key.is_out_of_memory
            ? CLMLP_NO_MEMORY(err, "the tuning")
            : clmlp_cache_write(&device->cache, key.data, (const unsigned char *)profile->tuning,
                                sizeof profile->tuning, err);
    free(key.data);
    return status;
}
