/* Passes 8-byte messages from rank 0 to rank 1, one at a time, for callgrind to count the calls of
 * `counted`. The ranks take turns through a shared file, so no call waits.
 * Arguments: `blocking` or `nonblocking`, the number of counted messages, and a zeroed file of one page. */
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { WARM_UP = 2000 };

static _Atomic long *turn;
static int rank, is_blocking;
static long word;
static MPI_Request request;

static void post(void)
{
    if (!is_blocking)
        MPI_Irecv(&word, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, &request);
}

static void finish(void)
{
    if (is_blocking && rank == 0)
        MPI_Send(&word, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    else if (is_blocking)
        MPI_Recv(&word, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (rank == 0)
        MPI_Isend(&word, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD, &request);
    if (!is_blocking)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
}

__attribute__((noipa)) void counted(void (*step)(void))
{
    step();
    __asm__ volatile("");
}

static void take_turn(long number, void (*step)(void), int is_counted)
{
    while (*turn != number)
        if (!is_counted) /* The first messages need the peer's help to set up. */
            MPI_Iprobe(1 - rank, 1, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    is_counted ? counted(step) : step();
    *turn = number + 1;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    is_blocking = !strcmp(argv[1], "blocking");
    turn = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0);
    for (long i = 0, end = WARM_UP + atol(argv[2]); i < end; i++) {
        word = rank == 0 ? i : -1;
        if (rank == 1)
            take_turn(3 * i, post, i >= WARM_UP);
        take_turn(3 * i + 1 + rank, finish, i >= WARM_UP);
        if (word != i)
            MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
}
