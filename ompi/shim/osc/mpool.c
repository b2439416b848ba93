/* The mpool component, through which MPI_Alloc_mem gives memory that peers can map. */
#include "osc/parts.h"

#include "opal/mca/mpool/mpool.h"

/* Above the heap's 50. */
enum { PRIORITY = 51 };

_Static_assert(sizeof(mca_mpool_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");

static void *allocate(mca_mpool_base_module_t *pool, size_t len, size_t alignment, uint32_t flags)
{
    return rucx_osc->alloc_mem(len, alignment);
}

static void release(mca_mpool_base_module_t *pool, void *block) { rucx_osc->free_mem(block); }

static mca_mpool_base_module_t module = {.mpool_alloc = allocate, .mpool_free = release, .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM};

/* Hints ask for another pool's memory, such as huge pages. */
static int query(const char *hints, int *priority, mca_mpool_base_module_t **pool)
{
    if (!rucx_osc_is_running || (hints != NULL && *hints != '\0'))
        return OPAL_ERR_NOT_AVAILABLE;
    *priority = PRIORITY, *pool = &module;
    return OPAL_SUCCESS;
}

void rucx_mpool_fill(void *component, const int version[3])
{
    module.mpool_component = component;
    *module.mpool_component = (mca_mpool_base_component_t){
        .mpool_version = {
            RUCX_MPOOL_VERSION,
            .mca_component_name = "rucx",
            .mca_component_major_version = version[0],
            .mca_component_minor_version = version[1],
            .mca_component_release_version = version[2],
        },
        .mpool_query = query,
    };
}
