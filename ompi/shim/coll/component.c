/* The coll component. It has a slot for every collective, and one module for all communicators. */
#include "coll/parts.h"

#include <string.h>

#include "opal/mca/base/mca_base_var.h"

_Static_assert(sizeof(mca_coll_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");

/* Open MPI's module is longer in 5.0.11 than in 5.0.7, so only the first fields of that are used. */
static struct {
    mca_coll_base_module_t super;
    char room_to_grow[256];
} module;

const struct rucx_coll_calls *rucx_coll;

static int enable(mca_coll_base_module_t *base, MPI_Comm comm) { return OMPI_SUCCESS; }

/* The reference that constructing the module took is never given back. */
static mca_coll_base_module_t *query(MPI_Comm comm, int *priority)
{
    *priority = rucx_coll->priority(comm);
    if (*priority < 0)
        return NULL;
    OBJ_RETAIN(&module.super);
    return &module.super;
}

static int start(bool progress_threads, bool threads)
{
    if (OBJ_CLASS(mca_coll_base_module_t)->cls_sizeof > sizeof module || !rucx_coll->is_wanted())
        return OMPI_ERR_NOT_AVAILABLE;
    OBJ_CONSTRUCT(&module.super, mca_coll_base_module_t);
    module.super.coll_module_enable = enable;
    rucx_coll_fill_slots(&module.super);
    rucx_coll_spare_rivals();
    rucx_order_duplicates();
    return OMPI_SUCCESS;
}

void rucx_coll_fill(void *component, const struct rucx_coll_calls *calls, const int version[3])
{
    rucx_coll = calls;
    *(mca_coll_base_component_t *)component = (mca_coll_base_component_t){
        .collm_version = {
            RUCX_COLL_VERSION,
            .mca_component_name = "rucx",
            .mca_component_major_version = version[0],
            .mca_component_minor_version = version[1],
            .mca_component_release_version = version[2],
        },
        .collm_init_query = start,
        .collm_comm_query = query,
    };
}

const char *rucx_coll_next_setting(int *index, long *value)
{
    while (*index < mca_base_var_get_count()) {
        const mca_base_var_t *variable;
        const void *storage = NULL;
        mca_base_var_source_t source;
        int at = (*index)++;
        if (mca_base_var_get(at, &variable) != OPAL_SUCCESS || strncmp(variable->mbv_full_name, "coll_", 5) != 0 ||
            mca_base_var_get_value(at, &storage, &source, NULL) != OPAL_SUCCESS ||
            source == MCA_BASE_VAR_SOURCE_DEFAULT || storage == NULL)
            continue;
        switch (variable->mbv_type) {
        case MCA_BASE_VAR_TYPE_BOOL: *value = *(const bool *)storage; break;
        case MCA_BASE_VAR_TYPE_INT:
        case MCA_BASE_VAR_TYPE_UNSIGNED_INT: *value = *(const int *)storage; break;
        default: *value = 1; break;
        }
        return variable->mbv_full_name;
    }
    return NULL;
}
