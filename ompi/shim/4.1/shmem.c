/* Where the OpenSHMEM of Open MPI 4.1 differs from the other series'. */
#include "shmem_parts.h"

#include <link.h>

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

enum { MOST_ROUTINES = 4 };

/* The host gives unsigned variables the codes of their signed types, so only the routine that calls
 * tells them apart. This is where the code of those routines lies, by datatype. */
static struct rucx_segment unsigned_routines[sizeof rucx_elements / sizeof *rucx_elements][MOST_ROUTINES];

static void note_unsigned_routine(int datatype, const char *name)
{
    Dl_info found;
    const Elf64_Sym *symbol;
    struct rucx_segment *code = unsigned_routines[datatype];
    while (code->start)
        code++;
    if (dladdr1(dlsym(RTLD_DEFAULT, name), &found, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        *code = (struct rucx_segment){found.dli_saddr, symbol->st_size};
}

struct rucx_element rucx_series_compared(int datatype, int comparison, const void *caller)
{
    struct rucx_element element = rucx_elements[datatype];
    const struct rucx_segment *code = unsigned_routines[datatype];
    for (int at = 0; comparison > SHMEM_CMP_NE && at < MOST_ROUTINES && code[at].start; at++)
        if ((uintptr_t)caller - (uintptr_t)code[at].start < code[at].len)
            element.kind = RUCX_UNSIGNED;
    return element;
}

void rucx_series_fill_spml(mca_spml_base_module_t *module)
{
#define NOTE(type, datatype)                                                                      \
    note_unsigned_routine(datatype, "pshmem_" #type "_wait_until"),                               \
    note_unsigned_routine(datatype, "pshmem_" #type "_test")
    (void)module;
    NOTE(ushort, SHMEM_SHORT);
    NOTE(uint, SHMEM_INT);
    NOTE(ulong, SHMEM_LONG);
    NOTE(ulonglong, SHMEM_LLONG);
    NOTE(size, SHMEM_LLONG);
    NOTE(uint32, SHMEM_INT32_T);
    NOTE(uint64, SHMEM_INT64_T);
}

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
