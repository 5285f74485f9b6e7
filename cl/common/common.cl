/* Types and loop macros that every kernel shares.
 *
 * Defines  FLOAT64, LANES (elements in a vector) and WORK_GROUP_SIZE.
 *          USES_THIRD_NDRANGE_DIMENSION, if defined, says that work-groups may be laid out along that axis.
 */
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)

#if FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#define UINT_OF_REAL_SIZE ulong
#else
#define REAL float
#define UINT_OF_REAL_SIZE uint
#endif

#define VECTOR_NAME(name) JOIN(name, LANES)
/* For the caller's arrays, which may have any alignment. */
#define VLOAD(source) VECTOR_NAME(vload)(0, source)
#define VSTORE(value, destination) VECTOR_NAME(vstore)(value, 0, destination)
#define ANY(condition) any(condition)

typedef REAL real;
typedef VECTOR_NAME(REAL) vec;

/* The dialect of cl/math/, which src/backend/host/dialect.h and cl/emit/dialect.cl also define. */
#define SELECT(condition, if_true, if_false) ((condition) ? (if_true) : (if_false))
#define BROADCAST(scalar) ((vec)(scalar))
#define CAST(type, scalar) ((type)(scalar))
#define AS_VEC VECTOR_NAME(JOIN(as_, REAL))
#define AS_BITS VECTOR_NAME(JOIN(as_, UINT_OF_REAL_SIZE))
enum reduction { REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX, REDUCE_ARGMAX, REDUCE_L2_NORM, REDUCE_RMS };

/* Sizes are passed as arguments, and become constants by inlining. */
#define INLINE static inline __attribute__((always_inline))

#define FOR_EACH_UNROLLED(index, count) _Pragma("unroll") for (uint index = 0; index < (count); index++)

/* An unrolled loop whose count is a constant only after inlining. */
#define FOR_EACH_UNROLLED_BOUNDED(index, count, max_count) FOR_EACH_UNROLLED(index, max_count) if (index < (count))

#if defined(__x86_64__) || defined(__aarch64__)
#define IS_NATIVE_CPU 1
#else
#define IS_NATIVE_CPU 0
#endif

/* Some drivers compile prefetch() to a call, which spills the registers. So only PREFETCH_RANGE
 * uses it, and PREFETCH_LINE, for inner loops, does nothing on those drivers. */
#define CACHE_LINE_BYTES 64
#if IS_NATIVE_CPU && __clang_major__ >= 15
#define HAS_PREFETCH_LINE 1
#define PREFETCH_LINE(address) __builtin_prefetch((const void *)(size_t)(address), 0, 2)
#define PREFETCH_RANGE(address, byte_count)                                                        \
    for (uint line_offset = 0; line_offset < (byte_count); line_offset += CACHE_LINE_BYTES)        \
        PREFETCH_LINE((address) + line_offset)
#else
#define HAS_PREFETCH_LINE 0
#define PREFETCH_LINE(address)
#define PREFETCH_RANGE prefetch
#endif

#define DIVIDE_UP(a, b) (((a) + (b)-1) / (b))

/* Clamps an index into the padding that extends `count` to a multiple of `multiple`. */
#define CLAMP_PADDED_INDEX(index, count, multiple)                                                 \
    ((count) % (multiple) ? min((uint)(index), (count)-1u) : (index))

/* Beside a division, % and a - quotient * b compile to an instruction that Oclgrind lacks. The
 * first form is for values below 2^24. */
#define REMAINDER(a, b) ((a)-mul24((uint)((a) / (b)), (uint)(b)))
#define REMAINDER_FROM_QUOTIENT(a, quotient, b) ((a)-mad_sat(quotient, (uint)(b), 0u))

#if WORK_GROUP_SIZE > 1
#define LOCAL_ID ((uint)get_local_id(0))
#else
#define LOCAL_ID 0u
#endif

/* See clmlp_kernel_enqueue, in src/backend/opencl/kernel.c. */
#ifdef USES_THIRD_NDRANGE_DIMENSION
#define KERNEL __kernel
#define GROUP_ID (get_group_id(0) + get_group_id(2))
#define GROUP_COUNT (get_num_groups(0) * get_num_groups(2))
#else
#define KERNEL __kernel __attribute__((reqd_work_group_size(WORK_GROUP_SIZE, 1, 1)))
#define GROUP_ID get_group_id(0)
#define GROUP_COUNT get_num_groups(0)
#endif
#define GLOBAL_ID (GROUP_ID * WORK_GROUP_SIZE + LOCAL_ID)
