/* The routines that Open MPI lacks, declared and linked by the flags of `rucx env --link`. */
#include "v1_5/common.h"

static void team_ptr_numbers_pes_as_the_team(void)
{
    Team team = contrary_team();
    FOR_EACH_PLACE(place) {
        for (int pe = 0; team.me >= 0 && pe < team.count; pe++)
            CHECK(shmem_team_ptr(team.handle, place.base, pe) == shmem_ptr(place.base, team.pes[pe]));
        CHECK(shmem_team_ptr(SHMEM_TEAM_WORLD, place.base, rank) == place.base);
        CHECK(shmem_team_ptr(SHMEM_TEAM_WORLD, place.base, size) == NULL);
        CHECK(shmem_team_ptr(SHMEM_TEAM_INVALID, place.base, 0) == NULL);
    }
}

static void signal_wait_until_returns_the_signal(void)
{
    static uint64_t signal;
    FOR_EACH_PLACE(place) {
        reset(&signal, 0, sizeof signal);
        shmem_int_put_signal(place.base, &rank, 1, &signal, 7, SHMEM_SIGNAL_SET, next);
        CHECK_EQ(shmem_signal_wait_until(&signal, SHMEM_CMP_GE, 5), 7);
        CHECK_EQ(*(int *)place.base, prev);
    }
}

SHMEM_CASES(CASE(team_ptr_numbers_pes_as_the_team), CASE(signal_wait_until_returns_the_signal))
