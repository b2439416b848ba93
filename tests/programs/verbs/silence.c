/* Two ranks lose each other, and the calls of both must fail. The argument causes the fault. */
#include "../hosts/lab.h"

#define OTHER (1 - rank)

static void connect_and_return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    exchange_with_all(LONG, WORLD);
    /* Nothing is in flight afterwards, so only a probe can find the fault. */
    poll_for(0.3);
    meet("ready");
}

static void check_lost(int error)
{
    CHECK_ERROR(error, MPI_ERR_OTHER);
    CHECK(is_announced("fault", 0));
    CHECK_ERROR(MPI_Ssend(NULL, 0, MPI_BYTE, OTHER, 0, WORLD), MPI_ERR_OTHER);
}

static void idle(void)
{
    connect_and_return_errors();
    if (rank == 0)
        cause_fault(NULL);
    check_lost(MPI_Recv(NULL, 0, MPI_BYTE, OTHER, 0, WORLD, MPI_STATUS_IGNORE));
}

static void mid_transfer(void)
{
    Buffer buffer = filled(4 * LONG, 0);
    int error;
    connect_and_return_errors();
    if (rank == 0)
        in_background(cause_fault);
    do
        error = rank == 0 ? MPI_Send(BYTES(buffer), 1, 0, WORLD)
                          : MPI_Recv(BYTES(buffer), 0, 0, WORLD, MPI_STATUS_IGNORE);
    while (error == MPI_SUCCESS);
    /* The buffer is the program's again, so the adapter must have let go of it. */
    memset(buffer.data, UNTOUCHED, buffer.len);
    check_lost(error);
    poll_for(0.3);
    CHECK_UNTOUCHED(buffer.data, buffer.len);
}

CASES(CASE(idle), CASE(mid_transfer))
