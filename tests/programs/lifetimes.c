/* Requests, communicators and datatypes that the program frees while they are in use. */
#include "common.h"

static void freed_send_is_still_delivered(void)
{
    FOR_EACH_SIZE(len) {
        Buffer out = filled(len, rank);
        MPI_Request sends[3];
        MPI_Isend(BYTES(out), next, 0, WORLD, &sends[0]);
        MPI_Issend(BYTES(out), next, 0, WORLD, &sends[1]);
        MPI_Send_init(BYTES(out), next, 0, WORLD, &sends[2]);
        MPI_Start(&sends[2]);
        for (int i = 0; i < COUNT_OF(sends); i++) {
            MPI_Request_free(&sends[i]);
            CHECK(sends[i] == MPI_REQUEST_NULL);
        }
        /* New requests would take over the freed ones' memory if it were given up early. */
        exchange_with_all(TINY, WORLD);
        for (int i = 0; i < COUNT_OF(sends); i++)
            recv_payload(len, prev, prev, 0, WORLD);
        MPI_Barrier(WORLD);
        RELEASE(out);
    }
}

static void freed_receive_still_takes_its_message(void)
{
    FOR_EACH_SIZE(len) {
        Transfer freed = start_recv(len, prev, 0, WORLD);
        MPI_Request_free(&freed.request);
        exchange_with_all(TINY, WORLD);
        Transfer kept = start_recv(len, prev, 0, WORLD);
        send_payload(len, 1, next, 0, WORLD);
        send_payload(len, 2, next, 0, WORLD);
        finish_recv(&kept, len, 2);

        /* Only the data can tell that a freed receive is done. */
        Buffer expected = filled(len, 1);
        while (memcmp(freed.buffer.data, expected.data, len) != 0)
            poll_for(0.001);
        MPI_Barrier(WORLD);
        RELEASE(expected);
        RELEASE(freed.buffer);
    }
}

static void finalize_finishes_freed_sends(void)
{
    enum { ROUNDS = 20 };
    if (rank == 1)
        await("finalizing", 0);
    for (int round = 0; round < ROUNDS; round++) {
        FOR_EACH_SIZE(len) {
            if (rank == 0) {
                Transfer send = start_send(len, round, 1, 0, WORLD);
                MPI_Request_free(&send.request);
            } else {
                recv_payload(len, round, 0, 0, WORLD);
            }
        }
    }
    if (rank == 0)
        announce("finalizing", 0);
}

static void transfers_outlive_their_communicator(void)
{
    FOR_EACH_SIZE(len) {
        MPI_Comm doomed, successor;
        MPI_Comm_dup(WORLD, &doomed);
        Transfer recv = start_recv(len, prev, 0, doomed);
        Transfer send = start_send(len, rank, next, 0, doomed);
        MPI_Comm_free(&doomed);
        MPI_Comm_dup(WORLD, &successor);
        exchange_with_all(len, successor);
        MPI_Status status = finish_recv(&recv, len, prev);
        CHECK_EQ(status.MPI_SOURCE, prev);
        finish_send(&send);
        MPI_Comm_free(&successor);
    }
}

static void check_strided(Buffer in, int count, uint64_t seed)
{
    Buffer expected = filled_strided(count, seed);
    CHECK(memcmp(in.data, expected.data, in.len) == 0);
    RELEASE(expected);
}

static void persistent_requests_outlive_their_communicator_and_datatype(void)
{
    FOR_EACH_SIZE(len) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Datatype type = strided_bytes(len);
        Buffer out = filled_strided(len, rank), in = blank(2 * len);
        MPI_Request requests[2];
        MPI_Recv_init(in.data, 1, type, prev, 0, comm, &requests[0]);
        MPI_Send_init(out.data, 1, type, next, 0, comm, &requests[1]);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
        for (int round = 0; round < 3; round++) {
            memset(in.data, UNTOUCHED, in.len);
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            check_strided(in, len, prev);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        RELEASE(out);
        RELEASE(in);
    }
}

