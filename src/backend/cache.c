#include "backend/cache.h"

#include "base/memory.h"
#include "base/os.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_MAX_BYTES ((uint64_t)256 << 20)
#define ENTRY_SUFFIX ".clmlp-program"
enum { KEY_HASH_DIGIT_COUNT = 16 };

/* A file is the binary, the key, then the checksum of both. */
static uint64_t update_checksum(const void *data, size_t size, uint64_t checksum)
{
    for (size_t i = 0; i < size; i++)
        checksum = (checksum ^ ((const unsigned char *)data)[i]) * 0x100000001b3U; /* FNV-1a */
    return checksum;
}

#define FNV_OFFSET_BASIS 0xcbf29ce484222325U

void clmlp_cache_configure(clmlp_cache *cache, const clmlp_device_options *options)
{
    char *environment_value = clmlp_copy_environment_variable("CLMLP_CACHE");
    const char *configured_directory =
        options->cache_folder ? options->cache_folder : environment_value;
    bool is_disabled = options->no_cache || (!options->cache_folder && environment_value &&
                                             strcmp(environment_value, "off") == 0);
    char *user_directory = clmlp_get_user_cache_directory();
    clmlp_string_builder directory = {0};
    if (!is_disabled && configured_directory && *configured_directory)
        clmlp_string_append(&directory, "%s", configured_directory);
    else if (!is_disabled && user_directory)
        clmlp_string_append(&directory, "%s/clmlp", user_directory);
    free(environment_value);
    free(user_directory);
    free(cache->directory);
    *cache = (clmlp_cache){directory.data,
                           options->cache_bytes ? options->cache_bytes : DEFAULT_MAX_BYTES};
}

/* A binary is executable, so the directory must not be writable by other users. The caller frees
 * *path. */
static clmlp_status get_entry_path(const clmlp_cache *cache, const char *key, char **path,
                                   clmlp_error *err)
{
    CLMLP_TRY(clmlp_create_private_directory(cache->directory, err));
    clmlp_string_builder text = {0};
    clmlp_string_append(&text, "%s/%0*" PRIx64 ENTRY_SUFFIX, cache->directory, KEY_HASH_DIGIT_COUNT,
                        update_checksum(key, strlen(key), FNV_OFFSET_BASIS));
    *path = text.data;
    return text.data ? CLMLP_OK : CLMLP_NO_MEMORY(err, "a path");
}

static unsigned char *read_entry(FILE *file, size_t bytes, const char *key, size_t *size)
{
    uint64_t checksum;
    size_t key_length = strlen(key);
    unsigned char *data = bytes > key_length + sizeof checksum ? malloc(bytes) : NULL;
    if (data && clmlp_file_read(file, 0, data, bytes, NULL) == CLMLP_OK) {
        *size = bytes - sizeof checksum - key_length;
        checksum = update_checksum(data, bytes - sizeof checksum, FNV_OFFSET_BASIS);
        if (memcmp(data + *size, key, key_length) == 0 &&
            memcmp(data + bytes - sizeof checksum, &checksum, sizeof checksum) == 0)
            return data;
    }
    free(data);
    return NULL;
}

clmlp_status clmlp_cache_read(const clmlp_cache *cache, const char *key, unsigned char **binary,
                              size_t *size, clmlp_error *err)
{
    char *path;
    FILE *file;
    uint64_t bytes;
    *binary = NULL;
    CLMLP_TRY(get_entry_path(cache, key, &path, err));
    clmlp_status status = CLMLP_OK;
    if (clmlp_file_open(path, &file, &bytes, NULL) == CLMLP_OK) {
        if (bytes > cache->max_bytes || !(*binary = read_entry(file, (size_t)bytes, key, size)))
            status = CLMLP_FAIL(err, CLMLP_ERROR_FORMAT, "the cache entry %s is corrupt", path);
        fclose(file);
    }
    free(path);
    return status;
}

typedef struct entry_list {
    clmlp_directory_entry *files;
    size_t count;
    uint64_t bytes;
    clmlp_memory_pool paths;
} entry_list;

/* Takes only entries and their temporary files, since the directory may hold the caller's files. */
static void collect_entry(const clmlp_directory_entry *file, void *context)
{
    entry_list *list = context;
    const char *name = clmlp_path_get_basename(file->path);
    if (strspn(name, "0123456789abcdef") != KEY_HASH_DIGIT_COUNT ||
        strncmp(name + KEY_HASH_DIGIT_COUNT, ENTRY_SUFFIX, strlen(ENTRY_SUFFIX)) != 0)
        return;
    const char *path = clmlp_memory_pool_copy_string(&list->paths, file->path);
    clmlp_directory_entry *entry = path ? CLMLP_APPEND_ZEROED(list->files, list->count) : NULL;
    if (entry)
        *entry = (clmlp_directory_entry){path, file->bytes, file->modification_time};
    list->bytes += file->bytes;
}

static int compare_modification_times(const void *a, const void *b)
{
    double difference = ((const clmlp_directory_entry *)a)->modification_time -
                        ((const clmlp_directory_entry *)b)->modification_time;
    return (difference > 0) - (difference < 0);
}

static void evict_oldest_entries(const clmlp_cache *cache, uint64_t new_entry_bytes)
{
    entry_list list = {.bytes = new_entry_bytes};
    clmlp_list_directory(cache->directory, collect_entry, &list);
    if (list.count)
        qsort(list.files, list.count, sizeof *list.files, compare_modification_times);
    for (size_t i = 0; i < list.count && list.bytes > cache->max_bytes; i++) {
        clmlp_file_remove(list.files[i].path);
        list.bytes -= list.files[i].bytes;
    }
    free(list.files);
    clmlp_memory_pool_free(&list.paths);
}

clmlp_status clmlp_cache_write(const clmlp_cache *cache, const char *key,
                               const unsigned char *binary, size_t size, clmlp_error *err)
{
    uint64_t checksum =
        update_checksum(key, strlen(key), update_checksum(binary, size, FNV_OFFSET_BASIS));
    size_t bytes = size + strlen(key) + sizeof checksum;
    if (size == 0 || bytes > cache->max_bytes)
        return CLMLP_FAIL(err, CLMLP_ERROR_LIMIT,
                          "the entry size is %zu bytes (binary: %zu); the binary must be non-empty "
                          "and the entry at most cache_bytes (%" PRIu64 ")",
                          bytes, size, cache->max_bytes);
    char *path;
    CLMLP_TRY(get_entry_path(cache, key, &path, err));
    evict_oldest_entries(cache, bytes);
    clmlp_atomic_file file;
    clmlp_status status = clmlp_atomic_file_open(path, &file, err);
    if (status == CLMLP_OK) {
        fwrite(binary, 1, size, file.stream);
        fputs(key, file.stream);
        fwrite(&checksum, sizeof checksum, 1, file.stream);
        status = clmlp_atomic_file_commit(&file, err);
    }
    clmlp_atomic_file_close(&file);
    free(path);
    return status;
}
