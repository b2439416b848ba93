/* Ranks 0 and 1 lose each other, and the calls of both must fail in time. Each of three hosts has
 * one rank. Arguments: the command that cuts rank 1 off, and `returned` or `fatal`. */
#include "lab.h"

enum { BYSTANDER = 2, ENDLESS = 32 * MIB };
#define OTHER (1 - rank)

typedef enum { STRANGERS, CONNECTED } Relation;

static void check_lost(int error)
{
    CHECK_ERROR(error, MPI_ERR_OTHER);
    if (!is_announced("fault", 0))
        FAIL("the call failed before the fault");
}

static int receive(void)
{
    return MPI_Recv(NULL, 0, MPI_BYTE, OTHER, 0, WORLD, MPI_STATUS_IGNORE);
}

static int wait_for_receive(void)
{
    Transfer recv = start_recv(LONG, OTHER, 0, WORLD);
    return MPI_Wait(&recv.request, MPI_STATUS_IGNORE);
}

static int test_receive(void)
{
    Transfer recv = start_recv(LONG, OTHER, 0, WORLD);
    int done = 0, error;
    while ((error = MPI_Test(&recv.request, &done, MPI_STATUS_IGNORE)) == MPI_SUCCESS && !done)
        usleep(1000);
    return error;
}

static int probe(void)
{
    return MPI_Probe(OTHER, 0, WORLD, MPI_STATUS_IGNORE);
}

static int matched_probe(void)
{
    MPI_Message message;
    return MPI_Mprobe(OTHER, 0, WORLD, &message, MPI_STATUS_IGNORE);
}

static int send_synchronously(void)
{
    return MPI_Ssend(NULL, 0, MPI_BYTE, OTHER, 0, WORLD);
}

static void *cause_fault_once_moving(void *unused)
{
    await("moving", 0);
    return delay_fault_and_expect_reports(unused);
}

/* As cut_soon, but only after rank 1 has seen data, which can take long on a busy machine. */
static void cut_midway(void)
{
    if (rank == 0)
        in_background(cause_fault_once_moving);
}

static int stream_eagerly(void)
{
    Buffer buffer = blank(SHORT);
    for (int i = 0, error;; i++) {
        if (rank == 0) {
            fill(buffer.data, SHORT, i);
            error = MPI_Send(BYTES(buffer), 1, 0, WORLD);
        } else {
            error = MPI_Recv(BYTES(buffer), 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
        if (error != MPI_SUCCESS) {
            CHECK(i > 0);
            return error;
        }
        CHECK_PAYLOAD(buffer.data, SHORT, i);
        if (rank == 1 && i == 0)
            announce("moving", 0);
    }
}

static volatile uint8_t *first_byte;

static void *watch_first_byte(void *unused)
{
    while (*first_byte != 0)
        usleep(1000);
    announce("moving", 0);
    return unused;
}

/* Takes seconds on the slow rails. The buffers are the program's again once the calls have failed. */
static int transfer(int count, MPI_Datatype type, int span)
{
    Buffer buffer = blank(span);
    int error;
    if (rank == 0) {
        memset(buffer.data, 0, span);
        error = MPI_Send(buffer.data, count, type, 1, 0, WORLD);
    } else {
        first_byte = buffer.data;
        in_background(watch_first_byte);
        error = MPI_Recv(buffer.data, count, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(memchr(buffer.data, 0, span) != NULL);
    }
    RELEASE(buffer);
    return error;
}

static int transfer_contiguous(void)
{
    return transfer(ENDLESS, MPI_BYTE, ENDLESS);
}

static int transfer_strided(void)
{
    return transfer(1, strided_bytes(ENDLESS / 2), ENDLESS);
}

static void fails(Relation relation, void (*cut)(void), int (*call)(void))
{
    if (strcmp(case_args[1], "returned") == 0)
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (relation == CONNECTED)
        exchange_with_all(TINY, WORLD);
    cut();
    if (rank == BYSTANDER) {
        await("reported", 0);
    } else {
        check_lost(call());
        announce("reported", rank);
        STEP("later calls");
        check_lost(receive());
        check_lost(probe());
        check_lost(send_synchronously());
    }
    STEP("another peer");
    FOR_EACH_SIZE(len) {
        if (rank == 0)
            send_payload(len, len, BYSTANDER, 0, WORLD);
        if (rank != 1)
            recv_payload(len, len, BYSTANDER - rank, 0, WORLD);
        if (rank == BYSTANDER)
            send_payload(len, len, 0, 0, WORLD);
    }
}

#define SCENARIOS(X) \
    X(idle_receive, CONNECTED, cut_soon, receive) \
    X(idle_wait, CONNECTED, cut_now, wait_for_receive) \
    X(idle_test, CONNECTED, cut_soon, test_receive) \
    X(idle_probe, CONNECTED, cut_soon, probe) \
    X(idle_matched_probe, CONNECTED, cut_now, matched_probe) \
    X(idle_send, CONNECTED, cut_now, send_synchronously) \
    X(stranger_cut_during_receive, STRANGERS, cut_soon, receive) \
    X(stranger_cut_before_receive, STRANGERS, cut_now, receive) \
    X(stranger_cut_before_probe, STRANGERS, cut_now, probe) \
    X(stranger_cut_before_send, STRANGERS, cut_now, send_synchronously) \
    X(mid_eager, CONNECTED, cut_midway, stream_eagerly) \
    X(mid_rendezvous, CONNECTED, cut_midway, transfer_contiguous) \
    X(mid_strided_rendezvous, CONNECTED, cut_midway, transfer_strided)

#define DEFINE(name, ...) \
    static void name(void) \
    { \
        fails(__VA_ARGS__); \
    }
#define LIST(name, ...) CASE(name),

SCENARIOS(DEFINE)
CASES(SCENARIOS(LIST))
