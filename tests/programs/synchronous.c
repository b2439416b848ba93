/* A synchronous send completes only once a receive has matched it. */
#include "common.h"

static const int LENGTHS[] = {0, TINY, SHORT, MEDIUM, LONG};

static void check_waits_for_match(MPI_Request *send, int len)
{
    MPI_Probe(prev, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    poll_for(0.005);
    CHECK(!is_complete(*send));
    MPI_Barrier(WORLD);
    recv_payload(len, prev, prev, 0, WORLD);
    MPI_Wait(send, MPI_STATUS_IGNORE);
}

static void ssend_request_stays_pending_until_matched(void)
{
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        STEP("%d bytes", LENGTHS[i]);
        Buffer out = filled(LENGTHS[i], rank);
        MPI_Request send;
        MPI_Issend(BYTES(out), next, 0, WORLD, &send);
        check_waits_for_match(&send, out.len);

        MPI_Ssend_init(BYTES(out), next, 0, WORLD, &send);
        for (int round = 0; round < 2; round++) {
            MPI_Start(&send);
            check_waits_for_match(&send, out.len);
        }
        MPI_Request_free(&send);
        RELEASE(out);
    }
}

static void ssend_does_not_return_until_matched(void)
{
    for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
        STEP("%d bytes", LENGTHS[i]);
        if (rank == 0) {
            Buffer out = filled(LENGTHS[i], i);
            MPI_Ssend(BYTES(out), 1, 0, WORLD);
            announce("returned", i);
            RELEASE(out);
        } else {
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            poll_for(0.02);
            CHECK(!is_announced("returned", i));
            recv_payload(LENGTHS[i], i, 0, 0, WORLD);
        }
    }
}

static void each_ssend_completes_on_its_own_match(void)
{
    enum { SENDS = 8 };
    FOR_EACH_SIZE(len) {
        Buffer out = filled(len, rank);
        MPI_Request sends[SENDS];
        for (int tag = 0; tag < SENDS; tag++)
            MPI_Issend(BYTES(out), next, tag, WORLD, &sends[tag]);
        for (int tag = SENDS - 1; tag >= 0; tag--) {
            STEP("%d bytes, tag %d", len, tag);
            recv_payload(len, prev, prev, tag, WORLD);
            MPI_Wait(&sends[tag], MPI_STATUS_IGNORE);
            for (int earlier = 0; earlier < tag; earlier++)
                CHECK(!is_complete(sends[earlier]));
            MPI_Barrier(WORLD);
        }
        RELEASE(out);
    }
}

CASES(CASE(ssend_request_stays_pending_until_matched), CASE(ssend_does_not_return_until_matched),
      CASE(each_ssend_completes_on_its_own_match))
