/* Mistakes with the routines of OpenSHMEM 1.5, which must end the job. */
#include "mistake.h"

static uint64_t flags[2];

/* The team of PE 0 alone. */
static shmem_team_t solo(void)
{
    static shmem_team_t team;
    if (!team)
        shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1, NULL, 0, &team);
    return team;
}

static shmem_ctx_t solo_context(void)
{
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_team_create_ctx(solo(), 0, &ctx), 0);
    return ctx;
}

MISTAKE(pe_outside_the_team, shmem_ctx_long_p(solo_context(), heap, 1, named_number(1)))
MISTAKE(root_outside_the_team, shmem_long_broadcast(solo(), heap, heap, 1, named_number(4711)))
MISTAKE(destroyed_team, shmem_team_destroy(solo()); shmem_team_sync(named(solo())))
MISTAKE(context_of_a_destroyed_team,
        shmem_ctx_t ctx = solo_context(); shmem_team_destroy(solo());
        shmem_ctx_long_atomic_inc(named(ctx), heap, 0))
MISTAKE(count_that_wraps_around, shmem_long_sum_reduce(solo(), named(heap), heap, (1ul << 61) + 1))
MISTAKE(signal_on_the_stack,
        uint64_t word; shmem_long_put_signal(heap, heap, 1, named(&word), 1, SHMEM_SIGNAL_SET, next))
MISTAKE(unknown_signal_operation,
        shmem_long_put_signal_nbi(heap, heap, 1, flags, 1, named_number(4711), next))

static void splits_that_disagree(void)
{
    shmem_team_t team;
    int start = rank == 0 ? named_number(4711) : 0;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, start, 1, 1, NULL, 0, &team);
    puts("the job went on");
}

static void lengths_that_disagree(void)
{
    uint8_t *bytes = place_at(HEAP).base;
    shmem_broadcastmem(SHMEM_TEAM_WORLD, bytes, bytes, rank == 0 ? named_number(4711) : 5000, 0);
    shmem_barrier_all();
    puts("the job went on");
}

SHMEM_CASES_AFTER((shmem_init(), solo()), CASE(pe_outside_the_team), CASE(root_outside_the_team),
                  CASE(destroyed_team), CASE(context_of_a_destroyed_team),
                  CASE(count_that_wraps_around), CASE(signal_on_the_stack),
                  CASE(unknown_signal_operation), CASE(splits_that_disagree),
                  CASE(lengths_that_disagree))
