/* A halo exchange with no packing code: a derived datatype describes the grid's strided columns. */
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 4096, COLUMNS = 64 };

/* Each rank owns columns 1 to COLUMNS. The two outer ones mirror its neighbours' edges. */
static double grid[ROWS][COLUMNS + 2];

static double cell(int owner, int row, int column)
{
    return ((double)owner * ROWS + row) * COLUMNS + column;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size, left = (rank + size - 1) % size;

    for (int r = 0; r < ROWS; r++)
        for (int c = 1; c <= COLUMNS; c++)
            grid[r][c] = cell(rank, r, c);

    MPI_Datatype column;
    MPI_Type_vector(ROWS, 1, COLUMNS + 2, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);

    enum { RIGHTWARD, LEFTWARD };
    MPI_Request requests[4];
    MPI_Irecv(&grid[0][0], 1, column, left, RIGHTWARD, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&grid[0][COLUMNS + 1], 1, column, right, LEFTWARD, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&grid[0][COLUMNS], 1, column, right, RIGHTWARD, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&grid[0][1], 1, column, left, LEFTWARD, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Type_free(&column);

    int wrong = 0;
    for (int r = 0; r < ROWS; r++) {
        wrong |= grid[r][0] != cell(left, r, COLUMNS) || grid[r][COLUMNS + 1] != cell(right, r, 1);
        for (int c = 1; c <= COLUMNS; c++)
            wrong |= grid[r][c] != cell(rank, r, c);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    if (rank == 0)
        printf("halo: %d ranks exchanged columns of %d cells: %s\n", size, ROWS, wrong ? "WRONG" : "correct");
    MPI_Finalize();
    return wrong;
}
