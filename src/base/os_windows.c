/* Paths are UTF-8, as on other systems. */
#include "base/error.h"
#include "base/os.h"
#include "base/text.h"

#include <fcntl.h>
#include <io.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

/* Without FILE_SHARE_DELETE, an open file can be neither replaced nor removed. */
#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
/* FileRenameInfoEx, which MinGW's headers do not declare for any valid _WIN32_WINNT. */
#define FILE_RENAME_INFO_EX ((FILE_INFO_BY_HANDLE_CLASS)22)

/* The conversion functions return a string that the caller frees, or NULL on failure. */
static wchar_t *convert_to_utf16(const char *text)
{
    int size = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *result = size ? calloc((size_t)size, sizeof *result) : NULL;
    if (result)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, result, size);
    return result;
}

static char *convert_to_utf8(const wchar_t *text)
{
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *result = calloc((size_t)size + 1, 1);
    if (result)
        WideCharToMultiByte(CP_UTF8, 0, text, -1, result, size, NULL, NULL);
    return result;
}

/* Only a path with the prefix \\?\ may exceed MAX_PATH. The prefix also disables normalisation, so
 * the path is made absolute first. */
static wchar_t *convert_to_extended_path(const char *path)
{
    wchar_t *relative = convert_to_utf16(path);
    DWORD size = relative ? GetFullPathNameW(relative, 0, NULL, NULL) : 0;
    wchar_t *absolute = size ? calloc(size, sizeof *absolute) : NULL;
    wchar_t *result = NULL;
    DWORD length = absolute ? GetFullPathNameW(relative, size, absolute, NULL) : 0;
    if (length && length < size) {
        bool has_drive = absolute[0] != L'\\';
        bool is_network_path = !has_drive && absolute[2] != L'?' && absolute[2] != L'.';
        const wchar_t *prefix = has_drive ? L"\\\\?\\" : is_network_path ? L"\\\\?\\UNC" : L"";
        if ((result = calloc(wcslen(prefix) + size, sizeof *result)))
            wcscat(wcscpy(result, prefix), absolute + is_network_path);
    }
    free(relative);
    free(absolute);
    return result;
}

static clmlp_status fail_with_last_error(clmlp_error *err, const char *action, const char *path)
{
    return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot %s %s: Windows error %lu", action, path,
                      GetLastError());
}

static HANDLE open_handle(const char *path, DWORD access, DWORD disposition, DWORD flags,
                          PSECURITY_DESCRIPTOR permissions)
{
    wchar_t *name = convert_to_extended_path(path);
    SECURITY_ATTRIBUTES attributes = {sizeof attributes, permissions, FALSE};
    HANDLE handle =
        name ? CreateFileW(name, access, SHARE_ALL, &attributes, disposition, flags, NULL)
             : INVALID_HANDLE_VALUE;
    free(name);
    return handle;
}

/* Takes ownership of `handle`. Returns NULL on failure. */
static FILE *open_stream(HANDLE handle, const char *mode)
{
    if (handle == INVALID_HANDLE_VALUE)
        return NULL;
    int descriptor = _open_osfhandle((intptr_t)handle, *mode == 'r' ? _O_RDONLY : _O_WRONLY);
    FILE *stream = descriptor >= 0 ? _fdopen(descriptor, mode) : NULL;
    if (descriptor < 0)
        CloseHandle(handle);
    else if (!stream)
        _close(descriptor);
    return stream;
}

