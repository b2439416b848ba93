/* The atomic component's module. */
#include "shmem_parts.h"

mca_atomic_base_module_t *rucx_atomic_query(int *priority)
{
    mca_atomic_base_module_t *module = (void *)opal_obj_new(&HOST(mca_atomic_base_module_t_class));
    if (!module)
        return NULL;
    /* This is the first call after the host has filled in its allocator's slots. */
    rucx_correct_allocator();
    rucx_segments_answer_for_host();
    module->atomic_add = rucx_shmem->add;
    module->atomic_and = rucx_shmem->and;
    module->atomic_or = rucx_shmem->or;
    module->atomic_xor = rucx_shmem->xor;
    module->atomic_fadd = rucx_shmem->fetch_add;
    module->atomic_fand = rucx_shmem->fetch_and;
    module->atomic_for = rucx_shmem->fetch_or;
    module->atomic_fxor = rucx_shmem->fetch_xor;
    module->atomic_swap = rucx_shmem->swap;
    module->atomic_cswap = rucx_shmem->compare_swap;
    rucx_series_fill_atomic(module);
    *priority = RUCX_SHMEM_PRIORITY;
    return module;
}
