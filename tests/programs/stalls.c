/* Ranks that wait long. Where a case ends at all, rank 0 stays outside MPI until the test has read
 * the others' reports, and then gives each what it waits for. */
#include "common.h"

#include <pthread.h>

enum { LATE = 0, WANTED = 7, OTHER = 8, MANY = 1000 };

static void each_sends_first(void)
{
    Buffer buffer = filled(LONG, 0);
    /* A busy machine may hold up either send. An earlier one is then sure to have arrived. */
    start_send(LONG, 0, next, WANTED, WORLD);
    MPI_Probe(prev, WANTED, WORLD, MPI_STATUS_IGNORE);
    MPI_Send(BYTES(buffer), next, WANTED, WORLD);
    FAIL("a send has ended that nobody has received");
}

/* One rank for each kind of call */

enum {
    RECEIVER = 1, SENDER, PROBER, WAITER, IN_BARRIER, DUPLICATOR, FINALIZER,
    TRICKLED_TO, TRICKLER, POLLER, MUTED, ROLES
};

/* The late rank and one other, in reverse order. Only those two take part. */
static MPI_Comm pair_with(int other, const char *name)
{
    MPI_Comm pair = MPI_COMM_NULL;
    if (rank == LATE || rank == other) {
        MPI_Group all, two;
        MPI_Comm_group(WORLD, &all);
        MPI_Group_incl(all, 2, (int[]){other, LATE}, &two);
        MPI_Comm_create_group(WORLD, two, other, &pair);
        MPI_Comm_set_name(pair, name);
    }
    return pair;
}

