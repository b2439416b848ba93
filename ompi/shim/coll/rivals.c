/* Open MPI has every component set up a module for each new communicator, also those that will get none of its slots.
 * For the usual ones that is a fifth of a duplicate's time and much of its memory, so they are not asked where rucx
 * serves. Some of their structs are constant, so the framework's list gets copies. */
#include "coll/parts.h"

#include <string.h>

#include "ompi/mca/coll/base/base.h"

#include "rucx/datatype.h"

#define RIVALS(X) X(adapt) X(basic) X(han) X(libnbc) X(sm) X(tuned)

#define COPY(name)                                         \
    static const mca_coll_base_component_t *name##_itself; \
    static mca_coll_base_component_t name##_copy;
#define STAND_IN(name)                                                                     \
    COPY(name)                                                                             \
    static mca_coll_base_module_t *name##_query(MPI_Comm comm, int *priority)              \
    {                                                                                      \
        return rucx_coll->priority(comm) < 0 ? name##_itself->collm_comm_query(comm, priority) : NULL; \
    }
RIVALS(STAND_IN)

COPY(cuda)
static mca_coll_base_module_reduce_local_fn_t reduce_on_device;

static int reduce_anywhere(const void *from, void *into, int count, MPI_Datatype type, MPI_Op op,
                           mca_coll_base_module_t *module)
{
    if (rucx_is_on_device(from) || rucx_is_on_device(into))
        return reduce_on_device(from, into, count, type, op, module);
    return rucx_coll->reduce_local(from, into, count, type, op);
}

/* coll/cuda copies a reduction's buffers from the device and then calls rucx. But it makes `MPI_Reduce_local` by
 * itself, with the kernels that saturate. */
static mca_coll_base_module_t *cuda_query(MPI_Comm comm, int *priority)
{
    bool is_served = rucx_coll->priority(comm) >= 0;
    if (is_served && rucx_device_kind() == NULL)
        return NULL;
    mca_coll_base_module_t *module = cuda_itself->collm_comm_query(comm, priority);
    if (is_served && module != NULL && module->coll_reduce_local != NULL) {
        reduce_on_device = module->coll_reduce_local;
        module->coll_reduce_local = reduce_anywhere;
    }
    return module;
}

void rucx_coll_spare_rivals(void)
{
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH(item, &ompi_coll_base_framework.framework_components, mca_base_component_list_item_t) {
#define REPLACE(name)                                                            \
    if (strcmp(item->cli_component->mca_component_name, #name) == 0) {           \
        name##_itself = (const mca_coll_base_component_t *)item->cli_component;  \
        name##_copy = *name##_itself;                                            \
        name##_copy.collm_comm_query = name##_query;                             \
        item->cli_component = &name##_copy.collm_version;                        \
    }
        RIVALS(REPLACE)
        REPLACE(cuda)
    }
}
