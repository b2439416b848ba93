/* The scoll component's module: collectives over active sets. */
#include "shmem/parts.h"

#include "rucx/process.h"

_Static_assert(sizeof(opal_vpid_t) == sizeof(uint32_t), "members");

struct module {
    mca_scoll_base_module_t super;
    /* The functions that Open MPI's components have given the group. */
    mca_scoll_base_module_broadcast_fn_t broadcast;
    mca_scoll_base_module_reduce_fn_t reduce;
};

static long **world_sync;

static struct rucx_active_set active_set(const oshmem_group_t *group, const long *sync)
{
    return (struct rucx_active_set){group->proc_vpids, group->proc_count,
                                    sync == *world_sync ? NULL : sync};
}

static int barrier(oshmem_group_t *group, long *sync, int algorithm)
{
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->barrier(&set);
    return OSHMEM_SUCCESS;
}

static int collect(oshmem_group_t *group, void *target, const void *source, size_t len, long *sync,
                   bool is_fixed, int algorithm)
{
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->collect(&set, target, source, len, is_fixed);
    return OSHMEM_SUCCESS;
}

static int all_to_all(oshmem_group_t *group, void *target, const void *source,
                      ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count, size_t width,
                      long *sync, int algorithm)
{
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->all_to_all(&set, target, source, target_stride, source_stride, count, width);
    return OSHMEM_SUCCESS;
}

/* Open MPI's test of addresses lets NULL pass, for transfers of nothing. */
static const struct module *checked(const oshmem_group_t *group, const char *what, const void *target,
                                    const void *source, size_t len)
{
    if (len > 0 && (!target || !source)) {
        fprintf(stderr, "rucx[%d]: %s of %zu bytes has NULL for its %s, which is not symmetric\n",
                group->my_pe, what, len, target ? "source" : "dest");
        rucx_abort_job();
    }
    return (const struct module *)group->g_scoll.scoll_barrier_module;
}

static int broadcast(oshmem_group_t *group, int root, void *target, const void *source, size_t len,
                     long *sync, bool is_fixed, int algorithm)
{
    const struct module *module = checked(group, "a broadcast", target, source, len);
    return module->broadcast(group, root, target, source, len, sync, is_fixed, algorithm);
}

static int reduce(oshmem_group_t *group, struct oshmem_op_t *operation, void *target, const void *source,
                  size_t len, long *sync, void *work, int algorithm)
{
    const struct module *module = checked(group, "a reduction", target, source, len);
    return module->reduce(group, operation, target, source, len, sync, work, algorithm);
}

/* This module comes last. It changes only the functions, since Open MPI's find their state in the
 * modules beside them. */
static int enable(mca_scoll_base_module_t *super, oshmem_group_t *group)
{
    struct module *module = (struct module *)super;
    module->broadcast = group->g_scoll.scoll_broadcast;
    module->reduce = group->g_scoll.scoll_reduce;
    /* Without either, Open MPI says that no component serves the group. */
    if (!module->broadcast || !module->reduce)
        return OSHMEM_SUCCESS;
    group->g_scoll.scoll_broadcast = broadcast;
    group->g_scoll.scoll_reduce = reduce;
    return OSHMEM_SUCCESS;
}

/* The slots left empty fall to Open MPI's components. */
mca_scoll_base_module_t *rucx_scoll_query(oshmem_group_t *group, int *priority)
{
    mca_scoll_base_module_t *module = malloc(sizeof(struct module));
    if (!module)
        return NULL;
    OBJ_CONSTRUCT_INTERNAL(module, &OSHMEM(mca_scoll_base_module_t_class));
    world_sync = &OSHMEM(mca_scoll_sync_array);
    module->scoll_barrier = barrier;
    module->scoll_collect = collect;
    module->scoll_alltoall = all_to_all;
    module->scoll_module_enable = enable;
    *priority = RUCX_SHMEM_PRIORITY;
    return module;
}
