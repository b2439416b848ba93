/* The atomic component's module. */
#include "shmem/parts.h"

mca_atomic_base_module_t *rucx_atomic_query(int *priority)
{
    mca_atomic_base_module_t *module = (void *)opal_obj_new(&OSHMEM(mca_atomic_base_module_t_class));
    if (!module)
        return NULL;
    /* This is the first call after Open MPI has filled in its allocator's slots. */
    rucx_correct_allocator();
    rucx_segments_answer_first();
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
    if (WITH_SHMEM_NONBLOCKING_ATOMICS)
        rucx_nonblocking_atomics_fill(module);
    *priority = RUCX_SHMEM_PRIORITY;
    return module;
}
