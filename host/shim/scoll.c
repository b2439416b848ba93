/* The scoll component's module: collectives over active sets. */
#include "shmem_parts.h"

_Static_assert(sizeof(opal_vpid_t) == sizeof(uint32_t), "members");

static long **world_sync;

static struct rucx_active_set active_set(const oshmem_group_t *group, const long *sync)
{
    return (struct rucx_active_set){group->proc_vpids, group->proc_count,
                                    sync == *world_sync ? NULL : sync};
}

static int barrier(oshmem_group_t *group, long *sync, int algorithm)
{
    (void)algorithm;
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->barrier(&set);
    return OSHMEM_SUCCESS;
}

static int collect(oshmem_group_t *group, void *target, const void *source, size_t len, long *sync,
                   bool is_fixed, int algorithm)
{
    (void)algorithm;
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->collect(&set, target, source, len, is_fixed);
    return OSHMEM_SUCCESS;
}

static int all_to_all(oshmem_group_t *group, void *target, const void *source,
                      ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count, size_t width,
                      long *sync, int algorithm)
{
    (void)algorithm;
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->all_to_all(&set, target, source, target_stride, source_stride, count, width);
    return OSHMEM_SUCCESS;
}

/* The slots left empty fall to the host's components. */
mca_scoll_base_module_t *rucx_scoll_query(oshmem_group_t *group, int *priority)
{
    (void)group;
    mca_scoll_base_module_t *module = (void *)opal_obj_new(&HOST(mca_scoll_base_module_t_class));
    if (!module)
        return NULL;
    world_sync = &HOST(mca_scoll_sync_array);
    module->scoll_barrier = barrier;
    module->scoll_collect = collect;
    module->scoll_alltoall = all_to_all;
    module->scoll_module_enable = (void *)succeed;
    *priority = RUCX_SHMEM_PRIORITY;
    return module;
}
