/* Enough long messages for the ways of copying them to be tried in turn, or to earn a lease. */
#include "common.h"

/* Each round has other contents, and another alignment. */
static void every_way_delivers_every_byte(void)
{
    static const int LENGTHS[] = {600, 3001, 20 * KIB, 70 * KIB + 1};
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
            int len = LENGTHS[i], skip = round % 67;
            Buffer from = blank(skip + len), to = blank(len);
            fill(from.data + skip, len, round);
            MPI_Sendrecv(from.data + skip, len, MPI_BYTE, next, 0, BYTES(to), prev, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_AND_RELEASE(to, round);
            RELEASE(from);
        }
    }
}

/* Only messages this long are tried with streaming stores. */
static void every_way_delivers_a_message_larger_than_a_cache(void)
{
    for (int round = 0; round < 200; round++)
        (rank == 0 ? send_payload : recv_payload)(4 * MIB + round, round, 1 - rank, 0, WORLD);
}

enum { LEASED = 300 * KIB + 1, STREAK = 24 };

static void send_to_posted_receives(int count)
{
    for (int i = 0; i < count; i++) {
        if (rank == 0) {
            MPI_Barrier(WORLD);
            send_payload(LEASED, i, 1, 0, WORLD);
        } else {
            Transfer recv = start_recv(LEASED, 0, 0, WORLD);
            MPI_Barrier(WORLD);
            finish_recv(&recv, LEASED, i);
        }
    }
}

static void receives_are_posted_in_time(void)
{
    send_to_posted_receives(STREAK);
}

/* After a lease has come, far more than the ring holds. */
static void a_lease_holds_up_no_message(void)
{
    enum { LEFT = 8 };
    Transfer sends[LEFT];
    send_to_posted_receives(STREAK - 4);
    if (rank == 0) {
        await("left", 0);
        for (int i = 0; i < LEFT; i++)
            sends[i] = start_send(LEASED, i, 1, 0, WORLD);
        send_payload(TINY, 0, 1, 1, WORLD);
        announce("sent", 0);
        for (int i = 0; i < LEFT; i++)
            finish_send(&sends[i]);
    } else {
        announce("left", 0);
        await("sent", 0);
        recv_payload(TINY, 0, 0, 1, WORLD);
        for (int i = 0; i < LEFT; i++)
            recv_payload(LEASED, i, 0, 0, WORLD);
    }
}

static void receives_come_late(void)
{
    for (int i = 0; i < STREAK; i++) {
        if (rank == 1)
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        (rank == 0 ? send_payload : recv_payload)(LEASED, i, 1 - rank, 0, WORLD);
    }
}

/* Each follows the ninth message of a streak, which has brought a lease. */
static void leased_messages_keep_the_rules(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int kind = 0; kind < 4; kind++) {
        STEP("kind %d", kind);
        send_to_posted_receives(9);
        bool is_strided = kind == 1, is_truncated = kind == 2, is_synchronous = kind == 3;
        if (rank == 0) {
            Buffer from = filled(LEASED, kind);
            MPI_Request send;
            if (is_synchronous)
                MPI_Issend(BYTES(from), 1, 1, WORLD, &send);
            MPI_Barrier(WORLD);
            if (!is_synchronous)
                MPI_Isend(BYTES(from), 1, 1, WORLD, &send);
            CHECK(!is_synchronous || !is_complete(send));
            MPI_Barrier(WORLD);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            RELEASE(from);
        } else {
            int len = LEASED - is_truncated, stride = 1 + is_strided;
            Buffer to = blank(stride * len);
            MPI_Request recv;
            if (is_strided || is_truncated)
                MPI_Irecv(to.data, is_strided ? 1 : len, is_strided ? strided_bytes(len) : MPI_BYTE, 0, 1, WORLD, &recv);
            MPI_Barrier(WORLD);
            MPI_Barrier(WORLD);
            if (!is_strided && !is_truncated)
                MPI_Irecv(BYTES(to), 0, 1, WORLD, &recv);
            CHECK_ERROR(MPI_Wait(&recv, MPI_STATUS_IGNORE), is_truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            for (int at = 0; at < len; at++)
                CHECK_EQ(to.data[stride * at], payload_byte(at, kind));
            RELEASE(to);
        }
        /* A message that has no receive ends the streak, once any lease is used up. */
        receives_come_late();
    }
}

CASES(CASE(every_way_delivers_every_byte), CASE(every_way_delivers_a_message_larger_than_a_cache),
      CASE(receives_are_posted_in_time), CASE(receives_come_late),
      CASE(leased_messages_keep_the_rules), CASE(a_lease_holds_up_no_message))
