/* Jobs with one planted cause of slowness each, or with none. Each runs for a second or two. */
#include "../common.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

enum { TAG = 7, STEPS = 100 };

static double processor_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void compute(double seconds)
{
    for (double end = processor_time() + seconds; processor_time() < end;) {}
}

static void trade(Buffer out, Buffer in)
{
    MPI_Sendrecv(BYTES(out), next, TAG, BYTES(in), prev, TAG, WORLD, MPI_STATUS_IGNORE);
}

static void steps_alike(void)
{
    Buffer out = filled(MEDIUM, 0), in = blank(MEDIUM);
    for (int step = 0; step < STEPS; step++) {
        double sum = rank;
        compute(0.01);
        trade(out, in);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
    CHECK_AND_RELEASE(in, 0);
}

__attribute__((noinline)) static void meet_the_others(const char *how, MPI_Comm comm, int late)
{
    int word = 0, is_done = 0;
    MPI_Request request;
    if (strcmp(how, "collective") == 0) {
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, comm);
    } else if (rank == late) {
        for (int other = 0; other < size; other++)
            if (other != late)
                MPI_Send(&word, 1, MPI_INT, other, TAG, comm);
    } else if (strcmp(how, "receive") == 0) {
        MPI_Recv(&word, 1, MPI_INT, late, TAG, comm, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(&word, 1, MPI_INT, late, TAG, comm, &request);
        while (!is_done)
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    }
    CHECK_EQ(word, 0);
}

/* The arguments are the rank, and how the others wait for it. */
static void one_is_late(void)
{
    int late = atoi(case_args[0]);
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "<b>halo</b>");
    for (int step = 0; step < STEPS / 2; step++) {
        compute(rank == late ? 0.04 : 0.001);
        meet_the_others(case_args[1], comm, late);
    }
}

static void *listen_for_the_end(void *unused)
{
    char end[TINY];
    MPI_Recv(end, TINY, MPI_BYTE, MPI_ANY_SOURCE, TAG + 1, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

/* While the late rank is awaited, each has a thread that is inside MPI all the time. */
static void one_is_late_beside_listeners(void)
{
    pthread_t listener;
    pthread_create(&listener, NULL, listen_for_the_end, NULL);
    one_is_late();
    send_payload(TINY, 0, rank, TAG + 1, WORLD);
    pthread_join(listener, NULL);
}

static void each_awaits_the_other(void)
{
    recv_payload(TINY, 0, prev, TAG, WORLD);
}

/* For a second rank 0 sends as fast as it can, and rank 1 receives a little slower. */
static void the_sender_outruns(void)
{
    enum { MESSAGES = 100 * 1000 };
    Buffer buffer = filled(SHORT, 0);
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 0) {
            MPI_Send(BYTES(buffer), 1, TAG, WORLD);
        } else {
            compute(10e-6);
            /* It takes in all that has come. */
            CHECK(!is_waiting(0, TAG + 1, WORLD));
            MPI_Recv(BYTES(buffer), 0, TAG, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

/* Long messages pass round the ring for a second and a half. */
static void streams(void)
{
    Buffer out = filled(LONG, 0), in = blank(LONG);
    double start = MPI_Wtime();
    for (int goes_on = 1; goes_on; MPI_Bcast(&goes_on, 1, MPI_INT, 0, WORLD)) {
        trade(out, in);
        goes_on = MPI_Wtime() < start + 1.5;
    }
    CHECK_AND_RELEASE(in, 0);
}

/* Rank 0 sends ten messages of each size. Then the argument says how the job ends. */
static void sends_and_ends(void)
{
    FOR_EACH_SIZE(len)
        for (int i = 0; i < 10; i++)
            rank == 0 ? send_payload(len, 0, 1, TAG, WORLD) : recv_payload(len, 0, 0, TAG, WORLD);
    announce("done", rank);
    await("done", 1 - rank);
    if (strcmp(case_args[0], "finalize") == 0)
        return;
    if (rank == 1)
        recv_payload(TINY, 0, 0, TAG, WORLD);
    usleep(300 * 1000);
    if (strcmp(case_args[0], "abort") == 0)
        MPI_Abort(WORLD, 3);
    struct sigaction action;
    sigaction(SIGTERM, NULL, &action);
    CHECK(action.sa_handler == SIG_DFL);
    announce("waiting", 0);
    await("never", 0);
}

CASES(CASE(steps_alike), CASE(one_is_late), CASE(one_is_late_beside_listeners), CASE(each_awaits_the_other),
      CASE(the_sender_outruns), CASE(streams), CASE(sends_and_ends))
