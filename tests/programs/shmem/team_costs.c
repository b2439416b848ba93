/* What teams cost: short collectives, whose messages the test counts, and teams in great numbers. */
#include "v1_5/common.h"

#include <time.h>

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

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Each has a context that the program destroys, and one that goes with the team. */
static double seconds_for_teams(int count)
{
    shmem_team_t *teams = calloc(count, sizeof *teams);
    shmem_ctx_t *contexts = calloc(count, sizeof *contexts), left;
    double start = cpu_seconds();
    for (int i = 0; i < count; i++) {
        CHECK_EQ(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, size, NULL, 0, &teams[i]), 0);
        CHECK_EQ(shmem_team_create_ctx(teams[i], 0, &contexts[i]), 0);
        CHECK_EQ(shmem_team_create_ctx(teams[i], 0, &left), 0);
    }
    for (int i = 0; i < count; i++) {
        shmem_ctx_destroy(contexts[i]);
        shmem_team_destroy(teams[i]);
    }
    free(teams), free(contexts);
    return cpu_seconds() - start;
}

/* Both runs have as many teams. A scan of all for each would make one 200 times the other. */
static void time_grows_with_the_teams(void)
{
    enum { FEW = 100, BATCHES = 200 };
    double in_batches = 0;
    for (int batch = 0; batch < BATCHES; batch++)
        in_batches += seconds_for_teams(FEW);
    double at_once = seconds_for_teams(FEW * BATCHES);
    if (at_once > 15 * in_batches)
        FAIL("%g s at once, but %g s in batches", at_once, in_batches);
}

SHMEM_CASES(CASE(short_collectives), CASE(time_grows_with_the_teams))
