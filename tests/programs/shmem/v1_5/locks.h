/* Open MPI's own locks take a lock's address, modulo the number of PEs, for its home. A PIE has
 * other addresses on each PE, though in the same place of a page: so with 3 PEs they disagree. */
#include "common.h"

static void static_locks_exclude(void)
{
    enum { ROUNDS = 20 };
    static long locks[3], counter;
    for (int i = 0; i < COUNT_OF(locks); i++)
        for (int holder = 0; holder < size; holder++) {
            STEP("lock %d, held by PE %d", i, holder);
            if (rank == holder)
                shmem_set_lock(&locks[i]);
            shmem_barrier_all();
            CHECK(rank == holder || shmem_test_lock(&locks[i]) == 1);
            shmem_barrier_all();
            if (rank == holder)
                shmem_clear_lock(&locks[i]);
            shmem_barrier_all();
        }
    for (int round = 0; round < ROUNDS; round++) {
        shmem_set_lock(locks);
        long seen = shmem_long_g(&counter, 0);
        usleep(20);
        shmem_long_p(&counter, seen + 1, 0);
        shmem_clear_lock(locks);
    }
    shmem_barrier_all();
    CHECK_EQ(shmem_long_g(&counter, 0), ROUNDS * size);
}
