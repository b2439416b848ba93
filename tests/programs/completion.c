/* The eight calls that complete requests, each driven through one interface. */
#include "common.h"

enum { REQUESTS = 8, NONE = -1 };

/* What one call completed. `statuses[i].MPI_ERROR` is the outcome of request `indices[i]`. */
typedef struct {
    int count, indices[REQUESTS];
    MPI_Status statuses[REQUESTS];
} Completed;

/* `pending` marks the requests that have been started and not yet reported. */
typedef void Call(MPI_Request *requests, const bool *pending, Completed *out);

static int first_pending(const bool *pending)
{
    int index = 0;
    while (!pending[index])
        index++;
    return index;
}

static void report_one(Completed *out, bool done, int index, int error)
{
    out->count = done || error != MPI_SUCCESS;
    out->indices[0] = index;
    out->statuses[0].MPI_ERROR = error;
}

/* Statuses hold errors only if the call says so, and then at least one must. */
static void report_some(Completed *out, int error)
{
    int failed = 0;
    for (int i = 0; i < out->count; i++) {
        if (error == MPI_SUCCESS)
            out->statuses[i].MPI_ERROR = MPI_SUCCESS;
        failed += out->statuses[i].MPI_ERROR != MPI_SUCCESS;
    }
    CHECK_ERROR(error, failed ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
}

static void report_all(Completed *out, const bool *pending, bool done, int error)
{
    out->count = 0;
    for (int i = 0; i < REQUESTS && (done || error != MPI_SUCCESS); i++) {
        if (pending[i] && (error == MPI_SUCCESS || out->statuses[i].MPI_ERROR != MPI_ERR_PENDING)) {
            out->indices[out->count] = i;
            out->statuses[out->count++] = out->statuses[i];
        }
    }
    report_some(out, error);
}

static void wait_one(MPI_Request *requests, const bool *pending, Completed *out)
{
    int index = first_pending(pending);
    report_one(out, true, index, MPI_Wait(&requests[index], out->statuses));
}

static void test_one(MPI_Request *requests, const bool *pending, Completed *out)
{
    int index = first_pending(pending), done;
    int error = MPI_Test(&requests[index], &done, out->statuses);
    report_one(out, done, index, error);
}

static void wait_any(MPI_Request *requests, const bool *pending, Completed *out)
{
    (void)pending;
    int index, error = MPI_Waitany(REQUESTS, requests, &index, out->statuses);
    report_one(out, true, index, error);
}

static void test_any(MPI_Request *requests, const bool *pending, Completed *out)
{
    (void)pending;
    int index, done, error = MPI_Testany(REQUESTS, requests, &index, &done, out->statuses);
    report_one(out, done, index, error);
}

static void wait_some(MPI_Request *requests, const bool *pending, Completed *out)
{
    (void)pending;
    report_some(out, MPI_Waitsome(REQUESTS, requests, &out->count, out->indices, out->statuses));
    CHECK(out->count > 0);
}

static void test_some(MPI_Request *requests, const bool *pending, Completed *out)
{
    (void)pending;
    report_some(out, MPI_Testsome(REQUESTS, requests, &out->count, out->indices, out->statuses));
}

static void wait_all(MPI_Request *requests, const bool *pending, Completed *out)
{
    report_all(out, pending, true, MPI_Waitall(REQUESTS, requests, out->statuses));
}

static void test_all(MPI_Request *requests, const bool *pending, Completed *out)
{
    int done, error = MPI_Testall(REQUESTS, requests, &done, out->statuses);
    report_all(out, pending, done, error);
}

static Call *const CALLS[] = {wait_one,  test_one,  wait_any, test_any,
                              wait_some, test_some, wait_all, test_all};

/* Besides ordinary receives, the array holds these. */
enum { NULL_SLOT = 0, INACTIVE_SLOT = 3, PERSISTENT_SLOT = 5 };

static int length_in(int slot)
{
    return SIZES[slot % COUNT_OF(SIZES)];
}

static void send_to_slots(int truncated)
{
    MPI_Barrier(WORLD);
    for (int slot = REQUESTS - 1; slot >= 0; slot--) {
        /* Lets the receiver reach its call, and perhaps fall asleep in it. */
        usleep(500);
        if (slot != NULL_SLOT && slot != INACTIVE_SLOT)
            send_payload(length_in(slot) + (slot == truncated), slot, 1, slot, WORLD);
    }
}

static void complete_slots(Call *call, int truncated)
{
    Buffer in[REQUESTS];
    MPI_Request requests[REQUESTS];
    bool pending[REQUESTS];
    for (int slot = 0; slot < REQUESTS; slot++) {
        in[slot] = blank(length_in(slot));
        pending[slot] = slot != NULL_SLOT && slot != INACTIVE_SLOT;
        if (slot == NULL_SLOT)
            requests[slot] = MPI_REQUEST_NULL;
        else if (slot == INACTIVE_SLOT || slot == PERSISTENT_SLOT)
            MPI_Recv_init(BYTES(in[slot]), 0, slot, WORLD, &requests[slot]);
        else
            MPI_Irecv(BYTES(in[slot]), 0, slot, WORLD, &requests[slot]);
    }
    MPI_Start(&requests[PERSISTENT_SLOT]);
    MPI_Barrier(WORLD);

    for (int left = REQUESTS - 2; left > 0;) {
        Completed completed;
        call(requests, pending, &completed);
        for (int i = 0; i < completed.count; i++, left--) {
            int slot = completed.indices[i];
            CHECK(slot >= 0 && slot < REQUESTS && pending[slot]);
            pending[slot] = false;
            MPI_Status status = completed.statuses[i];
            CHECK_ERROR(status.MPI_ERROR, slot == truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            if (slot != truncated)
                CHECK_STATUS(status, 0, slot, in[slot].len);
            CHECK_PAYLOAD(in[slot].data, in[slot].len, slot);
            CHECK_EQ(requests[slot] != MPI_REQUEST_NULL, slot == PERSISTENT_SLOT);
        }
    }
    MPI_Request_free(&requests[INACTIVE_SLOT]);
    MPI_Request_free(&requests[PERSISTENT_SLOT]);
    for (int slot = 0; slot < REQUESTS; slot++)
        RELEASE(in[slot]);
}

static void run_every_call(int truncated)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int call = 0; call < COUNT_OF(CALLS); call++) {
        STEP("CALLS[%d]", call);
        if (rank == 0)
            send_to_slots(truncated);
        else
            complete_slots(CALLS[call], truncated);
    }
}

