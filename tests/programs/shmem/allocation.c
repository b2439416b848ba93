/* The standard's rules for allocation, which Open MPI's own routines break. */
#include "common.h"

/* Taken before shmem_init, as a binding for another language may do. */
static void *(*volatile early_calloc)(size_t, size_t), *(*volatile early_realloc)(void *, size_t);

/* Open MPI clears the block after its barrier. The put goes to the end, which is cleared last. */
static void calloc_keeps_an_early_put(void)
{
    enum { WORDS = 128 * KIB };
    for (int round = 1; round <= 200; round++) {
        STEP("round %d", round);
        long *block = (round % 2 ? shmem_calloc : early_calloc)(WORDS, sizeof *block);
        shmem_long_p(&block[WORDS - 1], round, next);
        shmem_barrier_all();
        CHECK_EQ(block[WORDS - 1], round);
        CHECK_EQ(block[0], 0);
        shmem_free(block);
    }
}

/* Open MPI moves the block before its barrier. */
static void realloc_keeps_a_late_put(void)
{
    for (int late = 0; late < size; late++) {
        STEP("PE %d is late", late);
        long *block = shmem_malloc(sizeof *block);
        void *obstacle = shmem_malloc(SHORT);
        reset(block, 0, sizeof *block);
        if (rank == late)
            usleep(20 * 1000);
        shmem_long_p(block, rank + 1, next);
        block = (late % 2 ? shrealloc : early_realloc)(block, LONG);
        CHECK_EQ(*block, prev + 1);
        CHECK_EQ(shmem_long_g(block, next), rank + 1);
        shmem_free(block);
        shmem_free(obstacle);
    }
}

/* A barrier in any of these calls would leave the first PE one behind the others. */
static void nothing_is_null_and_waits_for_nobody(void)
{
    if (rank == 0) {
        CHECK(!shmem_malloc(0) && !shmalloc(0) && !shmem_align(64, 0) && !shmemalign(64, 0));
        CHECK(!shmem_calloc(0, 8) && !shmem_calloc(8, 0) && !shmem_realloc(NULL, 0) && !shrealloc(NULL, 0));
#ifdef SHMEM_TEAM_WORLD
        CHECK(!shmem_malloc_with_hints(0, SHMEM_MALLOC_ATOMICS_REMOTE));
#else
        CHECK(!shmemx_malloc_with_hint(0, SHMEM_HINT_LOW_LAT_MEM));
#endif
        shmem_free(NULL);
        shfree(NULL);
    }
    check_reachable(place_at(STATIC).base, SHORT);
}

static void realloc_to_nothing_frees(void)
{
    void *first = shmem_malloc(LONG);
    CHECK(shmem_realloc(first, 0) == NULL);
    void *second = shmem_realloc(NULL, LONG);
    CHECK(second == first);
    shmem_free(second);
}

SHMEM_CASES_AFTER((early_calloc = shmem_calloc, early_realloc = shmem_realloc, shmem_init()),
                  CASE(calloc_keeps_an_early_put), CASE(realloc_keeps_a_late_put),
                  CASE(nothing_is_null_and_waits_for_nobody), CASE(realloc_to_nothing_frees))
