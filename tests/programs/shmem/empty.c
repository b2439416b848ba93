/* Transfers of nothing, which may name NULL. */
#include "common.h"

static void accesses(Place place, shmem_ctx_t ctx)
{
    void *const addresses[] = {NULL, place.base};
    reset(place.base, 7, 1);
    for (int pe = 0; pe < size; pe++)
        for (int pair = 0; pair < 4; pair++) {
            STEP("%s, %s, PE %d, pair %d", place.name, context_name(ctx), pe, pair);
            void *dest = addresses[pair / 2], *source = addresses[pair % 2];
#define BOTH_WAYS(prefix, suffix, ...) \
    ON(ctx, prefix##put##suffix, dest, source, __VA_ARGS__), ON(ctx, prefix##get##suffix, dest, source, __VA_ARGS__)
            BOTH_WAYS(, mem, 0, pe), BOTH_WAYS(, mem_nbi, 0, pe);
            BOTH_WAYS(, 128, 0, pe), BOTH_WAYS(, 32_nbi, 0, pe);
            BOTH_WAYS(long_, , 0, pe), BOTH_WAYS(double_, _nbi, 0, pe);
            BOTH_WAYS(int_i, , 2, 3, 0, pe), BOTH_WAYS(i, 64, 1, 1, 0, pe);
        }
    CHECK_EQ(*(char *)place.base, 7);
    check_reachable(place.base, SHORT);
}

static void puts_and_gets(void) { on_each_place_and_context(accesses); }

static void collectives_of_active_sets(void)
{
    static long sync[SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], own, all;
    for (int i = 0; i < COUNT_OF(sync); i++)
        sync[i] = SHMEM_SYNC_VALUE;
    own = 5;
#define SYNCED(call) (shmem_barrier_all(), call)
    SYNCED(shmem_broadcast64(NULL, NULL, 0, 0, 0, 0, size, sync));
    SYNCED(shmem_fcollect32(NULL, NULL, 0, 0, 0, size, sync));
    SYNCED(shmem_collect64(NULL, NULL, 0, 0, 0, size, sync));
    SYNCED(shmem_alltoall64(NULL, NULL, 0, 0, 0, size, sync));
    SYNCED(shmem_alltoalls32(NULL, NULL, 2, 3, 0, 0, 0, size, sync));
    SYNCED(shmem_long_sum_to_all(NULL, NULL, 0, 0, 0, size, work, sync));
    SYNCED(shmem_collect64(&all, rank == 0 ? &own : NULL, rank == 0, 0, 0, size, sync));
    CHECK_EQ(all, 5);
}

static void routines_of_version_1_5(void)
{
#ifdef SHMEM_TEAM_WORLD
    static uint64_t signal;
    shmem_putmem_signal(NULL, NULL, 0, &signal, 1, SHMEM_SIGNAL_ADD, next);
    shmem_long_put_signal_nbi(NULL, NULL, 0, &signal, 2, SHMEM_SIGNAL_ADD, next);
    shmem_ctx_put64_signal(SHMEM_CTX_DEFAULT, NULL, NULL, 0, &signal, 4, SHMEM_SIGNAL_ADD, next);
    shmem_uint64_wait_until(&signal, SHMEM_CMP_EQ, 7);

    CHECK_EQ(shmem_broadcastmem(SHMEM_TEAM_WORLD, NULL, NULL, 0, 0), 0);
    CHECK_EQ(shmem_long_collect(SHMEM_TEAM_WORLD, NULL, NULL, 0), 0);
    CHECK_EQ(shmem_int_fcollect(SHMEM_TEAM_WORLD, NULL, NULL, 0), 0);
    CHECK_EQ(shmem_alltoallmem(SHMEM_TEAM_WORLD, NULL, NULL, 0), 0);
    CHECK_EQ(shmem_long_alltoalls(SHMEM_TEAM_WORLD, NULL, NULL, 2, 3, 0), 0);
    CHECK_EQ(shmem_double_sum_reduce(SHMEM_TEAM_WORLD, NULL, NULL, 0), 0);

    shmem_int_wait_until_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1);
    shmem_int_wait_until_all_vector(NULL, 0, NULL, SHMEM_CMP_EQ, NULL);
    CHECK(shmem_int_wait_until_any(NULL, 0, NULL, SHMEM_CMP_EQ, 1) == SIZE_MAX);
    CHECK_EQ(shmem_long_wait_until_some_vector(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, NULL), 0);
    CHECK_EQ(shmem_int_test_all(NULL, 0, NULL, SHMEM_CMP_EQ, 1), 1);
    CHECK(shmem_int_test_any_vector(NULL, 0, NULL, SHMEM_CMP_EQ, NULL) == SIZE_MAX);
    CHECK_EQ(shmem_long_test_some(NULL, 0, NULL, NULL, SHMEM_CMP_EQ, 1), 0);
#endif
}

SHMEM_CASES(CASE(puts_and_gets), CASE(collectives_of_active_sets), CASE(routines_of_version_1_5))