clmlp_status clmlp_file_open(const char *path, FILE **out, uint64_t *size, clmlp_error *err)
{
    HANDLE handle = open_handle(path, GENERIC_READ, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    if (!(*out = open_stream(handle, "rb")))
        return fail_with_last_error(err, "open", path);
    LARGE_INTEGER file_size;
    if (GetFileType(handle) == FILE_TYPE_DISK && GetFileSizeEx(handle, &file_size)) {
        *size = (uint64_t)file_size.QuadPart;
        return CLMLP_OK;
    }
    fclose(*out);
    *out = NULL;
    return CLMLP_FAIL(err, CLMLP_ERROR_IO, "cannot open %s: it is not a regular file", path);
}

bool clmlp_file_seek(FILE *file, uint64_t offset)
{
    return _fseeki64(file, (int64_t)offset, SEEK_SET) == 0;
}

/* Windows grants large pages only to privileged processes. */
void clmlp_prefer_huge_pages(void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
}

double clmlp_get_monotonic_seconds(void)
{
    LARGE_INTEGER now;
    LARGE_INTEGER frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    return (double)now.QuadPart / (double)frequency.QuadPart;
}

bool clmlp_file_exists(const char *path)
{
    wchar_t *name = convert_to_extended_path(path);
    bool exists = name && GetFileAttributesW(name) != INVALID_FILE_ATTRIBUTES;
    free(name);
    return exists;
}

void clmlp_file_remove(const char *path)
{
    wchar_t *name = convert_to_extended_path(path);
    if (name)
        DeleteFileW(name);
    free(name);
}

/* Returns the file's access control list, which the caller frees, or NULL if it has none. */
static PSECURITY_DESCRIPTOR read_permissions(const char *path)
{
    wchar_t *name = convert_to_extended_path(path);
    DWORD size = 0;
    if (name)
        GetFileSecurityW(name, DACL_SECURITY_INFORMATION, NULL, 0, &size);
    PSECURITY_DESCRIPTOR permissions = size ? malloc(size) : NULL;
    if (permissions &&
        !GetFileSecurityW(name, DACL_SECURITY_INFORMATION, permissions, size, &size)) {
        free(permissions);
        permissions = NULL;
    }
    free(name);
    return permissions;
}

/* Replaces a symbolic link's target instead of the link, and preserves the permissions. */
clmlp_status clmlp_atomic_file_open(const char *path, clmlp_atomic_file *file, clmlp_error *err)
{
    static LONG sequence_number;
    char *resolved_path = clmlp_path_resolve(path);
    *file = (clmlp_atomic_file){.path = resolved_path ? resolved_path : _strdup(path)};
    if (!file->path)
        return CLMLP_NO_MEMORY(err, "a path");
    clmlp_string_builder name = {0};
    clmlp_string_append(&name, "%s.%lu-%ld.tmp", file->path, GetCurrentProcessId(),
                        InterlockedIncrement(&sequence_number));
    PSECURITY_DESCRIPTOR permissions = read_permissions(file->path);
    if ((file->temporary_path = name.data)) {
        /* CREATE_ALWAYS would keep the permissions of a file left by a terminated process. */
        clmlp_file_remove(file->temporary_path);
        file->stream = open_stream(open_handle(file->temporary_path, GENERIC_WRITE | DELETE,
                                               CREATE_NEW, FILE_ATTRIBUTE_NORMAL, permissions),
                                   "wb");
    }
    clmlp_status status = file->stream ? CLMLP_OK : fail_with_last_error(err, "write", path);
    free(permissions);
    if (status != CLMLP_OK)
        clmlp_atomic_file_close(file);
    return status;
}

clmlp_status clmlp_atomic_file_flush(clmlp_atomic_file *file, clmlp_error *err)
{
    if (fflush(file->stream) != 0 || ferror(file->stream) || _commit(_fileno(file->stream)) != 0)
        return fail_with_last_error(err, "write", file->path);
    return CLMLP_OK;
}

/* Only POSIX semantics can replace a file that a reader has open. They need Windows 10 version 1607
 * and a file system such as NTFS, so the plain rename is the fallback. */
static bool rename_open_file(HANDLE handle, const wchar_t *path)
{
    size_t name_bytes = wcslen(path) * sizeof *path;
    DWORD size = (DWORD)(sizeof(FILE_RENAME_INFO) + name_bytes);
    FILE_RENAME_INFO *info = calloc(size, 1);
    if (!info)
        return false;
    info->Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
    info->FileNameLength = (DWORD)name_bytes;
    memcpy((char *)info + offsetof(FILE_RENAME_INFO, FileName), path, name_bytes + sizeof *path);
    bool is_renamed = SetFileInformationByHandle(handle, FILE_RENAME_INFO_EX, info, size);
    info->ReplaceIfExists = TRUE;
    is_renamed = is_renamed || SetFileInformationByHandle(handle, FileRenameInfo, info, size);
    free(info);
    return is_renamed;
}

clmlp_status clmlp_atomic_file_commit(clmlp_atomic_file *file, clmlp_error *err)
{
    CLMLP_TRY(clmlp_atomic_file_flush(file, err));
    wchar_t *name = convert_to_extended_path(file->path);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    HANDLE handle = (HANDLE)_get_osfhandle(_fileno(file->stream));
    clmlp_status status = name && rename_open_file(handle, name)
                              ? CLMLP_OK
                              : fail_with_last_error(err, "replace", file->path);
    free(name);
    CLMLP_TRY(status);
    free(file->temporary_path);
    file->temporary_path = NULL;
    return CLMLP_OK;
}

const char *clmlp_path_get_basename(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && !strchr("/\\:", name[-1]))
        name--;
    return name;
}

