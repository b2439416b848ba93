/* Open MPI asks every component about every window. In answering, osc/rdma sets up Open MPI's own transports to all
 * members, and it and osc/ucx print errors where they find no way. So they are not asked where rucx serves. */
#include "osc/parts.h"

#include <string.h>

#include "ompi/mca/osc/base/base.h"

#define RIVALS(X) X(rdma) X(ucx)

#define STAND_IN(name)                                                                                                   \
    static const ompi_osc_base_component_t *name##_itself;                                                               \
    static ompi_osc_base_component_t name##_copy;                                                                        \
    static int name##_query(MPI_Win win, void **base, size_t len, int unit, MPI_Comm comm, opal_info_t *info, int flavor) \
    {                                                                                                                    \
        return rucx_osc_priority() > priority_of("osc_" #name "_priority")                                               \
                   ? -1                                                                                                  \
                   : name##_itself->osc_query(win, base, len, unit, comm, info, flavor);                                 \
    }

static int priority_of(const char *variable)
{
    const int *value = NULL;
    int index;
    if (mca_base_var_find_by_name(variable, &index) == OPAL_SUCCESS)
        mca_base_var_get_value(index, &value, NULL, NULL);
    return value != NULL ? *value : 0;
}

RIVALS(STAND_IN)

void rucx_osc_spare_rivals(void)
{
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components, mca_base_component_list_item_t) {
#define REPLACE(name)                                                           \
    if (strcmp(item->cli_component->mca_component_name, #name) == 0) {          \
        name##_itself = (const ompi_osc_base_component_t *)item->cli_component; \
        name##_copy = *name##_itself;                                           \
        name##_copy.osc_query = name##_query;                                   \
        item->cli_component = &name##_copy.osc_version;                         \
    }
        RIVALS(REPLACE)
    }
}
