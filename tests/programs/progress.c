/* Transfers that must finish without help from the other side. */
#include "common.h"

static const int LONG_SIZES[] = {MEDIUM, LONG, 32 * MIB + 1};

static void rendezvous_finishes_while_the_sender_is_outside_mpi(void)
{
    exchange_with_all(TINY, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT_OF(LONG_SIZES); i++) {
        if (rank == 0) {
            Transfer send = start_send(LONG_SIZES[i], i, 1, 0, WORLD);
            announce("left", i);
            await("received", i);
            finish_send(&send);
        } else {
            await("left", i);
            recv_payload(LONG_SIZES[i], i, 0, 0, WORLD);
            announce("received", i);
        }
    }
}

static void rendezvous_finishes_after_the_receiver_has_matched_and_left(void)
{
    exchange_with_all(TINY, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT_OF(LONG_SIZES); i++) {
        if (rank == 0) {
            Transfer send = start_send(LONG_SIZES[i], i, 1, 0, WORLD);
            await("left", i);
            finish_send(&send);
            announce("sent", i);
        } else {
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            Transfer recv = start_recv(LONG_SIZES[i], 0, 0, WORLD);
            announce("left", i);
            await("sent", i);
            finish_recv(&recv, LONG_SIZES[i], i);
        }
    }
}

/* The first of them is also the first contact between the two ranks. */
static void completed_sends_arrive_while_the_sender_is_outside_mpi(void)
{
    for (int i = 0; i < 200; i++) {
        int len = SIZES[i % 2];
        if (rank == 0)
            send_payload(len, i, 1, 0, WORLD);
        else
            recv_payload(len, i, 0, 0, WORLD);
        if (i == 0 || i == 199)
            (rank == 0 ? await : announce)("received", i);
    }
}

/* A link that gathers sends must not keep one for which the program has no request. */
static void buffered_sends_arrive_while_the_sender_is_outside_mpi(void)
{
    enum { SENDS = 5 };
    static char room[SENDS * (sizeof(int) + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(room, sizeof room);
    exchange_with_all(TINY, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < SENDS; i++) {
        int value = rank == 0 ? i : -1;
        if (rank == 0)
            MPI_Bsend(&value, 1, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
    }
    (rank == 0 ? await : announce)("all buffered", 0);
}

/* Arguments: messages, bytes. No rank receives before all its blocking sends have returned. */
static void head_to_head(void)
{
    int messages = atoi(case_args[0]), len = atoi(case_args[1]);
    /* More rounds than the budget could pay for if it were never refunded. */
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < messages; i++)
            send_payload(len, i, next, 0, WORLD);
        for (int i = 0; i < messages; i++)
            recv_payload(len, i, prev, 0, WORLD);
        MPI_Barrier(WORLD);
    }
}

static void awaited_message_passes_a_backlog_beyond_the_budget(void)
{
    enum { BACKLOG = 10000, LEN = 2 * KIB };
    static Transfer sends[BACKLOG];
    for (int i = 0; i < BACKLOG; i++)
        sends[i] = start_send(LEN, i, next, 0, WORLD);
    exchange_every_size(WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < BACKLOG; i++)
        recv_payload(LEN, i, prev, 0, WORLD);
    for (int i = 0; i < BACKLOG; i++)
        finish_send(&sends[i]);
}

CASES(CASE(rendezvous_finishes_while_the_sender_is_outside_mpi),
      CASE(rendezvous_finishes_after_the_receiver_has_matched_and_left),
      CASE(completed_sends_arrive_while_the_sender_is_outside_mpi), CASE(head_to_head),
      CASE(buffered_sends_arrive_while_the_sender_is_outside_mpi),
      CASE(awaited_message_passes_a_backlog_beyond_the_budget))
