/* Open MPI has every component set up a module for each new communicator, also those that will get none of its slots.
 * For the usual ones that is a fifth of a duplicate's time and much of its memory, so they are not asked where rucx
 * serves. Some of their structs are constant, so the framework's list gets copies. */
#include "coll/parts.h"

#include <string.h>

#include "ompi/mca/coll/base/base.h"

#define RIVALS(X) X(adapt) X(basic) X(han) X(libnbc) X(sm) X(tuned)

#define STAND_IN(name)                                                                     \
    static const mca_coll_base_component_t *name##_itself;                                 \
    static mca_coll_base_component_t name##_copy;                                          \
    static mca_coll_base_module_t *name##_query(MPI_Comm comm, int *priority)              \
    {                                                                                      \
        return rucx_coll->priority(comm) < 0 ? name##_itself->collm_comm_query(comm, priority) : NULL; \
    }
RIVALS(STAND_IN)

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
    }
}
