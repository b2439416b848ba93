/* Prints the milliseconds that the slowest rank spends in MPI_Init. */
#include "clock.h"
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank;
    double start = now_ns(), longest;
    MPI_Init(&argc, &argv);
    double ms = (now_ns() - start) / 1e6;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Reduce(&ms, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("figure %.2f\n", longest);
    MPI_Finalize();
}
