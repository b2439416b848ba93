/* Either the cancellation or the transfer happens, never both. */
#include "common.h"

static bool cancel_and_wait(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void cancelled_receive_leaves_the_message_to_the_next_one(void)
{
    FOR_EACH_SIZE(len) {
        for (int wild = 0; wild < 4; wild++) {
            STEP("%d bytes, wildcards %d", len, wild);
            int source = wild & 1 ? MPI_ANY_SOURCE : prev, tag = wild & 2 ? MPI_ANY_TAG : 1;
            Transfer before = start_recv(len, source, tag, WORLD);
            Transfer doomed = start_recv(len, source, tag, WORLD);
            Transfer after = start_recv(len, source, tag, WORLD);
            CHECK(cancel_and_wait(&doomed.request));
            MPI_Barrier(WORLD);
            send_payload(len, 1, next, 1, WORLD);
            send_payload(len, 2, next, 1, WORLD);
            finish_recv(&before, len, 1);
            finish_recv(&after, len, 2);
            CHECK_UNTOUCHED(doomed.buffer.data, len);
            RELEASE(doomed.buffer);
        }
    }
}

static void matched_receive_is_not_cancelled(void)
{
    FOR_EACH_SIZE(len) {
        Transfer send = start_send(len, rank, next, 0, WORLD);
        MPI_Probe(prev, 0, WORLD, MPI_STATUS_IGNORE);
        Transfer recv = start_recv(len, prev, 0, WORLD);
        CHECK(!cancel_and_wait(&recv.request));
        CHECK_AND_RELEASE(recv.buffer, prev);
        finish_send(&send);
    }
}

static void cancelled_persistent_receive_starts_again(void)
{
    FOR_EACH_SIZE(len) {
        Buffer in = blank(len);
        MPI_Request recv;
        MPI_Recv_init(BYTES(in), prev, 0, WORLD, &recv);
        MPI_Start(&recv);
        CHECK(cancel_and_wait(&recv));
        MPI_Barrier(WORLD);

        MPI_Status status;
        int cancelled;
        MPI_Start(&recv);
        send_payload(len, rank, next, 0, WORLD);
        MPI_Wait(&recv, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(!cancelled);
        CHECK_STATUS(status, prev, 0, len);
        MPI_Request_free(&recv);
        CHECK_AND_RELEASE(in, prev);
    }
}

static void cancel_racing_with_arrival_loses_no_message(void)
{
    for (int i = 0; i < 400; i++) {
        int len = i % 20 ? TINY : MEDIUM;
        Transfer recv = start_recv(len, prev, 0, WORLD);
        Transfer send = start_send(len, i, next, 0, WORLD);
        for (int polls = 0; polls < i % 7; polls++)
            is_complete(recv.request);
        if (cancel_and_wait(&recv.request)) {
            CHECK_UNTOUCHED(recv.buffer.data, len);
            MPI_Recv(BYTES(recv.buffer), prev, 0, WORLD, MPI_STATUS_IGNORE);
        }
        CHECK_AND_RELEASE(recv.buffer, i);
        finish_send(&send);
    }
}

static void send_that_has_a_receive_survives_its_cancellation(void)
{
    FOR_EACH_SIZE(len) {
        Transfer recv = start_recv(len, prev, 0, WORLD);
        MPI_Barrier(WORLD);
        Transfer send = start_send(len, rank, next, 0, WORLD);
        CHECK(!cancel_and_wait(&send.request));
        RELEASE(send.buffer);
        finish_recv(&recv, len, prev);
    }
}

static Transfer start_ssend(int len, uint64_t seed, int tag)
{
    Transfer send = {.buffer = filled(len, seed)};
    MPI_Issend(BYTES(send.buffer), next, tag, WORLD, &send.request);
    return send;
}

static void unmatched_send_is_cancelled_and_never_received(void)
{
    FOR_EACH_SIZE(len) {
        STEP("%d bytes", len);
        Transfer before = start_ssend(len, 1, 0), doomed = start_ssend(len, 2, 0), after = start_ssend(len, 3, 0);
        CHECK(cancel_and_wait(&doomed.request));
        RELEASE(doomed.buffer);
        MPI_Barrier(WORLD);
        recv_payload(len, 1, prev, 0, WORLD);
        recv_payload(len, 3, prev, 0, WORLD);
        finish_send(&before);
        finish_send(&after);
        MPI_Barrier(WORLD);
    }
}

static void send_that_a_probe_has_reserved_is_not_cancelled(void)
{
    FOR_EACH_SIZE(len) {
        Transfer send = start_ssend(len, rank, 0);
        Buffer in = blank(len);
        MPI_Message message;
        MPI_Mprobe(prev, 0, WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Cancel(&send.request);
        MPI_Barrier(WORLD);
        MPI_Mrecv(BYTES(in), &message, MPI_STATUS_IGNORE);
        CHECK(!cancel_and_wait(&send.request));
        CHECK_AND_RELEASE(in, prev);
        RELEASE(send.buffer);
    }
}

static void send_is_either_cancelled_or_received(void)
{
    for (int i = 0; i < 200; i++) {
        int len = i % 10 ? TINY : MEDIUM, is_cancelled, was_cancelled;
        Transfer send = start_ssend(len, i, 0);
        MPI_Cancel(&send.request);
        for (int polls = 0; polls < i % 3; polls++)
            is_complete(send.request);
        Transfer recv = start_recv(len, prev, 0, WORLD);
        is_cancelled = cancel_and_wait(&send.request);
        RELEASE(send.buffer);
        MPI_Sendrecv(&is_cancelled, 1, MPI_INT, next, 1, &was_cancelled, 1, MPI_INT, prev, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(cancel_and_wait(&recv.request), was_cancelled);
        if (was_cancelled)
            CHECK_UNTOUCHED(recv.buffer.data, len);
        else
            CHECK_PAYLOAD(recv.buffer.data, len, i);
        RELEASE(recv.buffer);
        MPI_Barrier(WORLD);
    }
}

/* Its receiver has freed the communicator, and declined the message, before the cancellation. */
static void declined_send_is_cancelled(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    if (rank != 0)
        MPI_Comm_free(&comm);
    exchange_with_all(TINY, WORLD);
    if (rank == 0)
        MPI_Issend(NULL, 0, MPI_BYTE, next, 0, comm, &request);
    for (int round = 0; round < 3; round++)
        exchange_with_all(TINY, WORLD);
    if (rank == 0) {
        CHECK(cancel_and_wait(&request));
        MPI_Comm_free(&comm);
    }
}

/* A program that finds such a send incomplete takes it for not cancelled, and would receive for ever. */
static void send_to_self_is_cancelled_at_once(void)
{
    enum { SENDS = 64, LEN = 4096 };
    static char out[LEN], in[LEN];
    MPI_Request sends[SENDS];
    MPI_Status status;
    int has_ended, is_cancelled;
    for (int backlog = 1; backlog <= SENDS; backlog *= 2) {
        STEP("the first of %d", backlog);
        for (int i = 0; i < backlog; i++)
            MPI_Issend(out, LEN, MPI_BYTE, rank, i, WORLD, &sends[i]);
        MPI_Cancel(&sends[0]);
        MPI_Request_get_status(sends[0], &has_ended, &status);
        CHECK(has_ended);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
        for (int i = 1; i < backlog; i++) {
            MPI_Recv(in, LEN, MPI_BYTE, rank, MPI_ANY_TAG, WORLD, &status);
            CHECK_EQ(status.MPI_TAG, i);
        }
        MPI_Waitall(backlog, sends, MPI_STATUSES_IGNORE);
    }
}

static void only_unmatched_sends_are_cancelled(void)
{
    declined_send_is_cancelled();
    unmatched_send_is_cancelled_and_never_received();
    send_that_a_probe_has_reserved_is_not_cancelled();
    send_is_either_cancelled_or_received();
}

CASES(CASE(only_unmatched_sends_are_cancelled), CASE(cancelled_receive_leaves_the_message_to_the_next_one),
      CASE(matched_receive_is_not_cancelled), CASE(cancelled_persistent_receive_starts_again),
      CASE(cancel_racing_with_arrival_loses_no_message), CASE(send_to_self_is_cancelled_at_once),
      CASE(send_that_has_a_receive_survives_its_cancellation))
