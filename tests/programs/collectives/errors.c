/* Collectives whose members die, disagree or stay away. */
#include "../common.h"

#include <signal.h>

static int sum_on(MPI_Comm comm, int count)
{
    static int terms[LONG / 4];
    return MPI_Allreduce(MPI_IN_PLACE, terms, count, MPI_INT, MPI_SUM, comm);
}

static int nonblocking_sum_on(MPI_Comm comm)
{
    int term = 0;
    MPI_Request request;
    int code = MPI_Iallreduce(MPI_IN_PLACE, &term, 1, MPI_INT, MPI_SUM, comm, &request);
    return code != MPI_SUCCESS ? code : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* A communicator that returns errors, and that has its boards if it gets any. */
static MPI_Comm named_part(const char *name, bool is_member)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, is_member ? 0 : MPI_UNDEFINED, rank, &comm);
    if (is_member) {
        MPI_Comm_set_name(comm, name);
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        CHECK_EQ(sum_on(comm, 1), MPI_SUCCESS);
        CHECK_EQ(nonblocking_sum_on(comm), MPI_SUCCESS);
    }
    return comm;
}

/* mpirun's exit status says nothing once a rank has died, and MPI_Finalize would wait for it. */
static void every_survivor_learns_of_a_death(void)
{
    MPI_Comm comms[4];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < COUNT_OF(comms); i++)
        comms[i] = named_part("doomed", true);
    announce("ready", rank);
    if (rank == size - 1) {
        for (int other = 0; other < size; other++)
            poll_until("ready", other);
        raise(SIGKILL);
    }
    CHECK(sum_on(comms[0], 1) != MPI_SUCCESS);
    CHECK(sum_on(comms[1], LONG / 4) != MPI_SUCCESS);
    CHECK(nonblocking_sum_on(comms[2]) != MPI_SUCCESS);
    CHECK(MPI_Barrier(comms[3]) != MPI_SUCCESS);
    puts("the calls failed");
    fflush(stdout);
    announce("failed", rank);
    for (int survivor = 0; survivor < size - 1; survivor++)
        await("failed", survivor);
    _exit(0);
}

/* Rank 0 is the odd one out. No rank can finish any of these calls. */
static void members_disagree(void)
{
    MPI_Comm routine = named_part("routine", true), root = named_part("root", true);
    MPI_Comm length = named_part("length", true), fresh = named_part("fresh", true);
    int word = 0;
    CHECK_ERROR(rank == 0 ? MPI_Barrier(routine) : sum_on(routine, 1), MPI_ERR_OTHER);
    CHECK_ERROR(MPI_Bcast(&word, 1, MPI_INT, rank == 0, root), MPI_ERR_ROOT);
    CHECK_ERROR(sum_on(length, rank == 0 ? 2 : 3), MPI_ERR_TRUNCATE);
    CHECK(MPI_Barrier(length) != MPI_SUCCESS);
    CHECK_EQ(sum_on(fresh, 1), MPI_SUCCESS);
}

/* The last rank belongs to both halves, and is late for both. */
static void one_member_is_late(void)
{
    bool is_late = rank == size - 1, is_lower = rank < size / 2;
    MPI_Comm lower = named_part("lower", is_lower || is_late);
    MPI_Comm upper = named_part("upper", !is_lower);
    if (is_late)
        await("reported", 0);
    if (lower != MPI_COMM_NULL)
        CHECK_EQ(sum_on(lower, 1), MPI_SUCCESS);
    if (upper != MPI_COMM_NULL)
        CHECK_EQ(nonblocking_sum_on(upper), MPI_SUCCESS);
}

/* All ranks enter the first barrier, and rank 0 never enters the second. */
static void finalizing_with_unfinished_barriers_does_no_harm(void)
{
    MPI_Comm comm = named_part("unfinished", true);
    MPI_Request requests[2];
    CHECK_EQ(nonblocking_sum_on(WORLD), MPI_SUCCESS);
    MPI_Ibarrier(WORLD, &requests[0]);
    if (rank != 0)
        MPI_Ibarrier(comm, &requests[1]);
}

CASES(CASE(every_survivor_learns_of_a_death), CASE(members_disagree), CASE(one_member_is_late),
      CASE(finalizing_with_unfinished_barriers_does_no_harm))
