/* Scratch memory and work distribution, for the families that keep a tile's values in memory.
 *
 * Defines  HAS_LOCAL_SCRATCH, SCRATCH_VECTOR_COUNT and UNROLL_COUNT. Follows common.cl.
 * Scratch  It is local memory, or this work-group's part of a global buffer. On a CPU the buffer
 *          is cached as well as the stack, and cannot overflow it.
 * Split    A task is one tile of rows and one slice of a layer's outputs. Each work-group takes a
 *          run of tasks, tiles first, so that a slice's weights stay in cache.
 */
#if HAS_LOCAL_SCRATCH
#define SCRATCH_ADDRESS_SPACE __local
#define SCRATCH_FENCE CLK_LOCAL_MEM_FENCE
#define DECLARE_SCRATCH(name, global_scratch) __local vec name[SCRATCH_VECTOR_COUNT]
#else
#define SCRATCH_ADDRESS_SPACE __global
#define SCRATCH_FENCE CLK_GLOBAL_MEM_FENCE
#define DECLARE_SCRATCH(name, global_scratch)                                                      \
    __global vec *name = (global_scratch) + GROUP_ID * SCRATCH_VECTOR_COUNT
#endif

#if WORK_GROUP_SIZE > 1
#define SCRATCH_BARRIER() barrier(SCRATCH_FENCE)
#else
#define SCRATCH_BARRIER()
#endif

/* Distributes the indices below `count` over the work-group. A single iteration must visibly not
 * be a loop, or compilers hoist its loads into work-items that have no index. */
#define FOR_EACH_ACROSS_WORK_GROUP(index, count)                                                       \
    for (uint index = LOCAL_ID, has_next = 1; has_next;                                            \
         has_next = (count) > WORK_GROUP_SIZE && (index += WORK_GROUP_SIZE) < (count))             \
        if (index < (count))

#if HAS_LOCAL_SCRATCH
/* Work-groups are cheap, so each has one task. */
#define FOR_EACH_TASK(task, task_count) const uint task = GROUP_ID;
#else
#define FOR_EACH_TASK(task, task_count)                                                            \
    for (uint task = (ulong)(task_count)*GROUP_ID / GROUP_COUNT,                                   \
              end_task = (ulong)(task_count) * (GROUP_ID + 1) / GROUP_COUNT;                       \
         task < end_task; task++)
#endif