static void every_wait_and_test_reports_each_request_once(void)
{
    run_every_call(NONE);
}

static void every_wait_and_test_reports_a_failed_request(void)
{
    run_every_call(4);
}

static void waits_return_at_once_when_nothing_is_active(void)
{
    Buffer in = blank(TINY);
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    int index, indices[2];
    MPI_Recv_init(BYTES(in), prev, 0, WORLD, &requests[1]);
    /* Never started on the first round, and completed on the later ones. */
    FOR_EACH_SIZE(len) {
        MPI_Wait(&requests[1], statuses);
        CHECK_STATUS(statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        MPI_Waitany(2, requests, &index, statuses);
        CHECK_EQ(index, MPI_UNDEFINED);
        MPI_Waitsome(2, requests, &index, indices, statuses);
        CHECK_EQ(index, MPI_UNDEFINED);
        MPI_Waitall(2, requests, statuses);
        CHECK_STATUS(statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);

        MPI_Start(&requests[1]);
        send_payload(TINY, len, next, 0, WORLD);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        CHECK_PAYLOAD(in.data, TINY, len);
        exchange_with_all(len, WORLD);
    }
    MPI_Request_free(&requests[1]);
    RELEASE(in);
}

static void one_wait_completes_transfers_and_collectives_together(void)
{
    FOR_EACH_SIZE(len) {
        Buffer out = filled(len, rank), in = blank(len);
        MPI_Request requests[4];
        int sum;
        MPI_Irecv(BYTES(in), prev, 0, WORLD, &requests[0]);
        MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
        MPI_Isend(BYTES(out), MPI_PROC_NULL, 0, WORLD, &requests[2]);
        MPI_Isend(BYTES(out), next, 0, WORLD, &requests[3]);
        MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
        CHECK_EQ(sum, size * (size - 1) / 2);
        CHECK_AND_RELEASE(in, prev);
        RELEASE(out);
    }
}

/* The receive can end only after the wait has returned. */
static void wait_all_returns_when_a_collective_fails(void)
{
    for (int round = 0; round < 4; round++) {
        int values[2] = {1, 2}, late = 0;
        MPI_Comm comm;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        if (rank == 0) {
            MPI_Ibcast(values, 2, MPI_INT, 0, comm, &requests[0]);
            MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Send(&round, 1, MPI_INT, 1, 0, WORLD);
            continue;
        }
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Irecv(&late, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Ibcast(values, 1, MPI_INT, 0, comm, &requests[1]);
        CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
        CHECK_ERROR(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
        CHECK_ERROR(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        CHECK_EQ(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQ(late, round);
    }
}

static void sendrecv_shifts_round_a_ring(void)
{
    FOR_EACH_SIZE(len) {
        Buffer out = filled(len, rank), in = blank(len);
        MPI_Status status;
        MPI_Sendrecv(BYTES(out), next, 1, BYTES(in), prev, 1, WORLD, &status);
        CHECK_STATUS(status, prev, 1, len);
        CHECK_PAYLOAD(in.data, len, prev);
        MPI_Sendrecv_replace(BYTES(in), prev, 2, next, 2, WORLD, &status);
        CHECK_STATUS(status, next, 2, len);
        CHECK_AND_RELEASE(in, rank);
        RELEASE(out);
    }
}

CASES(CASE(every_wait_and_test_reports_each_request_once),
      CASE(every_wait_and_test_reports_a_failed_request),
      CASE(waits_return_at_once_when_nothing_is_active),
      CASE(one_wait_completes_transfers_and_collectives_together),
      CASE(wait_all_returns_when_a_collective_fails),
      CASE(sendrecv_shifts_round_a_ring))
