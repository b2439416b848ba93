/* Probes and matched probes. */
#include "common.h"

static void probe_describes_the_first_match_and_leaves_it(void)
{
    CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
    FOR_EACH_SIZE(len) {
        MPI_Barrier(WORLD);
        Transfer first = start_send(len, 1, next, 1, WORLD);
        Transfer second = start_send(0, 2, next, 2, WORLD);
        MPI_Status status;
        MPI_Probe(prev, 2, WORLD, &status);
        CHECK_STATUS(status, prev, 2, 0);
        for (int wild = 0; wild < 4; wild++) {
            STEP("%d bytes, wildcards %d", len, wild);
            int source = wild & 1 ? MPI_ANY_SOURCE : prev, tag = wild & 2 ? MPI_ANY_TAG : 1, found;
            MPI_Probe(source, tag, WORLD, &status);
            CHECK_STATUS(status, prev, 1, len);
            memset(&status, 0, sizeof status);
            MPI_Iprobe(source, tag, WORLD, &found, &status);
            CHECK(found);
            CHECK_STATUS(status, prev, 1, len);
        }
        CHECK(!is_waiting(prev, 3, WORLD));
        recv_payload(len, 1, prev, 1, WORLD);
        recv_payload(0, 2, prev, 2, WORLD);
        CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));
        finish_send(&first);
        finish_send(&second);
    }
}

static void polling_with_probes_alone_makes_progress(void)
{
    FOR_EACH_SIZE(len) {
        Transfer send = start_send(len, 1, next, 1, WORLD);
        while (!is_waiting(prev, 1, WORLD)) {}
        recv_payload(len, 1, prev, 1, WORLD);
        finish_send(&send);

        send = start_send(len, 2, next, 2, WORLD);
        MPI_Message message;
        MPI_Status status;
        for (int found = 0; !found;)
            MPI_Improbe(prev, 2, WORLD, &found, &message, &status);
        CHECK_STATUS(status, prev, 2, len);
        Buffer in = blank(len);
        MPI_Mrecv(BYTES(in), &message, MPI_STATUS_IGNORE);
        CHECK_AND_RELEASE(in, 2);
        finish_send(&send);
    }
}

static void matched_probe_hides_its_message_from_other_receives(void)
{
    FOR_EACH_SIZE(len) {
        Transfer sends[3];
        for (int i = 0; i < COUNT_OF(sends); i++)
            sends[i] = start_send(len + i, i, next, 5, WORLD);
        MPI_Message first, second;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &status);
        CHECK_STATUS(status, prev, 5, len);
        MPI_Mprobe(prev, 5, WORLD, &second, &status);
        CHECK_STATUS(status, prev, 5, len + 1);
        recv_payload(len + 2, 2, prev, 5, WORLD);
        CHECK(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD));

        Transfer recv = {.buffer = blank(len + 100)};
        MPI_Imrecv(BYTES(recv.buffer), &second, &recv.request);
        CHECK(second == MPI_MESSAGE_NULL);
        status = finish_recv(&recv, len + 1, 1);
        CHECK_STATUS(status, prev, 5, len + 1);

        Buffer in = blank(len);
        MPI_Mrecv(BYTES(in), &first, &status);
        CHECK(first == MPI_MESSAGE_NULL);
        CHECK_STATUS(status, prev, 5, len);
        CHECK_AND_RELEASE(in, 0);
        for (int i = 0; i < COUNT_OF(sends); i++)
            finish_send(&sends[i]);
        MPI_Barrier(WORLD);
    }
}

static void probe_does_not_see_a_message_that_a_posted_receive_takes(void)
{
    FOR_EACH_SIZE(len) {
        Transfer posted = start_recv(len, prev, 0, WORLD);
        Transfer taken = start_send(len, 1, next, 0, WORLD);
        Transfer left = start_send(len + 1, 2, next, 0, WORLD);
        MPI_Status status;
        MPI_Probe(prev, 0, WORLD, &status);
        CHECK_STATUS(status, prev, 0, len + 1);
        recv_payload(len + 1, 2, prev, 0, WORLD);
        finish_recv(&posted, len, 1);
        finish_send(&taken);
        finish_send(&left);
    }
}

static void matched_message_outlasts_the_handle_of_its_communicator(void)
{
    FOR_EACH_SIZE(len)
    for (int is_blocking = 0; is_blocking < 2; is_blocking++) {
        MPI_Comm comm;
        MPI_Message message;
        MPI_Request request;
        MPI_Status status;
        MPI_Comm_dup(WORLD, &comm);
        Transfer send = start_send(len, len, next, 3, comm);
        MPI_Mprobe(prev, MPI_ANY_TAG, comm, &message, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
        Buffer to = blank(len);
        if (is_blocking) {
            MPI_Mrecv(BYTES(to), &message, &status);
        } else {
            MPI_Imrecv(BYTES(to), &message, &request);
            MPI_Wait(&request, &status);
        }
        CHECK_STATUS(status, prev, 3, len);
        CHECK_AND_RELEASE(to, len);
        finish_send(&send);
    }
}

CASES(CASE(probe_describes_the_first_match_and_leaves_it),
      CASE(polling_with_probes_alone_makes_progress),
      CASE(matched_probe_hides_its_message_from_other_receives),
      CASE(matched_message_outlasts_the_handle_of_its_communicator),
      CASE(probe_does_not_see_a_message_that_a_posted_receive_takes))