char *clmlp_path_get_directory(const char *path)
{
    clmlp_string_builder directory = {0};
    clmlp_string_append(&directory, "%.*s.", (int)(clmlp_path_get_basename(path) - path), path);
    return directory.data;
}

char *clmlp_path_resolve(const char *path)
{
    HANDLE handle = open_handle(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (handle == INVALID_HANDLE_VALUE)
        return NULL;
    DWORD size = GetFinalPathNameByHandleW(handle, NULL, 0, FILE_NAME_NORMALIZED);
    wchar_t *name = size ? calloc(size, sizeof *name) : NULL;
    DWORD length = name ? GetFinalPathNameByHandleW(handle, name, size, FILE_NAME_NORMALIZED) : 0;
    CloseHandle(handle);
    char *result = length && length < size ? convert_to_utf8(name) : NULL;
    free(name);
    return result;
}

/* getenv would return text in the ANSI code page. */
char *clmlp_copy_environment_variable(const char *name)
{
    wchar_t *wide_name = convert_to_utf16(name);
    const wchar_t *value = wide_name ? _wgetenv(wide_name) : NULL;
    free(wide_name);
    return value ? convert_to_utf8(value) : NULL;
}

char *clmlp_get_user_cache_directory(void)
{
    return clmlp_copy_environment_variable("LOCALAPPDATA");
}

/* A directory inherits its parent's permissions, which are private under the user's profile. */
clmlp_status clmlp_create_private_directory(const char *path, clmlp_error *err)
{
    wchar_t *name = convert_to_extended_path(path);
    for (wchar_t *separator = name; separator && (separator = wcschr(separator + 1, L'\\'));) {
        *separator = 0;
        CreateDirectoryW(name, NULL);
        *separator = L'\\';
    }
    bool exists = name && (CreateDirectoryW(name, NULL) || GetLastError() == ERROR_ALREADY_EXISTS);
    clmlp_status status = exists ? CLMLP_OK : fail_with_last_error(err, "create", path);
    free(name);
    return status;
}

void clmlp_list_directory(const char *path,
                          void (*visit)(const clmlp_directory_entry *file, void *context),
                          void *context)
{
    WIN32_FIND_DATAW entry;
    clmlp_string_builder pattern = {0};
    clmlp_string_append(&pattern, "%s\\*", path);
    wchar_t *wide_pattern = pattern.data ? convert_to_extended_path(pattern.data) : NULL;
    HANDLE search = wide_pattern ? FindFirstFileW(wide_pattern, &entry) : INVALID_HANDLE_VALUE;
    free(pattern.data);
    free(wide_pattern);
    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        char *entry_name = convert_to_utf8(entry.cFileName);
        clmlp_string_builder name = {0};
        if (entry_name)
            clmlp_string_append(&name, "%s\\%s", path, entry_name);
        FILETIME time = entry.ftLastWriteTime;
        if (name.data &&
            !(entry.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)))
            visit(&(clmlp_directory_entry){name.data,
                                           (uint64_t)entry.nFileSizeHigh << 32 | entry.nFileSizeLow,
                                           time.dwHighDateTime * 0x1p32 + time.dwLowDateTime},
                  context);
        free(entry_name);
        free(name.data);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
}

bool clmlp_call_in_c_locale(void (*function)(void *context), void *context)
{
    char *previous_locale = strdup(setlocale(LC_NUMERIC, NULL));
    if (!previous_locale)
        return false;
    /* msvcrt.dll has no per-thread locales, and its decimal marks are single bytes. */
    int previous_mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    if (previous_mode != -1)
        setlocale(LC_NUMERIC, "C");
    function(context);
    if (previous_mode != -1) {
        setlocale(LC_NUMERIC, previous_locale);
        _configthreadlocale(previous_mode);
    }
    free(previous_locale);
    return true;
}

unsigned long clmlp_get_process_id(void)
{
    return GetCurrentProcessId();
}

static SRWLOCK global_mutex = SRWLOCK_INIT;

void clmlp_lock_global_mutex(void)
{
    AcquireSRWLockExclusive(&global_mutex);
}

void clmlp_unlock_global_mutex(void)
{
    ReleaseSRWLockExclusive(&global_mutex);
}

static SRWLOCK compilation_mutex = SRWLOCK_INIT;

void clmlp_lock_compilation_mutex(void)
{
    AcquireSRWLockExclusive(&compilation_mutex);
}

void clmlp_unlock_compilation_mutex(void)
{
    ReleaseSRWLockExclusive(&compilation_mutex);
}
