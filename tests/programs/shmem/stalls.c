/* PEs that wait long. PE 0 stays outside the library until the test has read the others' reports,
 * and then gives each what it waits for. */
#include "common.h"

#include <signal.h>

enum { LATE, IN_SET, ON_WORD, ON_LOCK, IN_BARRIER, ON_COUNTER, COUNTER, ROLES };
enum { STEPS = 26 };

static long pair_sync[SHMEM_BARRIER_SYNC_SIZE];

/* Takes longer than the timeout. A busy machine may hold it up. */
static void count_slowly(int *counter)
{
    double last = MPI_Wtime(), longest = 0;
    await("watching", 0);
    for (int step = 0; step < STEPS; step++) {
        usleep(50 * 1000);
        shmem_int_atomic_inc(counter, ON_COUNTER);
        shmem_quiet();
        double now = MPI_Wtime();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    if (longest < 0.5)
        puts("the count was steady");
}

static void every_call_waits(void)
{
    CHECK_EQ(size, ROLES);
    long *lock = shmem_calloc(1, sizeof *lock);
    int *word = shmem_calloc(1, sizeof *word);
    for (int i = 0; i < COUNT_OF(pair_sync); i++)
        pair_sync[i] = SHMEM_SYNC_VALUE;
    if (rank == LATE)
        shmem_set_lock(lock);
    if (rank == ON_WORD)
        *word = -3;
    shmem_barrier_all();
    /* The first use of a set makes an MPI communicator. */
    if (rank <= IN_SET)
        shmem_barrier(LATE, 0, 2, pair_sync);
    shmem_barrier_all();
    switch (rank) {
    case LATE:
        await("reported", 0);
        shmem_int_p(word, 5, ON_WORD);
        shmem_clear_lock(lock);
        /* fall through */
    case IN_SET:
        shmem_barrier(LATE, 0, 2, pair_sync);
        break;
    case ON_WORD:
        shmem_int_wait_until(word, SHMEM_CMP_GE, 5);
        break;
    case ON_LOCK:
        shmem_set_lock(lock);
        shmem_clear_lock(lock);
        break;
    case ON_COUNTER:
        announce("watching", 0);
        shmem_int_wait_until(word, SHMEM_CMP_EQ, STEPS);
        break;
    case COUNTER:
        count_slowly(word);
    }
    /* A PE that enters the barrier is news to those that are in it. */
    if (rank != IN_BARRIER)
        await("reported", 0);
    shmem_barrier_all();
}

/* Without direct access, a stopped PE serves nothing. */
static void target_is_stopped(void)
{
    static int word;
    word = getpid();
    shmem_barrier_all();
    int pid = shmem_int_g(&word, 1);
    shmem_barrier_all();
    if (rank == 1) {
        raise(SIGSTOP);
        return;
    }
    char path[40], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (FILE *stat; state != 'T'; fclose(stat), usleep(1000))
        CHECK((stat = fopen(path, "r")) && fscanf(stat, "%*d (%*[^)]) %c", &state) == 1);
    shmem_int_atomic_inc(&word, 1);
    shmem_quiet();
    FAIL("a stopped PE has served an atomic");
}

SHMEM_CASES(CASE(every_call_waits), CASE(target_is_stopped))
