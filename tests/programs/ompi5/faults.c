/* Fault tolerance (ULFM). The last rank is the one that fails. Each survivor prints one line. */
#include "../common.h"

#include <mpi-ext.h>
#include <signal.h>

#define VICTIM (size - 1)

static MPI_Comm comm;

static void begin(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &comm);
    exchange_with_all(TINY, comm);
    MPI_Barrier(comm);
}

/* The others are blocked by then. */
static void die_soon_if_victim(void)
{
    if (rank != VICTIM)
        return;
    for (int other = 0; other < VICTIM; other++)
        await("waiting", other);
    usleep(100 * 1000);
    raise(SIGKILL);
}

static void check_failure_is_known(void)
{
    MPI_Group failed, all;
    int count, first = 0, in_comm;
    MPIX_Comm_get_failed(comm, &failed);
    MPI_Comm_group(comm, &all);
    MPI_Group_size(failed, &count);
    CHECK_EQ(count, 1);
    MPI_Group_translate_ranks(failed, 1, &first, all, &in_comm);
    CHECK_EQ(in_comm, VICTIM);
    MPI_Group_free(&failed);
    MPI_Group_free(&all);
}

static void shrink_and_go_on(int survivors)
{
    MPI_Comm smaller;
    int members, one = 1, sum, flags = ~(1 << rank);
    CHECK_EQ(MPIX_Comm_shrink(comm, &smaller), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    MPI_Comm_size(smaller, &members);
    CHECK_EQ(members, survivors);
    exchange_every_size(smaller);
    CHECK_EQ(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, smaller), MPI_SUCCESS);
    CHECK_EQ(sum, survivors);
    CHECK_EQ(MPIX_Comm_agree(smaller, &flags), MPI_SUCCESS);
    CHECK_EQ(flags, ~((1 << survivors) - 1));
    MPI_Comm_free(&smaller);
    printf("survived\n");
    fflush(stdout);
}

/* Calls that wait for `peer`, who never answers. */

static int receive_from(int peer)
{
    return MPI_Recv(NULL, 0, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE);
}

static int send_to(int peer)
{
    return MPI_Send(BYTES(blank(LONG)), peer, 1, comm);
}

static int probe_for(int peer)
{
    return MPI_Probe(peer, 0, comm, MPI_STATUS_IGNORE);
}

static int wait_for(int peer)
{
    Transfer recv = start_recv(LONG, peer, 0, comm);
    return MPI_Wait(&recv.request, MPI_STATUS_IGNORE);
}

static int test_for(int peer)
{
    Transfer recv = start_recv(LONG, peer, 0, comm);
    int done = 0, error;
    while ((error = MPI_Test(&recv.request, &done, MPI_STATUS_IGNORE)) == MPI_SUCCESS && !done)
        usleep(100);
    return error;
}

static int wait_for_both_ways(int peer)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Issend(NULL, 0, MPI_BYTE, peer, 1, comm, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_BYTE, peer, 0, comm, &requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) != MPI_SUCCESS);
    int first = statuses[0].MPI_ERROR == MPI_ERR_PENDING;
    if (requests[1 - first] != MPI_REQUEST_NULL)
        CHECK_EQ(MPI_Wait(&requests[1 - first], MPI_STATUS_IGNORE), statuses[first].MPI_ERROR);
    return statuses[first].MPI_ERROR;
}

static int (*const CALLS[])(int) = {receive_from, send_to,  probe_for,
                                    wait_for,     test_for, wait_for_both_ways};

/* Each rank is caught in another call, and then makes them all. */
static void check_calls_fail(int peer, int class)
{
    announce("waiting", rank);
    for (int step = 0; step < COUNT_OF(CALLS); step++) {
        int call = (rank + step) % COUNT_OF(CALLS);
        STEP("call %d", call);
        CHECK_ERROR(CALLS[call](peer), class);
    }
}

static void calls_to_a_killed_rank_fail(void)
{
    begin();
    die_soon_if_victim();
    check_calls_fail(VICTIM, MPIX_ERR_PROC_FAILED);
    check_failure_is_known();
    STEP("among survivors");
    Transfer send = start_send(LONG, 1, (rank + 1) % VICTIM, 2, comm);
    recv_payload(LONG, 1, (rank + VICTIM - 1) % VICTIM, 2, comm);
    finish_send(&send);
    shrink_and_go_on(size - 1);
}

