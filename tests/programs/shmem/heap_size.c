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

/* The argument is in bytes. */
static void allocate(void)
{
    shmem_malloc(strtoull(case_args[0], NULL, 10));
    puts("the job went on");
}

SHMEM_CASES(CASE(heap_holds), CASE(only_touched_pages_are_committed), CASE(allocate))
