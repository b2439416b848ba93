/* Waits and tests on unsigned variables get the codes of their signed types, so only the routine that calls
 * tells them apart.
 *
 * Releases: 4.1.
 * Test: tests/programs/shmem/waits.c, `unsigned_values_with_the_top_bit`. */
#include "shmem/parts.h"

#include <link.h>

enum { MOST_ROUTINES = 4 };

/* Where the code of those routines lies, by datatype. */
static struct rucx_segment unsigned_routines[SHMEM_FINT8 + 1][MOST_ROUTINES];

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

bool rucx_compares_unsigned(int datatype, const void *caller)
{
    const struct rucx_segment *code = unsigned_routines[datatype];
    for (int at = 0; at < MOST_ROUTINES && code[at].start; at++)
        if ((uintptr_t)caller - (uintptr_t)code[at].start < code[at].len)
            return true;
    return false;
}

void rucx_note_unsigned_routines(void)
{
#define NOTE(type, datatype)                                                                      \
    note_unsigned_routine(datatype, "pshmem_" #type "_wait_until"),                               \
    note_unsigned_routine(datatype, "pshmem_" #type "_test")
    NOTE(ushort, SHMEM_SHORT);
    NOTE(uint, SHMEM_INT);
    NOTE(ulong, SHMEM_LONG);
    NOTE(ulonglong, SHMEM_LLONG);
    NOTE(size, SHMEM_LLONG);
    NOTE(uint32, SHMEM_INT32_T);
    NOTE(uint64, SHMEM_INT64_T);
}
