/* A halo exchange with no receives: each PE puts its edge columns straight into its neighbours' grids. */
#include <shmem.h>
#include <stdio.h>

enum { ROWS = 4096, COLUMNS = 64, STRIDE = COLUMNS + 2 };

/* Each PE owns columns 1 to COLUMNS. The two outer ones mirror its neighbours' edges. */
static double grid[ROWS][STRIDE];
static int wrong;

static double cell(int owner, int row, int column)
{
    return ((double)owner * ROWS + row) * COLUMNS + column;
}

int main(void)
{
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();
    int right = (me + 1) % pes, left = (me + pes - 1) % pes;

    for (int r = 0; r < ROWS; r++)
        for (int c = 1; c <= COLUMNS; c++)
            grid[r][c] = cell(me, r, c);

    shmem_double_iput(&grid[0][0], &grid[0][COLUMNS], STRIDE, STRIDE, ROWS, right);
    shmem_double_iput(&grid[0][COLUMNS + 1], &grid[0][1], STRIDE, STRIDE, ROWS, left);
    shmem_barrier_all();

    int bad = 0;
    for (int r = 0; r < ROWS; r++) {
        bad |= grid[r][0] != cell(left, r, COLUMNS) || grid[r][COLUMNS + 1] != cell(right, r, 1);
        for (int c = 1; c <= COLUMNS; c++)
            bad |= grid[r][c] != cell(me, r, c);
    }
    shmem_int_atomic_add(&wrong, bad, 0);
    shmem_barrier_all();
    if (me == 0)
        printf("halo: %d PEs exchanged columns of %d cells: %s\n", pes, ROWS, wrong ? "WRONG" : "correct");
    shmem_finalize();
    return wrong != 0;
}
