/* Times the cases that its arguments name, as KIND-NUMBER, between ranks 0 and 1:
 *
 *   posted-N      N posted receives, a quarter of them with a wildcard, matched last first
 *   unexpected-N  the same receives, of N messages that have arrived
 *   comms-N       a ping-pong that takes N communicators in turn
 *   idle-N        a ping-pong, in a job with N further ranks that have each traded a message with both
 *
 * Aborts where a payload arrives wrong. */
#define _GNU_SOURCE
#include "batches.h"

#include <sched.h>
#include <unistd.h>

enum { MOST = 100000, WILD_EVERY = 8, WILD_COMMS = 2 };

static MPI_Comm pair, wild[WILD_COMMS], comms[MOST];
static MPI_Request requests[MOST];
static long words[MOST], stamp;
static int number;

/* Receives with any tag have a communicator of their own, where they cannot take the others' messages. */
static void start(int k, int is_reversed)
{
    int index = is_reversed ? number - 1 - k : k, has_any_tag = index % WILD_EVERY == 1;
    int has_any_source = index % WILD_EVERY == 5;
    MPI_Comm comm = wild[has_any_tag];
    words[index] = rank == 0 ? stamp + (has_any_tag ? 0 : index) : 0;
    if (rank == 0)
        MPI_Isend(words + index, 1, MPI_LONG, 1, index, comm, requests + k);
    else
        MPI_Irecv(words + index, 1, MPI_LONG, has_any_source ? MPI_ANY_SOURCE : 0, has_any_tag ? MPI_ANY_TAG : index,
                  comm, requests + k);
}

static long queued(int first, long rounds)
{
    for (long i = 0; i < rounds; i++) {
        stamp++;
        if (rank != first)
            MPI_Recv(NULL, 0, MPI_BYTE, first, 0, pair, MPI_STATUS_IGNORE);
        for (int k = 0; k < number; k++)
            start(k, rank != first);
        if (rank == first)
            MPI_Send(NULL, 0, MPI_BYTE, 1 - rank, 0, pair);
        MPI_Waitall(number, requests, MPI_STATUSES_IGNORE);
        for (int index = 0; index < number; index++)
            expect(words[index] == stamp + (index % WILD_EVERY == 1 ? 0 : index), "a queued message");
        MPI_Barrier(pair);
    }
    return rounds * number;
}

static long posted(long rounds)
{
    return queued(1, rounds);
}

static long unexpected(long rounds)
{
    return queued(0, rounds);
}

static void bounce(MPI_Comm comm)
{
    long word = ++stamp;
    if (rank == 0)
        MPI_Send(&stamp, 1, MPI_LONG, 1, 0, comm);
    MPI_Recv(&word, 1, MPI_LONG, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&stamp, 1, MPI_LONG, 0, 0, comm);
    expect(word == stamp, "a ping-pong");
}

static long over_comms(long rounds)
{
    static int turn;
    for (long i = 0; i < rounds; i++)
        bounce(comms[turn = turn + 1 < number ? turn + 1 : 0]);
    return 2 * rounds;
}

static long pingpong(long rounds)
{
    for (long i = 0; i < rounds; i++)
        bounce(pair);
    return 2 * rounds;
}

static void run_case(const char *name)
{
    static int made;
    char kind[16];
    expect(sscanf(name, "%15[a-z]-%d", kind, &number) == 2 && number <= MOST, "a case's name");
    if (!strcmp(kind, "comms")) {
        while (made < number)
            MPI_Comm_dup(pair, &comms[made++]);
        for (int i = 0; i < number; i++)
            bounce(comms[i]);
    }
    time_batches(name, kind[0] == 'p' ? posted : kind[0] == 'u' ? unexpected : kind[0] == 'c' ? over_comms : pingpong, pair);
}

/* The launcher binds no rank of a job that has more of them than cores. */
static void bind_to_own_core(void)
{
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0, seen = 0, count = CPU_COUNT(&cores); core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && seen++ != rank % count)
            CPU_CLR(core, &cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

int main(int argc, char **argv)
{
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_split(WORLD, rank < 2, rank, &pair);
    for (int peer = rank < 2 ? 2 : 0; peer < (rank < 2 ? size : 2); peer++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 0, NULL, 0, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank < 2) {
        bind_to_own_core();
        for (int i = 0; i < WILD_COMMS; i++)
            MPI_Comm_dup(pair, &wild[i]);
        for (int i = 1; i < argc; i++)
            run_case(argv[i]);
    }
    /* The idle ranks sleep outside MPI, where a peer's would spin and take the two cores. */
    for (int is_over = rank < 2; !is_over; usleep(100000))
        MPI_Iprobe(0, 1, WORLD, &is_over, MPI_STATUS_IGNORE);
    for (int peer = 2; rank == 0 && peer < size; peer++)
        MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
    if (rank >= 2)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
