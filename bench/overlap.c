/* Prints the time of a transfer and a computation together, over that of the longer alone. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { BYTES = 16 << 20 };

static int rank;
static char *buffer;
static volatile double sink;

/* A fixed amount of work, so that time which the transfer takes from it counts. */
static void compute(long steps)
{
    double value = 1;
    for (long i = 0; i < steps; i++)
        value = value * 0.999999 + 1e-6 * (i & 1);
    sink = value;
}

static double seconds_of(int transfers, long steps)
{
    static char stamp;
    MPI_Request request = MPI_REQUEST_NULL;
    memset(buffer, ++stamp * (rank == 0), BYTES);
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    if (transfers && rank == 0)
        MPI_Isend(buffer, BYTES, MPI_BYTE, 1, 0, WORLD, &request);
    else if (transfers)
        MPI_Irecv(buffer, BYTES, MPI_BYTE, 0, 0, WORLD, &request);
    compute(steps);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    double seconds = MPI_Wtime() - start;
    if (transfers && (buffer[0] != stamp || memcmp(buffer, buffer + 1, BYTES - 1))) {
        fprintf(stderr, "wrong result\n");
        MPI_Abort(WORLD, 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

int main(int argc, char **argv)
{
    enum { TRIAL_STEPS = 20000000 };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    buffer = malloc(BYTES);
    seconds_of(1, 0);
    double transfer = seconds_of(1, 0);
    long steps = TRIAL_STEPS * transfer / seconds_of(0, TRIAL_STEPS);
    double computation = seconds_of(0, steps), both = seconds_of(1, steps);
    if (rank == 0)
        printf("figure %f\n", both / (transfer > computation ? transfer : computation));
    MPI_Finalize();
}
