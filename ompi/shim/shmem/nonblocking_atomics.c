/* The nonblocking atomics of OpenSHMEM 1.5. The result belongs in `fetch`; Open MPI's `previous` is
 * a variable that dies with the call. */
#include "shmem/parts.h"

#define FETCHING(name)                                                                            \
    static int name(shmem_ctx_t context, void *fetch, void *word, void *previous,                 \
                    uint64_t operand, size_t width, int pe)                                       \
    {                                                                                             \
        return rucx_shmem->name(context, word, fetch, operand, width, pe);                        \
    }

FETCHING(fetch_add_nb)
FETCHING(fetch_and_nb)
FETCHING(fetch_or_nb)
FETCHING(fetch_xor_nb)
FETCHING(swap_nb)

static int compare_swap_nb(shmem_ctx_t context, void *fetch, void *word, uint64_t *previous,
                           uint64_t expected, uint64_t operand, size_t width, int pe)
{
    return rucx_shmem->compare_swap_nb(context, word, fetch, expected, operand, width, pe);
}

void rucx_nonblocking_atomics_fill(mca_atomic_base_module_t *module)
{
    module->atomic_fadd_nb = fetch_add_nb;
    module->atomic_fand_nb = fetch_and_nb;
    module->atomic_for_nb = fetch_or_nb;
    module->atomic_fxor_nb = fetch_xor_nb;
    module->atomic_swap_nb = swap_nb;
    module->atomic_cswap_nb = compare_swap_nb;
}
