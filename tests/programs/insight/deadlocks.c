/* Jobs that never end: deadlocks of each kind, and jobs that only look like one. */
#include "../common.h"

#include <signal.h>

enum { TAG = 7 };

static int word;

static void stay_outside(void)
{
    await("never", 0);
}

__attribute__((noinline)) static void receive_from(int source)
{
    CHECK_EQ(MPI_Recv(&word, 1, MPI_INT, source, TAG, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static MPI_Request post_for(int source)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, source, TAG, WORLD, &request);
    return request;
}

static void all_receive(void)
{
    receive_from(prev);
}

static void all_send(void)
{
    send_payload(LONG, 0, next, TAG, WORLD);
}

static void all_receive_from_any(void)
{
    receive_from(MPI_ANY_SOURCE);
}

static void collectives_cross(void)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    rank == 2 ? MPI_Bcast(&word, 1, MPI_INT, 0, other) : MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    FAIL("a collective has ended");
}

static void one_finalizes(void)
{
    if (rank == 1)
        receive_from(0);
}

static void all_test(void)
{
    MPI_Request request = post_for(prev);
    while (!word)
        MPI_Test(&request, &word, MPI_STATUS_IGNORE);
}

static void one_computes_and_one_tests(void)
{
    while (rank == 0)
        MPI_Wtime();
    all_test();
}

static void all_probe_and_nap(void)
{
    while (!is_waiting(prev, TAG, WORLD))
        usleep(1000);
}

static MPI_Win window(void)
{
    MPI_Win win;
    int *base;
    MPI_Win_allocate(sizeof word, 1, MPI_INFO_NULL, WORLD, &base, &win);
    return win;
}

static void lock_and_use(int target, MPI_Win win)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Get(&word, 1, MPI_INT, target, 0, 1, MPI_INT, win);
    MPI_Win_flush(target, win);
}

/* Ranks 0 and 1 lock two windows on rank 2, in opposite orders. */
static void locks_cross(void)
{
    MPI_Win windows[] = {window(), window()};
    if (rank == 2)
        stay_outside();
    lock_and_use(2, windows[rank]);
    announce("locked", rank);
    await("locked", 1 - rank);
    lock_and_use(2, windows[1 - rank]);
}

static void fences_cross(void)
{
    MPI_Win windows[] = {window(), window()};
    MPI_Win_fence(0, windows[rank]);
}

/* Rank 1 waits for rank 0, which waits for rank 1 and, as the argument says, also or instead for rank 2. */
static void waits_for_two(void)
{
    if (rank == 2)
        stay_outside();
    if (rank == 1)
        receive_from(0);
    MPI_Request requests[] = {post_for(1), post_for(2)};
    if (strcmp(case_args[0], "all") == 0)
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Waitany(2, requests, &word, MPI_STATUS_IGNORE);
}

static void one_stays_outside(void)
{
    if (rank == 2)
        stay_outside();
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
}

static void one_is_stopped(void)
{
    if (rank == 0)
        raise(SIGSTOP);
    receive_from(0);
}

/* Rank 0 computes, and now and then looks for a message. */
static void one_works_and_probes(void)
{
    if (rank == 1)
        receive_from(0);
    while (!is_waiting(1, TAG, WORLD))
        for (double end = MPI_Wtime() + 0.001; MPI_Wtime() < end;) {}
}

/* Rank 0 waits long for something else, as for a file, and then looks for a message. */
static void one_sleeps_and_probes(void)
{
    if (rank == 1)
        receive_from(0);
    while (!is_waiting(1, TAG, WORLD))
        usleep(100 * 1000);
}

/* Every call waits, but none for long. */
static void all_move(void)
{
    for (;; usleep(rank * 20 * 1000))
        MPI_Barrier(WORLD);
}

CASES(CASE(all_receive), CASE(all_send), CASE(all_receive_from_any), CASE(collectives_cross), CASE(one_finalizes),
      CASE(all_test), CASE(all_probe_and_nap), CASE(locks_cross), CASE(fences_cross), CASE(waits_for_two),
      CASE(one_stays_outside), CASE(one_is_stopped), CASE(one_works_and_probes), CASE(one_sleeps_and_probes),
      CASE(one_computes_and_one_tests), CASE(all_move))