/* Sends what nobody waits for, for longer than the timeout. A busy machine may hold it up. */
static void trickle(void)
{
    double start = MPI_Wtime(), last = start, longest = 0;
    send_payload(TINY, 0, TRICKLED_TO, OTHER, WORLD);
    int sent = 0;
    for (; last < start + 1.3; sent++) {
        usleep(50 * 1000);
        send_payload(TINY, 0, TRICKLED_TO, OTHER, WORLD);
        double now = MPI_Wtime();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    MPI_Send(&sent, 1, MPI_INT, TRICKLED_TO, WANTED, WORLD);
    if (longest < 0.5)
        puts("the trickle was steady");
}

static void be_trickled_to(void)
{
    int sent;
    MPI_Probe(TRICKLER, OTHER, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(&sent, 1, MPI_INT, TRICKLER, WANTED, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i <= sent; i++)
        recv_payload(TINY, 0, TRICKLER, OTHER, WORLD);
}

static void receive_beside_near_misses(MPI_Comm halo)
{
    MPI_Probe(LATE, OTHER, WORLD, MPI_STATUS_IGNORE);
    MPI_Probe(SENDER, WANTED, WORLD, MPI_STATUS_IGNORE);
    MPI_Probe(1, WANTED, halo, MPI_STATUS_IGNORE);
    recv_payload(TINY, 0, LATE, WANTED, WORLD);
    recv_payload(11, 1, LATE, OTHER, WORLD);
    recv_payload(12, 2, SENDER, WANTED, WORLD);
    recv_payload(13, 3, 1, WANTED, halo);
}

/* The first tag comes three times, and the request before them all has ended. */
static int tag_among_many(int index)
{
    return 100 + (index < 3 ? 0 : index);
}

static void wait_for_many(void)
{
    static MPI_Request requests[1 + MANY];
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    Transfer aside = start_recv(TINY, MPI_ANY_SOURCE, WANTED, WORLD);
    for (int i = 0; i < MANY; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, LATE, tag_among_many(i), WORLD, &requests[1 + i]);
    CHECK_EQ(MPI_Waitall(1 + MANY, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    finish_recv(&aside, TINY, 0);
}

static void come_late(MPI_Comm halo, MPI_Comm row, MPI_Comm column)
{
    send_payload(11, 1, RECEIVER, OTHER, WORLD);
    send_payload(13, 3, 0, WANTED, halo);
    recv_payload(TINY, 0, SENDER, OTHER, WORLD);
    await("reported", 0);
    for (int i = 0; i < MANY; i++)
        MPI_Send(NULL, 0, MPI_BYTE, WAITER, tag_among_many(i), WORLD);
    const int receivers[] = {RECEIVER, PROBER, WAITER, POLLER, MUTED};
    for (int i = 0; i < COUNT_OF(receivers); i++)
        send_payload(TINY, 0, receivers[i], WANTED, WORLD);
    recv_payload(TINY, 0, SENDER, WANTED, WORLD);
    MPI_Barrier(row);
    MPI_Comm_dup(column, &column);
}

static void every_call_waits(void)
{
    CHECK_EQ(size, ROLES);
    MPI_Comm halo = pair_with(RECEIVER, "halo"), row = pair_with(IN_BARRIER, "row");
    MPI_Comm column = pair_with(DUPLICATOR, "column");
    switch (rank) {
    case LATE:
        come_late(halo, row, column);
        break;
    case RECEIVER:
        receive_beside_near_misses(halo);
        break;
    case SENDER: {
        Buffer out = filled(TINY, 0);
        send_payload(12, 2, RECEIVER, WANTED, WORLD);
        send_payload(TINY, 0, LATE, OTHER, WORLD);
        CHECK_EQ(MPI_Ssend(BYTES(out), LATE, WANTED, WORLD), MPI_SUCCESS);
        break;
    }
    case PROBER:
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
        recv_payload(TINY, 0, LATE, WANTED, WORLD);
        break;
    case WAITER:
        wait_for_many();
        break;
    case IN_BARRIER:
        MPI_Barrier(row);
        break;
    case DUPLICATOR:
        MPI_Comm_dup(column, &column);
        break;
    case TRICKLED_TO:
        be_trickled_to();
        break;
    case TRICKLER:
        trickle();
        break;
    case POLLER:
        while (!is_waiting(LATE, WANTED, WORLD))
            usleep(20);
        /* fall through */
    case MUTED:
        recv_payload(TINY, 0, LATE, WANTED, WORLD);
    }
    /* Only one rank is to stall in MPI_Finalize. */
    announce("done", rank);
    for (int other = 0; other < size && rank != FINALIZER; other++)
        await("done", other);
}

/* One thread for each kind of call */

enum { IN_WAIT = 1, IN_WAITANY, IN_WAITSOME, IN_MPROBE, IN_MRECV, IN_IBARRIER };

/* Its argument is also its tag. */
static void *wait_in_thread(void *argument)
{
    int call = (int)(intptr_t)argument, index, count;
    Buffer in = blank(call == IN_MRECV ? LONG : TINY);
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Message message;
    switch (call) {
    case IN_WAIT:
        MPI_Recv_init(BYTES(in), LATE, call, WORLD, &requests[1]);
        MPI_Start(&requests[1]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[1]);
        break;
    case IN_WAITANY:
        MPI_Irecv(BYTES(in), LATE, call, WORLD, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        break;
    case IN_WAITSOME:
        MPI_Irecv(BYTES(in), LATE, call, WORLD, &requests[1]);
        MPI_Waitsome(2, requests, &count, (int[2]){0}, MPI_STATUSES_IGNORE);
        break;
    case IN_MPROBE:
    case IN_MRECV:
        MPI_Mprobe(LATE, call, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(BYTES(in), &message, MPI_STATUS_IGNORE);
        break;
    case IN_IBARRIER:
        MPI_Ibarrier(WORLD, &requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        return NULL;
    }
    CHECK_AND_RELEASE(in, call);
    return NULL;
}

static void every_thread_waits(void)
{
    if (rank != LATE) {
        pthread_t threads[IN_IBARRIER];
        recv_payload(TINY, 0, LATE, 0, WORLD);
        await("away", 0);
        for (intptr_t i = 0; i < COUNT_OF(threads); i++)
            CHECK_EQ(pthread_create(&threads[i], NULL, wait_in_thread, (void *)(i + 1)), 0);
        for (int i = 0; i < COUNT_OF(threads); i++)
            pthread_join(threads[i], NULL);
        return;
    }
    /* Only the program's own calls run Open MPI's convertor, which packs this. */
    MPI_Request requests[2];
    MPI_Isend(filled_strided(LONG, IN_MRECV).data, 1, strided_bytes(LONG), 1, IN_MRECV, WORLD,
              &requests[0]);
    send_payload(TINY, 0, 1, 0, WORLD);
    announce("away", 0);
    await("reported", 0);
    for (int call = IN_WAIT; call <= IN_MPROBE; call++)
        send_payload(TINY, call, 1, call, WORLD);
    MPI_Ibarrier(WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

CASES(CASE(each_sends_first), CASE(every_call_waits), CASE(every_thread_waits))
