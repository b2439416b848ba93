/* Prints the bandwidth of long messages from rank 0 to rank 1, sent one at a time, in Mbit/s. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
enum { WORDS = 2 << 20, CHECKED_EVERY = 512 };

static int rank;
static uint64_t *words, stamp;

/* One word of each page is stamped, which costs no time beside the transfer. */
static void transfer(void)
{
    stamp++;
    if (rank == 0) {
        for (int w = 0; w < WORDS; w += CHECKED_EVERY)
            words[w] = stamp + w;
        MPI_Send(words, WORDS, MPI_UINT64_T, 1, 0, WORLD);
        return;
    }
    MPI_Recv(words, WORDS, MPI_UINT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int w = 0; w < WORDS; w += CHECKED_EVERY)
        if (words[w] != stamp + w) {
            fprintf(stderr, "wrong result: word %d\n", w);
            MPI_Abort(WORLD, 1);
        }
}

/* The receiver keeps the time, so bytes that wait in a socket do not count. */
static double megabits_per_second(double seconds)
{
    double start = MPI_Wtime(), elapsed = 0;
    long messages = 0;
    for (; elapsed < seconds; messages++) {
        transfer();
        elapsed = MPI_Wtime() - start;
        MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 1, WORLD);
    }
    return messages * WORDS * 64e-6 / elapsed;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    words = calloc(WORDS, sizeof *words);
    megabits_per_second(1);
    double figure = megabits_per_second(2);
    if (rank == 0)
        printf("figure %.1f\n", figure);
    MPI_Finalize();
}