/* Each round's types are likely to get the addresses of the last round's. */
static void transfers_outlive_their_datatype(void)
{
    for (int round = 0; round < 4; round++) {
        FOR_EACH_SIZE(base) {
            int len = base + round;
            STEP("%d bytes", len);
            Buffer out = filled_strided(len, rank), in = blank(2 * len);
            MPI_Request requests[2];
            MPI_Datatype type = strided_bytes(len);
            MPI_Irecv(in.data, 1, type, prev, 0, WORLD, &requests[0]);
            MPI_Type_free(&type);
            type = strided_bytes(len);
            MPI_Isend(out.data, 1, type, next, 0, WORLD, &requests[1]);
            MPI_Type_free(&type);
            type = strided_bytes(3);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            MPI_Type_free(&type);
            check_strided(in, len, prev);
            RELEASE(out);
            RELEASE(in);
        }
    }
}

/* A fast rank sends on the new communicator before a slow one has finished making it. */
static void reused_context_ids_start_afresh(void)
{
    for (int round = 0; round < 200; round++) {
        STEP("round %d", round);
        MPI_Comm comm;
        MPI_Comm_split(WORLD, round % 3 ? 0 : rank % 2, (rank + round) % size, &comm);
        exchange_with_all(round % 20 ? TINY : LONG, comm);
        MPI_Comm_free(&comm);
    }
}

/* Rank 1 frees each communicator before rank 0 sends on it. In odd rounds rank 0 is not in the next,
 * and sends only once that exists. */
static void message_for_a_freed_communicator_never_reaches_the_next(void)
{
    MPI_Comm others;
    MPI_Comm_split(WORLD, rank != 0, rank, &others);
    for (int round = 0; round < 8; round++) {
        STEP("round %d", round);
        bool is_late = round % 2;
        MPI_Comm old, new;
        MPI_Comm_dup(WORLD, &old);
        if (rank != 0)
            MPI_Comm_free(&old);
        if (rank != 0 && is_late)
            MPI_Comm_dup(others, &new);
        MPI_Barrier(WORLD);
        if (rank == 0) {
            send_payload(TINY, 0, 1, 0, old);
            MPI_Comm_free(&old);
            send_payload(TINY, 0, 1, 0, WORLD);
        } else if (rank == 1) {
            recv_payload(TINY, 0, 0, 0, WORLD);
        }
        if (!is_late)
            MPI_Comm_dup(WORLD, &new);
        if (rank != 0 || !is_late) {
            CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, new));
            MPI_Barrier(new);
            exchange_with_all(TINY, new);
            MPI_Comm_free(&new);
        }
    }
}

/* In each round another rank stays out, or none, and a message goes to a rank that has freed the result. */
static void splits_by_type_start_afresh_whoever_takes_part(void)
{
    for (int round = 0; round < 4 * (size + 1); round++) {
        STEP("round %d", round);
        MPI_Comm comm;
        int type = rank == round / 2 % (size + 1) ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, own, members = 0;
        MPI_Comm_split_type(WORLD, type, round % 3 ? 0 : -rank, MPI_INFO_NULL, &comm);
        if (comm != MPI_COMM_NULL) {
            MPI_Comm_rank(comm, &own), MPI_Comm_size(comm, &members);
            exchange_with_all(TINY, comm);
            CHECK(!is_waiting(MPI_ANY_SOURCE, 0, comm));
            if (own > 0)
                MPI_Comm_free(&comm);
        }
        MPI_Barrier(WORLD);
        if (comm != MPI_COMM_NULL) {
            if (members > 1)
                send_payload(TINY, 0, 1, 0, comm);
            MPI_Comm_free(&comm);
        }
        MPI_Comm_dup(WORLD, &comm);
        exchange_with_all(TINY, comm);
        MPI_Comm_free(&comm);
    }
}

static void send_that_waits_for_a_freed_communicator_fails(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank != 0)
        MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Request request;
        MPI_Issend(NULL, 0, MPI_BYTE, 1, 0, comm, &request);
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    }
    MPI_Barrier(WORLD);
}

static void notices_are_left_unreceived(void)
{
    send_payload(TINY, 0, next, 7, WORLD);
    MPI_Barrier(WORLD);
}

CASES(CASE(splits_by_type_start_afresh_whoever_takes_part),
      CASE(notices_are_left_unreceived), CASE(message_for_a_freed_communicator_never_reaches_the_next),
      CASE(send_that_waits_for_a_freed_communicator_fails), CASE(freed_send_is_still_delivered), CASE(freed_receive_still_takes_its_message),
      CASE(finalize_finishes_freed_sends), CASE(transfers_outlive_their_communicator),
      CASE(persistent_requests_outlive_their_communicator_and_datatype),
      CASE(transfers_outlive_their_datatype), CASE(reused_context_ids_start_afresh))
