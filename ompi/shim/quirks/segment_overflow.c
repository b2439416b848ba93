/* Open MPI's table of segments has a fixed size, and after the heap it may add as many static ones as the
 * whole table holds. It stays within it only if it does not count the heap, which `connect_segments` puts back.
 *
 * Releases: 4.1.
 * Test: tests/shmem, `static_data_is_found_with_an_unlimited_stack`. */
#include "shmem/parts.h"

void rucx_uncount_heap(void)
{
#if !OPAL_ENABLE_DEBUG
    OSHMEM(mca_memheap_base_map).n_segments--;
#endif
}
