/* The ranks add up the squares of 1 to 1,000,000, a chunk each in every round. One of them is killed
 * half way. The others shrink the communicator, repeat the round that it spoilt, and finish.
 *
 * It needs Open MPI 5:  rucx run --with-ft ulfm -n 4 ./survive */
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>

enum { LAST = 1000000, PER_ROUND = LAST / 10 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm comm;
    int first_rank, first_size, rank, size;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &first_rank);
    MPI_Comm_size(comm, &first_size);

    uint64_t total = 0;
    for (uint64_t done = 0; done < LAST;) {
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        if (first_rank == 1 && done == LAST / 2)
            raise(SIGKILL);
        uint64_t own = 0, sum;
        for (uint64_t number = done + 1 + rank; number <= done + PER_ROUND; number += size)
            own += number * number;

        /* A collective may fail on some ranks only, so they agree on whether it counts. */
        int succeeded = MPI_Allreduce(&own, &sum, 1, MPI_UINT64_T, MPI_SUM, comm) == MPI_SUCCESS;
        if (!succeeded)
            MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &succeeded) == MPI_SUCCESS && succeeded) {
            total += sum;
            done += PER_ROUND;
        } else {
            MPI_Comm survivors;
            MPIX_Comm_shrink(comm, &survivors);
            MPI_Comm_free(&comm);
            comm = survivors;
        }
    }

    int correct = total == (uint64_t)LAST * (LAST + 1) * (2 * LAST + 1) / 6;
    if (rank == 0)
        printf("survive: %d of %d ranks finished the sum: %s\n", size, first_size, correct ? "correct" : "WRONG");
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return !correct;
}
