#include "backend/opencl/programs.h"

#include "base/memory.h"
#include "base/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without -w, some drivers print a count of warnings. */
#define BUILD_OPTIONS "-w -cl-std=CL1.2"

enum { MAX_CONTEXT_DEVICES = 64 };

typedef struct build_options {
    char text[128];
} build_options;

static build_options get_build_options(const clmlp_program_store *store)
{
    unsigned quirks = store->properties->quirks;
    build_options options;
    snprintf(options.text, sizeof options.text, BUILD_OPTIONS "%s%s%s",
             quirks & QUIRK_RELOADS_KERNEL_FOR_LARGER_GRID ? " -DUSES_THIRD_NDRANGE_DIMENSION" : "",
             quirks & QUIRK_MISCOMPILES_MATRIX_EMULATION ? " -DMISCOMPILES_EMULATION" : "",
             quirks & QUIRK_LACKS_ALIAS_SCOPES ? " -DLACKS_ALIAS_SCOPES" : "");
    return options;
}

static void release_cached_program(clmlp_program_store *store, size_t index)
{
    if (store->entries[index].program)
        clmlp_icd.clReleaseProgram(store->entries[index].program);
    free(store->entries[index].source);
}

void clmlp_release_programs(clmlp_program_store *store)
{
    for (size_t i = 0; i < PROGRAM_STORE_CAPACITY; i++)
        release_cached_program(store, i);
}

static cl_program retain_program(cl_program program)
{
    return clmlp_icd.clRetainProgram(program) == CL_SUCCESS ? program : NULL;
}

static clmlp_status find_cached_program(clmlp_program_store *store, const char *source,
                                        cl_program *program, clmlp_error *err)
{
    size_t i = 0;
    clmlp_lock_global_mutex();
    while (i < PROGRAM_STORE_CAPACITY &&
           (!store->entries[i].source || strcmp(store->entries[i].source, source) != 0))
        i++;
    *program = i < PROGRAM_STORE_CAPACITY ? retain_program(store->entries[i].program) : NULL;
    clmlp_unlock_global_mutex();
    return *program || i == PROGRAM_STORE_CAPACITY
               ? CLMLP_OK
               : CLMLP_FAIL(err, CLMLP_ERROR_OPENCL, "clRetainProgram failed");
}

static void insert_cached_program(clmlp_program_store *store, const char *source,
                                  cl_program program, bool is_unsaved)
{
    char *copy = strdup(source);
    if (!copy || !retain_program(program)) {
        free(copy);
        return;
    }
    clmlp_lock_global_mutex();
    size_t oldest_index = store->insertion_count++ % PROGRAM_STORE_CAPACITY;
    release_cached_program(store, oldest_index);
    store->entries[oldest_index].source = copy;
    store->entries[oldest_index].program = program;
    store->entries[oldest_index].is_unsaved = is_unsaved;
    clmlp_unlock_global_mutex();
}

/* The key holds everything that a binary depends on. */
static clmlp_string_builder build_cache_key(const clmlp_program_store *store, const char *source)
{
    clmlp_string_builder key = clmlp_device_build_cache_key_prefix(store->device);
    clmlp_string_append(&key, "%s\n%s", get_build_options(store).text, source);
    return key;
}

static cl_int build_program(const clmlp_program_store *store, cl_program program)
{
    return clmlp_icd.clBuildProgram(program, 1, &store->properties->id,
                                    get_build_options(store).text, NULL, NULL);
}

static cl_program read_program(const clmlp_program_store *store, const char *key)
{
    clmlp_error err;
    unsigned char *binary;
    size_t size;
    clmlp_status status = clmlp_cache_read(&store->device->cache, key, &binary, &size, &err);
    cl_program program = NULL;
    if (binary) {
        cl_int code;
        program =
            clmlp_icd.clCreateProgramWithBinary(store->context, 1, &store->properties->id, &size,
                                                (const unsigned char **)&binary, NULL, &code);
        if (code == CL_SUCCESS)
            code = build_program(store, program);
        status = clmlp_check_cl_status(code, "the driver rejected a cached program", &err);
        free(binary);
    }
    if (status == CLMLP_OK)
        return program;
    clmlp_log_message(store->device, CLMLP_LOG_WARNING, "%s", err.message);
    if (program)
        clmlp_icd.clReleaseProgram(program);
    return NULL;
}

/* An adopted context may have other devices, for which the program was not built. PoCL 3.1 lists
 * only the binaries that were built, so their indices need not match `ids`. */
static size_t find_binary_index(const cl_device_id *ids, const size_t *sizes, size_t count,
                                cl_device_id id)
{
    size_t index = 0;
    for (size_t i = 1; i < count; i++)
        if (sizes[i] && (ids[i] == id || !sizes[index]))
            index = i;
    return index;
}

