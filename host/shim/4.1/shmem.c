/* Where the OpenSHMEM of Open MPI 4.1 differs from the other series'. */
#include "shmem_parts.h"

/* The host gives unsigned variables the codes of their signed types. */
const struct rucx_element rucx_elements[] = {
    [SHMEM_SHORT] = {RUCX_SIGNED, sizeof(short)},
    [SHMEM_INT] = {RUCX_SIGNED, sizeof(int)},
    [SHMEM_LONG] = {RUCX_SIGNED, sizeof(long)},
    [SHMEM_LLONG] = {RUCX_SIGNED, sizeof(long long)},
    [SHMEM_INT32_T] = {RUCX_SIGNED, 4},
    [SHMEM_INT64_T] = {RUCX_SIGNED, 8},
    [SHMEM_USHORT] = {RUCX_UNSIGNED, sizeof(short)},
    [SHMEM_UINT] = {RUCX_UNSIGNED, sizeof(int)},
    [SHMEM_ULONG] = {RUCX_UNSIGNED, sizeof(long)},
    [SHMEM_ULLONG] = {RUCX_UNSIGNED, sizeof(long long)},
    [SHMEM_FINT] = {RUCX_SIGNED, sizeof(ompi_fortran_integer_t)},
    [SHMEM_FINT4] = {RUCX_SIGNED, 4},
    [SHMEM_FINT8] = {RUCX_SIGNED, 8},
};

void rucx_series_fill_spml(mca_spml_base_module_t *module) { (void)module; }
void rucx_series_fill_atomic(mca_atomic_base_module_t *module) { (void)module; }
int rucx_series_expect_heap(void) { return OSHMEM_SUCCESS; }

size_t rucx_series_begin_heap(size_t len)
{
#if !OPAL_ENABLE_DEBUG
    /* The host may go on to add as many static segments as its whole table holds. It stays within
     * the table only if it does not count the heap, which `connect_segments` puts back. */
    HOST(mca_memheap_base_map).n_segments--;
#endif
    return len;
}

int rucx_series_segment_room(const mca_memheap_map_t *map)
{
    return sizeof map->mem_segs / sizeof *map->mem_segs;
}