static void revocation_ends_every_call(void)
{
    begin();
    if (rank == VICTIM) {
        for (int other = 0; other < VICTIM; other++)
            poll_until("waiting", other);
        poll_for(0.1);
        CHECK_EQ(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    } else {
        check_calls_fail(VICTIM, MPIX_ERR_REVOKED);
    }
    CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    shrink_and_go_on(size);
    exchange_every_size(WORLD);
}

static void collectives_fail_without_a_member(void)
{
    begin();
    die_soon_if_victim();
    announce("waiting", rank);
    Buffer out = filled(LONG, 0), in = blank(LONG);
    CHECK_ERROR(MPI_Allreduce(out.data, in.data, LONG, MPI_BYTE, MPI_BOR, comm), MPIX_ERR_PROC_FAILED);
    int flags = 1;
    CHECK_ERROR(MPIX_Comm_agree(comm, &flags), MPIX_ERR_PROC_FAILED);
    check_failure_is_known();
    shrink_and_go_on(size - 1);
}

static void wildcard_receives_pause_until_the_failure_is_acknowledged(void)
{
    begin();
    die_soon_if_victim();
    Transfer recv = start_recv(LONG, MPI_ANY_SOURCE, 3, comm);
    MPI_Status status;
    int index, count, acknowledged;
    announce("waiting", rank);
    if (rank == 0)
        CHECK_ERROR(receive_from(MPI_ANY_SOURCE), MPIX_ERR_PROC_FAILED);
    CHECK_ERROR(MPI_Wait(&recv.request, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(MPI_Waitany(1, &recv.request, &index, &status), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQ(index, 0);
    CHECK(MPI_Waitsome(1, &recv.request, &count, &index, &status) != MPI_SUCCESS);
    CHECK_ERROR(status.MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(MPI_Waitall(1, &recv.request, &status) != MPI_SUCCESS);
    CHECK_ERROR(status.MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(probe_for(MPI_ANY_SOURCE), MPIX_ERR_PROC_FAILED);

    MPIX_Comm_ack_failed(comm, size, &acknowledged);
    CHECK_EQ(acknowledged, 1);
    announce("acknowledged", rank);
    await("acknowledged", (rank + 1) % VICTIM);
    send_payload(LONG, 4, (rank + 1) % VICTIM, 3, comm);
    finish_recv(&recv, LONG, 4);
    shrink_and_go_on(size - 1);
}

/* Nothing but the retried call can read the message. */
static void interrupted_waits_still_receive(void)
{
    begin();
    die_soon_if_victim();
    announce("waiting", rank);
    CHECK_ERROR(receive_from(MPI_ANY_SOURCE), MPIX_ERR_PROC_FAILED);
    for (int call = 0; call < 2; call++) {
        STEP("call %d", call);
        if (rank == 1) {
            await("posted", call);
            CHECK_EQ(MPI_Ssend(NULL, 0, MPI_BYTE, 0, 0, comm), MPI_SUCCESS);
        } else if (rank == 0) {
            MPI_Request request;
            int index;
            MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &request);
            announce("posted", call);
            while ((call ? MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE) : MPI_Wait(&request, MPI_STATUS_IGNORE)) !=
                   MPI_SUCCESS)
                ;
        }
    }
    shrink_and_go_on(size - 1);
}

/* The victim lives on behind its cut link, so the launcher knows of no failure. */
static void keepalive_finds_a_failure(void)
{
    begin();
    if (rank == VICTIM) {
        for (int other = 0; other < VICTIM; other++)
            await("waiting", other);
        CHECK_EQ(system(case_args[0]), 0);
        for (int other = 0; other < VICTIM; other++)
            await("recovered", other);
        raise(SIGKILL);
    }
    check_calls_fail(VICTIM, MPIX_ERR_PROC_FAILED);
    check_failure_is_known();
    shrink_and_go_on(size - 1);
    announce("recovered", rank);
}

/* The job has no fault tolerance. */
static void revocation_holds_for_the_caller(void)
{
    begin();
    MPI_Comm half, comms[] = {comm, MPI_COMM_NULL};
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &comms[1]);
    MPI_Barrier(WORLD);
    for (int at = 0; at < 2; at++) {
        int is_revoked;
        CHECK_EQ(MPIX_Comm_revoke(comms[at]), MPI_SUCCESS);
        MPIX_Comm_is_revoked(comms[at], &is_revoked);
        CHECK(is_revoked);
        CHECK_ERROR(MPI_Barrier(comms[at]), MPIX_ERR_REVOKED);
        CHECK_ERROR(MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comms[at]), MPIX_ERR_REVOKED);
        MPI_Comm_free(&comms[at]);
    }
    MPI_Comm_free(&half);
    /* The next communicator has a revoked one's context. */
    begin();
}

static void ranks_agree_without_fault_tolerance(void)
{
    int now = ~(1 << rank), later = now, members;
    MPI_Request request;
    CHECK_EQ(MPIX_Comm_iagree(WORLD, &later, &request), MPI_SUCCESS);
    CHECK_EQ(MPIX_Comm_agree(WORLD, &now), MPI_SUCCESS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(now, -(1 << size));
    CHECK_EQ(later, now);
    CHECK_EQ(MPIX_Comm_shrink(WORLD, &comm), MPI_SUCCESS);
    MPI_Comm_size(comm, &members);
    CHECK_EQ(members, size);
}

CASES(CASE(ranks_agree_without_fault_tolerance), CASE(calls_to_a_killed_rank_fail),
      CASE(revocation_ends_every_call), CASE(revocation_holds_for_the_caller),
      CASE(collectives_fail_without_a_member), CASE(interrupted_waits_still_receive),
      CASE(wildcard_receives_pause_until_the_failure_is_acknowledged), CASE(keepalive_finds_a_failure))
