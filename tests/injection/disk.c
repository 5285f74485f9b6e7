/* Injects ENOSPC or SIGKILL at each step of a file write. A later read must return either the old
 * content or the new content. */
#include "backend/cache.h"
#include "base/os.h"
#include "formats/onnx/writer.h"
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    bool is_enabled;
    bool raises_sigkill;
    size_t steps_until_fault;
    bool is_triggered;
} disk_fault;

/* Counts one write step. Returns true, with errno set to ENOSPC, once the fault is triggered. */
static bool advance_disk_fault(void)
{
    if (disk_fault.is_enabled && !disk_fault.is_triggered && disk_fault.steps_until_fault-- == 0) {
        disk_fault.is_triggered = true;
        if (disk_fault.raises_sigkill)
            raise(SIGKILL);
    }
    if (disk_fault.is_triggered)
        errno = ENOSPC;
    return disk_fault.is_triggered;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__typeof__(fwrite) __real_fwrite, __wrap_fwrite;
__typeof__(fsync) __real_fsync, __wrap_fsync;
__typeof__(rename) __real_rename, __wrap_rename;
__typeof__(unlink) __real_unlink, __wrap_unlink;

/* Redirects the stream to /dev/full, so that every later flush fails with ENOSPC. */
size_t __wrap_fwrite(const void *data, size_t size, size_t count, FILE *stream)
{
    if (advance_disk_fault()) {
        int full_device_descriptor = open("/dev/full", O_WRONLY);
        dup2(full_device_descriptor, fileno(stream));
        close(full_device_descriptor);
    }
    return __real_fwrite(data, size, count, stream);
}

int __wrap_fsync(int descriptor)
{
    return advance_disk_fault() ? -1 : __real_fsync(descriptor);
}

int __wrap_rename(const char *old_path, const char *new_path)
{
    return advance_disk_fault() ? -1 : __real_rename(old_path, new_path);
}

int __wrap_unlink(const char *path)
{
    advance_disk_fault();
    return __real_unlink(path);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

typedef enum content_kind {
    SINGLE_FILE_MODEL,
    EXTERNAL_DATA_MODEL,
    CACHE_ENTRY,
    CONTENT_KIND_COUNT
} content_kind;

enum { WIDTH = 40, OLD_VERSION = 1, NEW_VERSION = 2 };
static clmlp_cache cache = {".", 1 << 20};

/* The first output for x[0] = 1 is 8 * version - 7 * version. It equals `version` only if the
 * weights, which may be in an external data file, have the same version as the offsets. */
static clmlp_model *create_versioned_model(int version)
{
    clmlp_model *model;
    ASSERT_OK(clmlp_model_create(WIDTH, &model, &err));
    ASSERT_OK(clmlp_model_add_dense(register_model_for_teardown(model), WIDTH,
                                    (float[WIDTH * WIDTH]){(float)version * 8}, NULL,
                                    CLMLP_IDENTITY, &err));
    ASSERT_OK(clmlp_model_add_affine(model, NULL, (float[WIDTH]){(float)version * -7}, &err));
    return model;
}

static clmlp_status store_content(content_kind kind, const clmlp_model *model, int version)
{
    static unsigned char binary[10000];
    if (kind == CACHE_ENTRY)
        return clmlp_cache_write(&cache, "key", memset(binary, version, sizeof binary),
                                 sizeof binary, &err);
    return clmlp_save_onnx(model, "m.onnx", kind == EXTERNAL_DATA_MODEL ? 1024 : SIZE_MAX, &err);
}

static int read_stored_version(content_kind kind)
{
    if (kind == CACHE_ENTRY) {
        unsigned char *entry;
        size_t size;
        ASSERT_OK(clmlp_cache_read(&cache, "key", &entry, &size, &err));
        int version = entry ? *entry : 0;
        free(entry);
        return version;
    }
    clmlp_model *model;
    double y[WIDTH];
    ASSERT_OK(clmlp_model_load("m.onnx", NULL, &model, &err));
    ASSERT_OK(clmlp_model_evaluate(register_model_for_teardown(model),
                                   (const double *[]){(double[WIDTH]){1}}, (double *[]){y}, 1,
                                   &err));
    return (int)*y;
}

static void count_and_remove_file(const clmlp_directory_entry *file, void *file_count)
{
    ++*(size_t *)file_count;
    clmlp_file_remove(file->path);
}

enum { EXIT_FAULT_NOT_REACHED, EXIT_WRITE_SUCCEEDED, EXIT_WRITE_FAILED };

static int store_in_child_process(content_kind kind, bool raises_sigkill, size_t steps_until_fault)
{
    const clmlp_model *model = create_versioned_model(NEW_VERSION);
    pid_t child_pid = fork();
    if (child_pid == 0) {
        disk_fault.is_enabled = true;
        disk_fault.raises_sigkill = raises_sigkill;
        disk_fault.steps_until_fault = steps_until_fault;
        clmlp_status status = store_content(kind, model, NEW_VERSION);
        bool reports_enospc = status == CLMLP_ERROR_IO && strstr(err.message, "No space");
        _exit(!disk_fault.is_triggered ? EXIT_FAULT_NOT_REACHED
              : status == CLMLP_OK     ? EXIT_WRITE_SUCCEEDED
                                       : EXIT_WRITE_FAILED + !reports_enospc);
    }
    int status;
    ck_assert_int_eq(waitpid(child_pid, &status, 0), child_pid);
    return status;
}

START_TEST(interrupted_write_is_atomic)
{
    char test_directory[] = "/tmp/clmlp-test-XXXXXX";
    ck_assert(mkdtemp(test_directory) && chdir(test_directory) == 0);
    content_kind kind = (content_kind)(_i / 2);
    size_t step_count = 0;
    for (int status = -1; status != 0; step_count++) {
        ASSERT_OK(store_content(kind, create_versioned_model(OLD_VERSION), OLD_VERSION));
        status = store_in_child_process(kind, _i % 2, step_count);
        int version = read_stored_version(kind);
        size_t file_count = 0;
        clmlp_list_directory(".", count_and_remove_file, &file_count);
        if (WIFSIGNALED(status)) {
            ck_assert(WTERMSIG(status) == SIGKILL &&
                      (version == OLD_VERSION || version == NEW_VERSION));
        } else {
            ck_assert_int_le(WEXITSTATUS(status), EXIT_WRITE_FAILED);
            ck_assert_int_eq(version,
                             WEXITSTATUS(status) == EXIT_WRITE_FAILED ? OLD_VERSION : NEW_VERSION);
            ck_assert_uint_eq(file_count, kind == EXTERNAL_DATA_MODEL ? 2 : 1);
        }
    }
    ck_assert_uint_gt(step_count, 3);
    printf("disk scenario %d: injected a fault at each of %zu steps\n", _i, step_count - 1);
    ck_assert_int_eq(rmdir(test_directory), 0);
}
END_TEST

Suite *disk_suite(void)
{
    Suite *suite = suite_create("disk");
    tcase_add_loop_test(add_test_case(suite), interrupted_write_is_atomic, 0,
                        2 * CONTENT_KIND_COUNT);
    return suite;
}
