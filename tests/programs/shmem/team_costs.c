/* Short collectives, whose messages the test counts. */
#include "v1_5/common.h"

/* The argument is how many of each. */
static void short_collectives(void)
{
    static long source[MAX_PES], dest[MAX_PES];
    Team team = split(world_team(), 0, 1, size);
    for (int left = atoi(case_args[0]); left > 0; left--) {
        shmem_team_sync(team.handle);
        shmem_long_broadcast(team.handle, dest, source, 1, 0);
        shmem_long_sum_reduce(team.handle, dest, source, 1);
        shmem_long_fcollect(team.handle, dest, source, 1);
        shmem_long_alltoall(team.handle, dest, source, 1);
    }
}

SHMEM_CASES(CASE(short_collectives))
