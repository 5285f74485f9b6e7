/* Each input is used as the contents of a cache entry, as an XOR mask for a valid entry, and as
 * stored tuning parameters. */
#include "base/os.h"
#include "fuzz.h"
#include "passes/passes.h"
#include "random_model.h"
#include "runtime/tuning_cache.h"

#include <string.h>

static const unsigned char stored_binary[] = "a program";
static clmlp_device device = {.cache = {"entries", 1 << 16}};

typedef struct byte_span {
    const uint8_t *data;
    size_t size;
} byte_span;

static void overwrite_entry(const clmlp_directory_entry *file, void *context)
{
    write_file(file->path, ((byte_span *)context)->data, ((byte_span *)context)->size);
}

static void xor_entry(const clmlp_directory_entry *file, void *context)
{
    const byte_span *mask = context;
    uint8_t entry[256] = {0};
    FILE *stream = fopen(file->path, "rb");
    REQUIRE(stream);
    size_t size = clmlp_min(fread(entry, 1, sizeof entry, stream), mask->size);
    fclose(stream);
    for (size_t i = 0; i < size; i++)
        entry[i] ^= mask->data[i];
    write_file(file->path, entry, size);
}

static void remove_entry(const clmlp_directory_entry *file, void *context)
{
    (void)context;
    clmlp_file_remove(file->path);
}

/* Reading a corrupt entry must either fail or return stored_binary unchanged. */
static void exercise_corrupt_entry(void (*corrupt_entry)(const clmlp_directory_entry *, void *),
                                   byte_span input)
{
    unsigned char *loaded_binary;
    size_t size;
    REQUIRE(clmlp_cache_write(&device.cache, "key", stored_binary, sizeof stored_binary,
                              &last_error) == CLMLP_OK);
    clmlp_list_directory(device.cache.directory, corrupt_entry, &input);
    if (check_success_or_valid_error(
            clmlp_cache_read(&device.cache, "key", &loaded_binary, &size, &last_error)))
        REQUIRE(loaded_binary && size == sizeof stored_binary &&
                memcmp(loaded_binary, stored_binary, size) == 0);
    free(loaded_binary);
}

/* A valid checksum does not imply that the tuning values are valid for this build. Each group of
 * three input bytes sets one tuning parameter. */
static void exercise_stored_tuning(byte_span input)
{
    static clmlp_model *model;
    if (!model)
        REQUIRE(create_seeded_mlp((size_t[]){20, 50, 49, 3, 0}, CLMLP_RELU, CLMLP_SOFTMAX, 1,
                                  &model, &last_error) == CLMLP_OK);
    clmlp_profile profile;
    REQUIRE(clmlp_profile_create(input.size % 2 ? "nvidia" : "cpu-avx2", NULL, &profile,
                                 &last_error) == CLMLP_OK);
    clmlp_profile stored_profile = profile;
    for (size_t i = 0; i + 2 < clmlp_min(input.size, 12); i += 3)
        stored_profile.tuning[input.data[i] % CLMLP_MAX_KERNEL_FAMILIES]
                             [input.data[i + 1] % CLMLP_MAX_TUNING_PARAMETERS] =
            (size_t)input.data[i + 2] << (input.data[i] / CLMLP_MAX_KERNEL_FAMILIES * 4);
    REQUIRE(clmlp_store_tuning_in_cache(&device, model, &stored_profile, &last_error) == CLMLP_OK);
    clmlp_load_cached_tuning(&device, model, &profile);
    plan_and_generate_kernels(model, &profile, input.size / 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    exercise_corrupt_entry(overwrite_entry, (byte_span){data, size});
    exercise_corrupt_entry(xor_entry, (byte_span){data, size});
    exercise_stored_tuning((byte_span){data, size});
    clmlp_list_directory(device.cache.directory, remove_entry, NULL);
    return 0;
}
