/* Races in the host's allocation routines, which the wrapper that `rucx run` preloads cures. */
#include "common.h"

/* The host clears the block after its barrier. The put goes to the end, which is cleared last. */
static void calloc_keeps_an_early_put(void)
{
    enum { WORDS = 128 * KIB };
    for (int round = 1; round <= 200; round++) {
        STEP("round %d", round);
        long *block = shmem_calloc(WORDS, sizeof *block);
        shmem_long_p(&block[WORDS - 1], round, next);
        shmem_barrier_all();
        CHECK_EQ(block[WORDS - 1], round);
        CHECK_EQ(block[0], 0);
        shmem_free(block);
    }
}

/* The host moves the block before its barrier. */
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
        block = shmem_realloc(block, LONG);
        CHECK_EQ(*block, prev + 1);
        CHECK_EQ(shmem_long_g(block, next), rank + 1);
        shmem_free(block);
        shmem_free(obstacle);
    }
}

SHMEM_CASES(CASE(calloc_keeps_an_early_put), CASE(realloc_keeps_a_late_put))
