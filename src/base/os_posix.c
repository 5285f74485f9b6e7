#define _DEFAULT_SOURCE /* NOLINT: for madvise */

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <locale.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static clmlp_status fail_with_errno(clmlp_error *err, const char *action, const char *path)
{
    return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot %s %s: %s", action, path, strerror(errno));
}

clmlp_status clmlp_file_open(const char *path, FILE **out, uint64_t *size, clmlp_error *err)
{
    struct stat file_status;
    *out = NULL;
    if (stat(path, &file_status) != 0)
        return fail_with_errno(err, "open", path);
    if (!S_ISREG(file_status.st_mode))
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot open %s: it is %s", path,
                          S_ISDIR(file_status.st_mode) ? "a directory" : "not a regular file");
    *size = (uint64_t)file_status.st_size;
    *out = fopen(path, "rb");
    return *out ? CLMLP_OK : fail_with_errno(err, "open", path);
}

bool clmlp_file_seek(FILE *file, uint64_t offset)
{
    return fseeko(file, (off_t)offset, SEEK_SET) == 0;
}

/* Unlike mkstemp, this lets the umask decide the permissions. */
static int create_temporary_file(clmlp_atomic_file *file)
{
    static atomic_uint sequence_number;
    for (;;) {
        clmlp_string_builder name = {0};
        clmlp_string_append(&name, "%s.%ld-%u.tmp", file->path, (long)getpid(), sequence_number++);
        if (name.is_out_of_memory)
            return -1;
        int descriptor = open(name.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0) {
            file->temporary_path = name.data;
            return descriptor;
        }
        free(name.data);
        if (errno != EEXIST)
            return -1;
    }
}

clmlp_status clmlp_atomic_file_open(const char *path, clmlp_atomic_file *file, clmlp_error *err)
{
    struct stat existing_status;
    bool exists = stat(path, &existing_status) == 0;
    *file = (clmlp_atomic_file){0};
    if (exists && !S_ISREG(existing_status.st_mode))
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot write %s: it is not a regular file", path);
    if (exists && access(path, W_OK) != 0)
        return fail_with_errno(err, "write", path);
    /* Replaces a symbolic link's target instead of the link, and preserves the permissions. */
    file->path = exists ? realpath(path, NULL) : strdup(path);
    int descriptor = file->path ? create_temporary_file(file) : -1;
    if (descriptor >= 0 && (!exists || fchmod(descriptor, existing_status.st_mode & 0777) == 0))
        file->stream = fdopen(descriptor, "wb");
    if (file->stream)
        return CLMLP_OK;
    clmlp_status status = fail_with_errno(err, "write", path);
    if (descriptor >= 0)
        close(descriptor);
    clmlp_atomic_file_close(file);
    return status;
}

clmlp_status clmlp_atomic_file_flush(clmlp_atomic_file *file, clmlp_error *err)
{
    if (fflush(file->stream) != 0 || ferror(file->stream) || fsync(fileno(file->stream)) != 0)
        return fail_with_errno(err, "write", file->path);
    return CLMLP_OK;
}

clmlp_status clmlp_atomic_file_commit(clmlp_atomic_file *file, clmlp_error *err)
{
    CLMLP_TRY(clmlp_atomic_file_flush(file, err));
    if (rename(file->temporary_path, file->path) != 0)
        return fail_with_errno(err, "replace", file->path);
    free(file->temporary_path);
    file->temporary_path = NULL;
    return CLMLP_OK;
}

const char *clmlp_path_get_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *clmlp_path_get_directory(const char *path)
{
    char *copy = strdup(path);
    char *directory = copy ? strdup(dirname(copy)) : NULL;
    free(copy);
    return directory;
}

char *clmlp_path_resolve(const char *path)
{
    return realpath(path, NULL);
}

char *clmlp_copy_environment_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? strdup(value) : NULL;
}

char *clmlp_get_user_cache_directory(void)
{
#ifdef __APPLE__
    static const char home_relative_path[] = "/Library/Caches";
#else
    static const char home_relative_path[] = "/.cache";
#endif
    const char *xdg_cache_home = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    clmlp_string_builder path = {0};
    if (xdg_cache_home && *xdg_cache_home == '/')
        clmlp_string_append(&path, "%s", xdg_cache_home);
    else if (home && *home == '/')
        clmlp_string_append(&path, "%s%s", home, home_relative_path);
    return path.data;
}

clmlp_status clmlp_create_private_directory(const char *path, clmlp_error *err)
{
    struct stat file_status;
    char *parent =
        stat(path, &file_status) != 0 && errno == ENOENT ? clmlp_path_get_directory(path) : NULL;
    if (parent && strcmp(parent, path) != 0)
        clmlp_create_private_directory(parent, NULL);
    free(parent);
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || stat(path, &file_status) != 0)
        return fail_with_errno(err, "create", path);
    if (file_status.st_uid != geteuid() || (file_status.st_mode & (S_IWGRP | S_IWOTH)))
        return CLMLP_FAIL(err, CLMLP_ERROR_IO, "other users may write to directory %s", path);
    return CLMLP_OK;
}

void clmlp_list_directory(const char *path,
                          void (*visit)(const clmlp_directory_entry *file, void *context),
                          void *context)
{
    DIR *directory = opendir(path);
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        struct stat file_status;
        clmlp_string_builder name = {0};
        clmlp_string_append(&name, "%s/%s", path, entry->d_name);
        if (!name.is_out_of_memory && lstat(name.data, &file_status) == 0 &&
            S_ISREG(file_status.st_mode))
            visit(&(clmlp_directory_entry){name.data, (uint64_t)file_status.st_size,
                                           (double)file_status.st_mtime},
                  context);
        free(name.data);
    }
    if (directory)
        closedir(directory);
}

void clmlp_prefer_huge_pages(void *memory, size_t bytes)
{
#ifdef MADV_HUGEPAGE
    const size_t huge_page_bytes = (size_t)2 << 20;
    size_t alignment_offset = -(uintptr_t)memory % huge_page_bytes;
    if (memory && bytes >= alignment_offset + huge_page_bytes)
        madvise((char *)memory + alignment_offset,
                (bytes - alignment_offset) / huge_page_bytes * huge_page_bytes, MADV_HUGEPAGE);
#else
    (void)memory, (void)bytes;
#endif
}

double clmlp_get_monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool clmlp_file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

void clmlp_file_remove(const char *path)
{
    unlink(path);
}

bool clmlp_call_in_c_locale(void (*function)(void *context), void *context)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return false;
    locale_t previous_locale = uselocale(c_locale);
    function(context);
    uselocale(previous_locale);
    freelocale(c_locale);
    return true;
}

unsigned long clmlp_get_process_id(void)
{
    return (unsigned long)getpid();
}

static pthread_mutex_t global_mutex = PTHREAD_MUTEX_INITIALIZER;

void clmlp_lock_global_mutex(void)
{
    pthread_mutex_lock(&global_mutex);
}

void clmlp_unlock_global_mutex(void)
{
    pthread_mutex_unlock(&global_mutex);
}

static pthread_mutex_t compilation_mutex = PTHREAD_MUTEX_INITIALIZER;

void clmlp_lock_compilation_mutex(void)
{
    pthread_mutex_lock(&compilation_mutex);
}

void clmlp_unlock_compilation_mutex(void)
{
    pthread_mutex_unlock(&compilation_mutex);
}
