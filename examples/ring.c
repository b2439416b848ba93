/* A token goes round all the ranks, and each adds its own number. */
#include <mpi.h>
#include <stdio.h>

enum { LAPS = 1000 };

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    long token = 0;
    for (int lap = 0; lap < LAPS; lap++) {
        if (rank == 0) {
            MPI_Sendrecv_replace(&token, 1, MPI_LONG, next, 0, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(&token, 1, MPI_LONG, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            token += rank;
            MPI_Send(&token, 1, MPI_LONG, next, 0, MPI_COMM_WORLD);
        }
    }

    int wrong = rank == 0 && token != (long)LAPS * size * (size - 1) / 2;
    if (rank == 0)
        printf("ring: %d laps of %d ranks add up to %ld: %s\n", LAPS, size, token, wrong ? "WRONG" : "correct");
    MPI_Finalize();
    return wrong;
}
