/* The scoll component's module: collectives over active sets. */
#include "shmem/parts.h"

#include "oshmem/op/op.h"

_Static_assert(sizeof(opal_vpid_t) == sizeof(uint32_t), "members");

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

static int broadcast(oshmem_group_t *group, int root_pe, void *target, const void *source, size_t len,
                     long *sync, bool is_fixed, int algorithm)
{
    struct rucx_active_set set = active_set(group, sync);
    rucx_shmem->broadcast(&set, target, source, len, root_pe);
    return OSHMEM_SUCCESS;
}

static enum rucx_kind kind_of(const oshmem_op_t *operation)
{
    switch (operation->dt) {
    case OSHMEM_OP_TYPE_FLOAT:
    case OSHMEM_OP_TYPE_DOUBLE:
    case OSHMEM_OP_TYPE_FREAL4:
    case OSHMEM_OP_TYPE_FREAL8: return RUCX_REAL;
    case OSHMEM_OP_TYPE_LDOUBLE: return RUCX_LONG_DOUBLE;
    case OSHMEM_OP_TYPE_FREAL16: return RUCX_QUAD;
    case OSHMEM_OP_TYPE_FCOMPLEX:
    case OSHMEM_OP_TYPE_DCOMPLEX: return RUCX_COMPLEX;
    default: return RUCX_SIGNED;
    }
}

static int reduce(oshmem_group_t *group, oshmem_op_t *operation, void *target, const void *source,
                  size_t len, long *sync, void *work, int algorithm)
{
    static const enum rucx_operation OPERATIONS[] = {
        [OSHMEM_OP_AND] = RUCX_AND, [OSHMEM_OP_OR] = RUCX_OR,   [OSHMEM_OP_XOR] = RUCX_XOR,     [OSHMEM_OP_MAX] = RUCX_MAX,
        [OSHMEM_OP_MIN] = RUCX_MIN, [OSHMEM_OP_SUM] = RUCX_SUM, [OSHMEM_OP_PROD] = RUCX_PRODUCT,
    };
    struct rucx_active_set set = active_set(group, sync);
    struct rucx_element element = {kind_of(operation), operation->dt_size};
    rucx_shmem->reduce(&set, target, source, len / element.width, element, OPERATIONS[operation->op]);
    return OSHMEM_SUCCESS;
}

static int enable(mca_scoll_base_module_t *module, oshmem_group_t *group) { return OSHMEM_SUCCESS; }

mca_scoll_base_module_t *rucx_scoll_query(oshmem_group_t *group, int *priority)
{
    mca_scoll_base_module_t *module = malloc(sizeof *module);
    if (!module)
        return NULL;
    OBJ_CONSTRUCT_INTERNAL(module, &OSHMEM(mca_scoll_base_module_t_class));
    world_sync = &OSHMEM(mca_scoll_sync_array);
    module->scoll_barrier = barrier;
    module->scoll_broadcast = broadcast;
    module->scoll_reduce = reduce;
    module->scoll_collect = collect;
    module->scoll_alltoall = all_to_all;
    module->scoll_module_enable = enable;
    *priority = RUCX_SHMEM_PRIORITY;
    return module;
}
