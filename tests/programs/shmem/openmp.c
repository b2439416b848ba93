/* A program whose threads never rest gets no later chance to share its static data. */
#include "common.h"

static long word;

static void puts_inside_a_parallel_region(void)
{
    bool is_done = false;
#pragma omp parallel num_threads(2)
    {
#pragma omp master
        {
            for (long value = 1; value <= 1000; value++)
                shmem_long_p(&word, value, next);
            shmem_barrier_all();
            __atomic_store_n(&is_done, true, __ATOMIC_RELEASE);
        }
        while (!__atomic_load_n(&is_done, __ATOMIC_ACQUIRE))
            continue;
    }
    CHECK_EQ(word, 1000);
}

SHMEM_CASES(CASE(puts_inside_a_parallel_region))
