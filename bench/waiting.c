/* What waiting costs. Runs the case that its argument names, and prints one figure. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { RING_SECONDS = 2, BLOCKED_SECONDS = 5, STOP = -1 };

static int rank, size;

static void expect(int ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "expected %s\n", what);
        MPI_Abort(WORLD, 1);
    }
}

static double seconds(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static long receive(int in_wait)
{
    long token;
    int from = (rank + size - 1) % size;
    if (in_wait) {
        MPI_Request request;
        MPI_Irecv(&token, 1, MPI_LONG, from, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&token, 1, MPI_LONG, from, 0, WORLD, MPI_STATUS_IGNORE);
    }
    return token;
}

static void pass_on(long token)
{
    MPI_Send(&token, 1, MPI_LONG, (rank + 1) % size, 0, WORLD);
}

static void lap(long token, int in_wait)
{
    pass_on(token);
    expect(receive(in_wait) == token, "the token back");
}

/* Microseconds per hop. Bounded by time, since a library that only spins takes a time slice a hop. */
static void ring(int in_wait)
{
    if (rank != 0) {
        for (long token = 0; token != STOP; pass_on(token))
            token = receive(in_wait);
        return;
    }
    lap(0, in_wait); /* sets the connections up */
    long laps = 0;
    double start = seconds(CLOCK_MONOTONIC), elapsed;
    do
        lap(++laps, in_wait);
    while ((elapsed = seconds(CLOCK_MONOTONIC) - start) < RING_SECONDS);
    lap(STOP, in_wait);
    printf("figure %f\n", 1e6 * elapsed / (laps * size));
}

/* The percentage of a core that rank 1, with all its threads, uses inside one long MPI_Recv. */
static void blocked(void)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        sleep(BLOCKED_SECONDS);
        pass_on(STOP);
    } else if (rank == 1) {
        double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
        expect(receive(0) == STOP, "the late message");
        printf("figure %f\n", 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds(CLOCK_MONOTONIC) - wall));
    }
}

static atomic_bool is_polling;

static void *poll_in_vain(void *unused)
{
    for (int is_found = 0; is_polling; expect(!is_found, "no message"))
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &is_found, MPI_STATUS_IGNORE);
    return unused;
}

/* Rank 0 has a core for each of its threads only if it needs none for a peer. */
static double trip_to_itself(void)
{
    long trips = 0, token;
    double start = seconds(CLOCK_MONOTONIC);
    for (; trips % 64 != 63 || seconds(CLOCK_MONOTONIC) - start < 0.05; trips++) {
        MPI_Sendrecv(&trips, 1, MPI_LONG, rank, 0, &token, 1, MPI_LONG, rank, 0, WORLD, MPI_STATUS_IGNORE);
        expect(token == trips, "its own message");
    }
    return (seconds(CLOCK_MONOTONIC) - start) / trips;
}

/* The seconds of a round trip, on rank 0. */
static double round_trip(void)
{
    long laps = 0, token = 0;
    double start = seconds(CLOCK_MONOTONIC);
    for (; token != STOP; laps++) {
        if (rank == 0)
            lap(token = laps % 64 == 63 && seconds(CLOCK_MONOTONIC) - start > 0.05 ? STOP : laps, 0);
        else
            pass_on(token = receive(0));
    }
    return (seconds(CLOCK_MONOTONIC) - start) / laps;
}

/* How many times as long a trip takes while another thread of each rank polls. */
static void polled(double (*trip)(void))
{
    double times[2] = {0, 0};
    for (int turn = 0; turn < 20; turn++) {
        pthread_t thread;
        is_polling = true;
        expect(turn % 2 == 0 || pthread_create(&thread, NULL, poll_in_vain, NULL) == 0, "a thread");
        times[turn % 2] += trip();
        is_polling = false;
        if (turn % 2 == 1)
            pthread_join(thread, NULL);
    }
    if (rank == 0)
        printf("figure %f\n", times[1] / times[0]);
}

int main(int argc, char **argv)
{
    int level, has_threads = argc == 2 && !strncmp(argv[1], "polled", strlen("polled"));
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    expect(argc == 2, "a case");
    cpu_set_t cpus;
    expect(!sched_getaffinity(0, sizeof cpus, &cpus) && CPU_COUNT(&cpus) <= 2, "to be confined to two CPUs");

    if (!strcmp(argv[1], "ring-recv"))
        ring(0);
    else if (!strcmp(argv[1], "ring-wait"))
        ring(1);
    else if (has_threads)
        polled(size == 1 ? trip_to_itself : round_trip);
    else if (!strcmp(argv[1], "blocked"))
        blocked();
    else
        expect(0, "one of the cases");
    MPI_Finalize();
}
