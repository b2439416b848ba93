/* A tiny job for `rucx compare`. It uses messages, a collective and a window, and prints its line of input. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    int rank, size, one = 1, sum = 0, *cell;
    char line[80] = "";
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0 && fgets(line, sizeof line, stdin) == NULL)
        line[0] = '\0';
    MPI_Bcast(line, sizeof line, MPI_CHAR, 0, MPI_COMM_WORLD);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&sum, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    if (rank == size - 1)
        printf("%d ranks read %s", *cell, line);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
