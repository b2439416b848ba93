/* Threads that use teams with the same members at the same time. */
#include "v1_5/common.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 30, COUNT = 5000 };

typedef struct {
    long source[COUNT], dest[COUNT], greeting;
    uint64_t signal;
} Lane;

static Lane *lanes;
static Team teams[THREADS];

static void start(void)
{
    int provided;
    CHECK_EQ(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    CHECK_EQ(provided, SHMEM_THREAD_MULTIPLE);
}

/* All threads' messages have the same lengths, so one that strays gives a wrong value. */
static void run_collectives(Lane *lane, Team team, long stamp, int count)
{
    int each = count / size, root = stamp % size;
    for (int i = 0; i < count; i++)
        lane->source[i] = stamp + 1000 * team.me;
    shmem_team_sync(team.handle);
    shmem_long_sum_reduce(team.handle, lane->dest, lane->source, count);
    CHECK_EQ(lane->dest[count - 1], size * stamp + 500 * size * (size - 1));
    shmem_team_sync(team.handle);
    shmem_long_broadcast(team.handle, lane->dest, lane->source, count, root);
    CHECK_EQ(lane->dest[count - 1], stamp + 1000 * root);
    __typeof__(shmem_long_collect) *gathers[] = {shmem_long_collect, shmem_long_fcollect, shmem_long_alltoall};
    for (int i = 0; i < COUNT_OF(gathers); i++) {
        memset(lane->dest, 0, count * sizeof(long));
        shmem_team_sync(team.handle);
        gathers[i](team.handle, lane->dest, lane->source, each);
        for (int at = 0; at < each * size; at++)
            CHECK_EQ(lane->dest[at], stamp + 1000 * (at / each));
    }
}

static void greet_next_member(Lane *lane, Team team, long stamp, int round)
{
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_team_create_ctx(team.handle, 0, &ctx), 0);
    shmem_ctx_long_put_signal(ctx, &lane->greeting, &(long){stamp + 1000 * team.me}, 1, &lane->signal, 1,
                              SHMEM_SIGNAL_ADD, (team.me + 1) % size);
    shmem_uint64_wait_until_all(&lane->signal, 1, NULL, SHMEM_CMP_EQ, round + 1);
    CHECK_EQ(lane->greeting, stamp + 1000 * ((team.me + size - 1) % size));
}

/* In each round every PE holds back another thread, so the PEs reach the teams in different orders. */
static void *run_thread(void *argument)
{
    int thread = (intptr_t)argument;
    for (int round = 0; round < ROUNDS; round++) {
        long stamp = round * THREADS + thread;
        STEP("thread %d, round %d", thread, round);
        if ((round + rank) % THREADS == thread)
            usleep(1000);
        run_collectives(&lanes[thread], teams[thread], stamp, round % 5 ? size : COUNT);
        Team child = round % 2 ? split(teams[thread], size - 1, -1, size) : split(teams[thread], 0, 1, size);
        run_collectives(&lanes[thread], child, stamp, size);
        greet_next_member(&lanes[thread], child, stamp, round);
        shmem_team_destroy(child.handle);
    }
    return NULL;
}

static void twin_teams_run_collectives_at_once(void)
{
    teams[0] = world_team();
    for (int i = 1; i < THREADS; i++)
        teams[i] = split(teams[i / 2], 0, 1, size);
    FOR_EACH_PLACE(place) {
        pthread_t threads[THREADS];
        lanes = place.base;
        reset(lanes, 0, THREADS * sizeof *lanes);
        for (intptr_t i = 0; i < THREADS; i++)
            CHECK_EQ(pthread_create(&threads[i], NULL, run_thread, (void *)i), 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
}

SHMEM_CASES_AFTER(start(), CASE(twin_teams_run_collectives_at_once))
