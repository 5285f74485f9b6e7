/* The operating system interface. file.c implements the portable functions; os_posix.c and
 * os_windows.c each implement the rest. */
#ifndef CLMLP_BASE_OS_H
#define CLMLP_BASE_OS_H

#include <clmlp/clmlp.h>
#include <stdio.h>

#ifdef _WIN32
#define CLMLP_PATH_SEPARATOR '\\'
#else
#define CLMLP_PATH_SEPARATOR '/'
#endif

/* Opens a regular file for reading. */
clmlp_status clmlp_file_open(const char *path, FILE **out, uint64_t *size, clmlp_error *err);
bool clmlp_file_seek(FILE *file, uint64_t offset);
clmlp_status clmlp_file_read(FILE *file, uint64_t offset, void *data, size_t size,
                             clmlp_error *err);

/* A temporary file that atomically replaces `path` on commit. */
typedef struct clmlp_atomic_file {
    FILE *stream;
    char *path;
    char *temporary_path;
} clmlp_atomic_file;

clmlp_status clmlp_atomic_file_open(const char *path, clmlp_atomic_file *file, clmlp_error *err);
/* Synchronises the written data to disk, and reports any earlier write error. */
clmlp_status clmlp_atomic_file_flush(clmlp_atomic_file *file, clmlp_error *err);
clmlp_status clmlp_atomic_file_commit(clmlp_atomic_file *file, clmlp_error *err);
/* Removes the temporary file unless it was committed. Accepts a zeroed struct. */
void clmlp_atomic_file_close(clmlp_atomic_file *file);

/* Returns a pointer to the last component of `path`. */
const char *clmlp_path_get_basename(const char *path);
/* These return a string that the caller frees, or NULL on failure. */
char *clmlp_path_get_directory(const char *path);
char *clmlp_path_resolve(const char *path);
/* Returns true if `path` is under `directory` after symbolic links are resolved. */
bool clmlp_path_is_inside(const char *path, const char *directory);

/* Returns the variable's value in UTF-8, which the caller frees, or NULL if it is not set. */
char *clmlp_copy_environment_variable(const char *name);
/* Returns the user's cache directory, which the caller frees, or NULL if there is none. */
char *clmlp_get_user_cache_directory(void);
/* Creates the directory and any missing parents. Fails if other users have write permission. */
clmlp_status clmlp_create_private_directory(const char *path, clmlp_error *err);

typedef struct clmlp_directory_entry {
    const char *path;
    uint64_t bytes;
    double modification_time; /* for ordering only; the unit is platform-specific */
} clmlp_directory_entry;

/* Calls `visit` for each regular file in the directory `path`. */
void clmlp_list_directory(const char *path,
                          void (*visit)(const clmlp_directory_entry *file, void *context),
                          void *context);
bool clmlp_file_exists(const char *path);
void clmlp_file_remove(const char *path);

/* Requests huge pages for memory that is not yet mapped, to reduce page faults and TLB misses. */
void clmlp_prefer_huge_pages(void *memory, size_t bytes);

/* Calls `function` with the "C" locale on this thread only. Returns false, without calling it, when
 * out of memory. */
bool clmlp_call_in_c_locale(void (*function)(void *context), void *context);

/* Returns seconds since an unspecified epoch. */
double clmlp_get_monotonic_seconds(void);

unsigned long clmlp_get_process_id(void);

/* The process-wide mutex for short critical sections. */
void clmlp_lock_global_mutex(void);
void clmlp_unlock_global_mutex(void);
/* The process-wide mutex that may be held while another library compiles its kernels. */
void clmlp_lock_compilation_mutex(void);
void clmlp_unlock_compilation_mutex(void);

#endif