static clmlp_status write_program(const clmlp_program_store *store, const char *key,
                                  cl_program program, clmlp_error *err)
{
    cl_device_id ids[MAX_CONTEXT_DEVICES] = {0};
    size_t sizes[MAX_CONTEXT_DEVICES] = {0};
    unsigned char *binaries[MAX_CONTEXT_DEVICES] = {0};
    size_t bytes;
    CLMLP_TRY(CL_CALL(err, clGetProgramInfo, program, CL_PROGRAM_DEVICES, sizeof ids, ids, &bytes));
    size_t count = bytes / sizeof(cl_device_id);
    CLMLP_TRY(CL_CALL(err, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES,
                      count * sizeof *sizes, sizes, NULL));
    /* PoCL 3.1 does not skip a NULL entry, so every binary has storage. */
    clmlp_memory_pool pool = {0};
    clmlp_status status = CLMLP_OK;
    for (size_t i = 0; status == CLMLP_OK && i < count; i++)
        if (!(binaries[i] = clmlp_memory_pool_allocate(&pool, sizes[i], 1)))
            status = CLMLP_NO_MEMORY(err, "a program's binary");
    if (status == CLMLP_OK)
        status = CL_CALL(err, clGetProgramInfo, program, CL_PROGRAM_BINARIES,
                         count * sizeof *binaries, binaries, NULL);
    size_t index = find_binary_index(ids, sizes, count, store->properties->id);
    if (status == CLMLP_OK)
        status = clmlp_cache_write(&store->device->cache, key, binaries[index], sizes[index], err);
    clmlp_memory_pool_free(&pool);
    return status;
}

static clmlp_status report_build_failure(const clmlp_program_store *store, cl_program program,
                                         cl_int code, clmlp_error *err)
{
    cl_device_id id = store->properties->id;
    size_t size = 0;
    clmlp_icd.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = clmlp_allocate_zeroed(size + 1, 1);
    if (log)
        clmlp_icd.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    clmlp_error_set(err, CLMLP_ERROR_OPENCL, "clBuildProgram on %s: %s (%d)",
                    store->device->info.name, clmlp_get_cl_error_name(code), code);
    clmlp_error_append_lines(err, log ? log : "");
    free(log);
    return CLMLP_ERROR_OPENCL;
}

static clmlp_status compile_program(const clmlp_program_store *store, const char *source,
                                    cl_program *program, bool *is_source_rejected, clmlp_error *err)
{
    cl_int code;
    *program = clmlp_icd.clCreateProgramWithSource(store->context, 1, &source, NULL, &code);
    CLMLP_TRY(clmlp_check_cl_status(code, "clCreateProgramWithSource", err));
    code = build_program(store, *program);
    if (is_source_rejected)
        *is_source_rejected = code != CL_SUCCESS && code != CL_OUT_OF_HOST_MEMORY;
    return code == CL_SUCCESS ? CLMLP_OK : report_build_failure(store, *program, code, err);
}

void clmlp_save_programs(clmlp_program_store *store)
{
    for (size_t i = 0; i < PROGRAM_STORE_CAPACITY; i++) {
        clmlp_string_builder key = {0};
        clmlp_lock_global_mutex();
        cl_program program =
            store->entries[i].is_unsaved ? retain_program(store->entries[i].program) : NULL;
        store->entries[i].is_unsaved = false;
        if (program)
            key = build_cache_key(store, store->entries[i].source);
        clmlp_unlock_global_mutex();
        clmlp_error cause;
        if (program && !key.is_out_of_memory && store->device->cache.directory &&
            write_program(store, key.data, program, &cause) != CLMLP_OK)
            clmlp_log_message(store->device, CLMLP_LOG_WARNING, "cannot cache a program: %s",
                              cause.message);
        if (program)
            clmlp_icd.clReleaseProgram(program);
        free(key.data);
    }
}

clmlp_status clmlp_acquire_program(clmlp_program_store *store, const char *source,
                                   bool is_for_training, cl_program *program,
                                   bool *is_source_rejected, clmlp_error *err)
{
    CLMLP_TRY(find_cached_program(store, source, program, err));
    if (*program)
        return CLMLP_OK;
    clmlp_string_builder key = build_cache_key(store, source);
    *program = store->device->cache.directory && !key.is_out_of_memory
                   ? read_program(store, key.data)
                   : NULL;
    free(key.data);
    bool is_from_disk = *program != NULL;
    if (!is_from_disk)
        CLMLP_TRY(compile_program(store, source, program, is_source_rejected, err));
    clmlp_log_message(store->device, CLMLP_LOG_INFO,
                      is_from_disk ? "read a program from the cache" : "compiled a program");
    bool compiles_at_launch = store->properties->quirks & QUIRK_COMPILES_AT_LAUNCH;
    insert_cached_program(store, source, *program,
                          !is_from_disk && !(compiles_at_launch && is_for_training));
    if (!is_from_disk && !compiles_at_launch)
        clmlp_save_programs(store);
    return CLMLP_OK;
}
