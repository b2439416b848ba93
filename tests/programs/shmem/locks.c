/* Locks among threads, in great numbers, and in order. `ordering` has their use by one thread a PE. */
#include "common.h"

#include <pthread.h>

/* What Open MPI's Fortran routines call, with the size of an INTEGER. */
void _shmem_set_lock(void *lock, int width), _shmem_clear_lock(void *lock, int width);

enum { THREADS = 4, ROUNDS = 150 };

typedef struct {
    long locks[THREADS], counts[THREADS];
} Shared;

static Shared *shared;
static int lock_count;
/* Taken before shmem_init, as a binding for another language may do. */
static void (*volatile early_set_lock)(volatile long *);

static void start(void)
{
    int provided;
    early_set_lock = shmem_set_lock;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, SHMEM_THREAD_MULTIPLE);
}

static void count(long *counter)
{
    shmem_long_p(counter, shmem_long_g(counter, size - 1) + 1, size - 1);
}

static void *count_under_a_lock(void *thread)
{
    int which = (intptr_t)thread % lock_count;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % 3 == 0)
            early_set_lock(&shared->locks[which]);
        else if (round % 3 == 1 || shmem_test_lock(&shared->locks[which]))
            shmem_set_lock(&shared->locks[which]);
        count(&shared->counts[which]);
        shmem_clear_lock(&shared->locks[which]);
    }
    return NULL;
}

static void threads_count(int locks)
{
    lock_count = locks;
    FOR_EACH_PLACE(place) {
        pthread_t threads[THREADS];
        reset(shared = place.base, 0, sizeof *shared);
        for (intptr_t i = 0; i < THREADS; i++)
            CHECK_EQ(pthread_create(&threads[i], NULL, count_under_a_lock, (void *)i), 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        shmem_barrier_all();
        for (int i = 0; i < locks; i++) {
            CHECK_EQ(shmem_long_g(&shared->counts[i], size - 1), ROUNDS * size * THREADS / locks);
            CHECK_EQ(shared->locks[i], 0);
        }
    }
}

static void threads_take_separate_locks(void) { threads_count(THREADS); }
static void threads_share_one_lock(void) { threads_count(1); }

/* A lock's bytes on its home change with each arrival. */
static long state_of(long *lock)
{
    long sum = 0;
    for (int pe = 0; pe < size; pe++)
        sum += shmem_int_atomic_fetch((int *)lock, pe);
    return sum;
}

static void *take_a_turn(void *turn)
{
    shmem_set_lock(shared->locks);
    CHECK_EQ(shmem_long_atomic_fetch_inc(shared->counts, 0), (intptr_t)turn);
    shmem_clear_lock(shared->locks);
    return NULL;
}

static void threads_and_pes_are_served_as_they_came(void)
{
    pthread_t threads[THREADS];
    reset(shared = place_at(STATIC).base, 0, sizeof *shared);
    if (rank == 0) {
        shmem_set_lock(shared->locks);
        CHECK_EQ(shmem_test_lock(shared->locks), 1);
    }
    for (intptr_t turn = 0; turn < THREADS * size; turn++) {
        shmem_barrier_all();
        if (turn % size != rank)
            continue;
        long before = state_of(shared->locks);
        CHECK_EQ(pthread_create(&threads[turn / size], NULL, take_a_turn, (void *)turn), 0);
        while (state_of(shared->locks) == before)
            usleep(100);
    }
    shmem_barrier_all();
    if (rank == 0)
        shmem_clear_lock(shared->locks);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void fortrans_locks_take_four_bytes(void)
{
    static struct {
        int lock, neighbour;
        long counter;
    } fortran = {.neighbour = -1};
    for (int round = 0; round < ROUNDS; round++) {
        _shmem_set_lock(&fortran.lock, sizeof fortran.lock);
        count(&fortran.counter);
        _shmem_clear_lock(&fortran.lock, sizeof fortran.lock);
    }
    shmem_barrier_all();
    CHECK_EQ(shmem_long_g(&fortran.counter, size - 1), ROUNDS * size);
    CHECK_EQ(fortran.neighbour, -1);
}

/* The argument is how many. A lock that was freed while held leaves no trace on its successor. */
static void many_locks_are_held_at_once(void)
{
    int many = atoi(case_args[0]);
    for (int life = 0; life < 2; life++) {
        long *locks = shmem_calloc(many, sizeof *locks);
        for (int i = 0; rank == 0 && i < many; i++)
            shmem_set_lock(&locks[i]);
        for (int i = 1; rank == 0 && i < many; i++)
            shmem_clear_lock(&locks[i]);
        shmem_barrier_all();
        CHECK_EQ(shmem_test_lock(locks), 1);
        shmem_free(locks);
    }
}

/* Only with Open MPI's parameter for that. */
static void recursive_locks_count(void)
{
    static long lock;
    if (!getenv("OMPI_MCA_oshmem_lock_recursive"))
        return;
    for (int depth = 0; rank == 0 && depth < 3; depth++)
        shmem_set_lock(&lock);
    for (int depth = 3; depth >= 0; depth--) {
        shmem_barrier_all();
        if (rank == 1)
            CHECK_EQ(shmem_test_lock(&lock), depth > 0);
        shmem_barrier_all();
        if (rank == (depth == 0))
            shmem_clear_lock(&lock);
    }
}

SHMEM_CASES_AFTER(start(), CASE(threads_take_separate_locks), CASE(threads_share_one_lock),
                  CASE(threads_and_pes_are_served_as_they_came), CASE(fortrans_locks_take_four_bytes),
                  CASE(many_locks_are_held_at_once), CASE(recursive_locks_count))
