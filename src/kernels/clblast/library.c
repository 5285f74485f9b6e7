#include "kernels/clblast/library.h"

#include "backend/opencl/queue.h"
#include "base/os.h"
#include "base/shared_library.h"

#include <clblast_c.h>
#include <stdlib.h>

/* A multiple of every tile size in CLBlast's tuning, and far above its threshold for the indirect
 * kernel. */
enum { TILE_ALIGNED_SIZE = 15 * 1024 };

#if defined(_WIN32)
#define LIBRARY_NAME "clblast.dll"
#elif defined(__APPLE__)
#define LIBRARY_NAME "libclblast.dylib"
#else
#define LIBRARY_NAME "libclblast.so.1"
#endif

#define FOR_EACH_CLBLAST_FUNCTION(X)                                                               \
    X(CLBlastClearCache)                                                                           \
    X(CLBlastSGemmTempBufferSize)                                                                  \
    X(CLBlastDGemmTempBufferSize)                                                                  \
    X(CLBlastSgemmWithTempBuffer)                                                                  \
    X(CLBlastDgemmWithTempBuffer)

static struct {
#define DECLARE_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FOR_EACH_CLBLAST_FUNCTION(DECLARE_MEMBER)
} clblast;

static bool load_functions(void)
{
#define LOAD_FUNCTION(name)                                                                        \
    if (!(clblast.name = (__typeof__(name) *)clmlp_load_function(LIBRARY_NAME, #name)))            \
        return false;
    FOR_EACH_CLBLAST_FUNCTION(LOAD_FUNCTION)
    return true;
}

clmlp_status clmlp_load_clblast(clmlp_error *err)
{
    static bool has_functions;
    clmlp_lock_global_mutex();
    bool is_loaded = has_functions = has_functions || load_functions();
    clmlp_unlock_global_mutex();
    if (is_loaded)
        return CLMLP_OK;
    return CLMLP_FAIL(
        err, CLMLP_ERROR_UNSUPPORTED,
        "the clblast route needs " LIBRARY_NAME
        ", which cannot be loaded. Install CLBlast (Debian and Ubuntu: apt install libclblast1)");
}

static size_t clblast_device_count; /* that use CLBlast; guarded by the global mutex */

/* CLBlast's cache would keep the contexts of destroyed devices alive. */
static void release_library(void)
{
    clmlp_lock_global_mutex();
    if (--clblast_device_count == 0)
        clblast.CLBlastClearCache();
    clmlp_unlock_global_mutex();
}

/* Before 1.6.1, two threads must not add the same entry to CLBlast's caches. Looking an entry up is
 * thread-safe, so calls after the first GEMM take no mutex and never wait for a compilation. */
static void begin_clblast_call(const clmlp_gemm *gemm)
{
    if (*gemm->is_clblast_compiled)
        return;
    clmlp_lock_global_mutex();
    clblast_device_count += !gemm->device->on_destroy;
    gemm->device->on_destroy = release_library;
    clmlp_unlock_global_mutex();
    clmlp_lock_compilation_mutex();
}

static clmlp_status end_clblast_call(const clmlp_gemm *g, CLBlastStatusCode code, size_t row_count,
                                     clmlp_error *err)
{
    if (!*g->is_clblast_compiled)
        clmlp_unlock_compilation_mutex();
    if (code == CLBlastSuccess)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL, "CLBlast's GEMM of %zu x %zu x %zu: %s (%d)",
                      row_count, g->input_width, g->output_width, clmlp_get_cl_error_name(code),
                      code);
}

bool clmlp_clblast_has_build_options(void)
{
    const char *options = getenv("CLBLAST_BUILD_OPTIONS");
    return options && *options;
}

/* The size of the scratch is all that CLBlast's C interface reveals of its tuning. Row-major
 * operands are used as they are if GEMMK is 1. If it is 0, that holds for column-major operands
 * with transposed weights, which must be square. */
static clmlp_status query_scratch_bytes(const clmlp_gemm *g, CLBlastLayout layout, size_t row_count,
                                        size_t x_offset, size_t *bytes, clmlp_error *err)
{
    cl_command_queue queue = g->queue->handle;
    CLBlastTranspose transpose =
        layout == CLBlastLayoutRowMajor ? CLBlastTransposeNo : CLBlastTransposeYes;
    begin_clblast_call(g);
    CLBlastStatusCode code = (g->precision == CLMLP_FLOAT64 ? clblast.CLBlastDGemmTempBufferSize
                                                            : clblast.CLBlastSGemmTempBufferSize)(
        layout, CLBlastTransposeNo, transpose, row_count, g->output_width, g->input_width, x_offset,
        g->input_width, 0, g->weight_pitch, 0, g->output_width, &queue, bytes);
    return end_clblast_call(g, code, row_count, err);
}

/* With GEMMK = 1 and MWG != NWG, the indirect kernel writes out of bounds before CLBlast 1.6.3. The
 * loaded library does not report its version, so this tuning is rejected in all. */
static clmlp_status check_indirect_tuning(const clmlp_gemm *gemm, clmlp_error *err)
{
    clmlp_gemm square = *gemm;
    square.input_width = square.output_width = square.weight_pitch = TILE_ALIGNED_SIZE;
    size_t bytes;
    CLMLP_TRY(
        query_scratch_bytes(&square, CLBlastLayoutColMajor, TILE_ALIGNED_SIZE, 0, &bytes, err));
    if (bytes == 0)
        return CLMLP_OK;
    /* One more row and one more column take equal padding only in square tiles. */
    size_t transposed_bytes;
    CLMLP_TRY(
        query_scratch_bytes(&square, CLBlastLayoutRowMajor, TILE_ALIGNED_SIZE + 1, 0, &bytes, err));
    square.output_width = square.weight_pitch = TILE_ALIGNED_SIZE + 1;
    CLMLP_TRY(query_scratch_bytes(&square, CLBlastLayoutRowMajor, TILE_ALIGNED_SIZE, 0,
                                  &transposed_bytes, err));
    if (bytes == transposed_bytes)
        return CLMLP_OK;
    return CLMLP_FAIL(err, CLMLP_ERROR_OPENCL,
                      "CLBlast's tuning for %s has GEMMK = 1 and MWG != NWG, with which some "
                      "versions write out of bounds",
                      gemm->device->info.name);
}

clmlp_status clmlp_clblast_query_method(const clmlp_gemm *gemm, size_t row_count,
                                        clmlp_gemm_method *method, clmlp_error *err)
{
    /* The indirect kernel always copies an x that has an offset. */
    size_t bytes;
    CLMLP_TRY(query_scratch_bytes(gemm, CLBlastLayoutRowMajor, row_count, 1, &bytes, err));
    *method = (clmlp_gemm_method){.uses_indirect_kernel = bytes > 0};
    if (!method->uses_indirect_kernel)
        return CLMLP_OK;
    CLMLP_TRY(check_indirect_tuning(gemm, err));
    return query_scratch_bytes(gemm, CLBlastLayoutRowMajor, row_count, 0, &method->scratch_bytes,
                               err);
}

clmlp_status clmlp_clblast_enqueue_gemm(const clmlp_gemm *gemm, clmlp_memory_object *x,
                                        clmlp_memory_object *scratch, size_t row_count,
                                        clmlp_error *err)
{
    cl_command_queue queue = gemm->queue->handle;
#define GEMM_ARGUMENTS                                                                             \
    CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, row_count, gemm->output_width,  \
        gemm->input_width, 1, (cl_mem)x, 0, gemm->input_width, (cl_mem)gemm->weights, 0,           \
        gemm->weight_pitch, 0, (cl_mem)gemm->y, 0, gemm->output_width, &queue,                     \
        clmlp_queue_get_event_argument(gemm->queue), (cl_mem)scratch
    begin_clblast_call(gemm);
    CLBlastStatusCode code = gemm->precision == CLMLP_FLOAT64
                                 ? clblast.CLBlastDgemmWithTempBuffer(GEMM_ARGUMENTS)
                                 : clblast.CLBlastSgemmWithTempBuffer(GEMM_ARGUMENTS);
    CLMLP_TRY(end_clblast_call(gemm, code, row_count, err));
    *gemm->is_clblast_compiled = true;
    return clmlp_queue_track_command(gemm->queue, CLMLP_OK, err);
}
