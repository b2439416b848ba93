/* Wildcard receives: rank 0 gives the next task to whichever worker answers first. */
#include <mpi.h>
#include <stdio.h>

enum { TASKS = 100, SPAN = 1000, PRIMES_BELOW_100000 = 9592 };
enum { ANSWER, WORK, STOP };

static int count_primes(int from, int to)
{
    int count = 0;
    for (int n = from; n < to; n++) {
        int prime = n > 1;
        for (int d = 2; prime && d * d <= n; d++)
            prime = n % d != 0;
        count += prime;
    }
    return count;
}

static int manage(int workers)
{
    int total = 0;
    for (int task = 0; task < TASKS + workers; task++) {
        int count;
        MPI_Status status;
        MPI_Recv(&count, 1, MPI_INT, MPI_ANY_SOURCE, ANSWER, MPI_COMM_WORLD, &status);
        total += count;
        MPI_Send(&task, 1, MPI_INT, status.MPI_SOURCE, task < TASKS ? WORK : STOP, MPI_COMM_WORLD);
    }
    return total;
}

static void work(void)
{
    /* The first answer, 0, only asks for a task. */
    for (int count = 0, task;; count = count_primes(task * SPAN, (task + 1) * SPAN)) {
        MPI_Status status;
        MPI_Send(&count, 1, MPI_INT, 0, ANSWER, MPI_COMM_WORLD);
        MPI_Recv(&task, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == STOP)
            return;
    }
}

int main(int argc, char **argv)
{
    int rank, size, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    if (size < 2) {
        fprintf(stderr, "work_queue: needs at least 2 ranks\n");
        wrong = 1;
    } else if (rank == 0) {
        int total = manage(size - 1);
        wrong = total != PRIMES_BELOW_100000;
        printf("work_queue: %d workers found %d primes below %d: %s\n", size - 1, total, TASKS * SPAN,
               wrong ? "WRONG" : "correct");
    } else {
        work();
    }
    MPI_Finalize();
    return wrong;
}
