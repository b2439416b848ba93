/* How much the heap holds, and what it costs. */
#include "common.h"

/* The argument is the size in MiB. The allocator keeps a little of it. */
static void heap_holds(void)
{
    enum { BLOCK = 4 * MIB };
    long long wanted = atoll(case_args[0]) * MIB, held = 0;
    uint8_t *last = NULL;
    for (uint8_t *block; held <= wanted && (block = shmem_malloc(BLOCK)); held += BLOCK)
        last = block;
    if (held > wanted || held < wanted - 2 * BLOCK)
        FAIL("the heap holds %lld bytes, expected about %lld", held, wanted);
    check_reachable(last + BLOCK - SHORT, SHORT);
}

static void only_touched_pages_are_committed(void)
{
    const size_t len = 1024ul * MIB;
    uint8_t *block = shmem_malloc(len);
    CHECK(block != NULL);
    for (size_t at = 0; at < len; at += len / 4)
        check_reachable(block + at, SHORT);
    long long before = committed_bytes();
    CHECK(before < 128 * MIB);
    /* Shows that the measure sees the heap. */
    memset(block, 1, 64 * MIB);
    CHECK(committed_bytes() > before + 48 * MIB);
}

/* Under a limit of 2.5 GiB. The far ends of all heaps cannot be mapped, so some go by frames. */
static void peers_leave_address_space(void)
{
    const size_t count = 200 * MIB / sizeof(long);
    long *first = shmem_malloc(SHORT), *grown = shmem_realloc(shmem_malloc(SHORT), 3 * MIB);
    for (int pe = 0; pe < size; pe++) {
        shmem_long_p(&first[rank], rank + 1, pe);
        long *pointer = shmem_ptr(grown, pe);
        CHECK(pointer != NULL);
        pointer[3 * MIB / sizeof(long) - 1 - rank] = rank + 1;
    }
    long *large = shmem_malloc(count * sizeof(long));
    for (int pe = 0; pe < size; pe++)
        for (size_t at = count / 16; at <= count; at *= 2)
            shmem_long_p(&large[at - 1 - rank], rank + 1, pe);
    shmem_barrier_all();
    for (int pe = 0; pe < size; pe++) {
        CHECK_EQ(first[pe], pe + 1);
        CHECK_EQ(grown[3 * MIB / sizeof(long) - 1 - pe], pe + 1);
        for (size_t at = count / 16; at <= count; at *= 2)
            CHECK_EQ(large[at - 1 - pe], pe + 1);
    }
    void *volatile own = malloc(1200 * MIB);
    CHECK(own != NULL);
    free(own);
}

/* The argument is in bytes. */
static void allocate(void)
{
    shmem_malloc(strtoull(case_args[0], NULL, 10));
    puts("the job went on");
}

SHMEM_CASES(CASE(heap_holds), CASE(only_touched_pages_are_committed),
            CASE(peers_leave_address_space), CASE(allocate))
