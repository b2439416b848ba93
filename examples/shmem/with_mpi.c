/* Both libraries in one program: an OpenSHMEM atomic hands out tasks, and MPI adds up their results. */
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>

enum { TASKS = 10000 };

static long next_task;

int main(void)
{
    /* In Open MPI this initialises MPI too, and a PE's number is its rank in MPI_COMM_WORLD. */
    shmem_init();

    long task, sum = 0;
    while ((task = shmem_long_atomic_fetch_inc(&next_task, 0)) < TASKS)
        sum += 2 * task + 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);

    int wrong = sum != (long)TASKS * TASKS;
    if (shmem_my_pe() == 0)
        printf("with_mpi: %d PEs shared %d tasks that add up to %ld: %s\n", shmem_n_pes(), TASKS, sum,
               wrong ? "WRONG" : "correct");

    /* This finalizes MPI too, since the program has not called MPI_Init. */
    shmem_finalize();
    return wrong;
}
