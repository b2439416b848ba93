/* Times the cases that its arguments name, as KIND-BYTES or KIND-BYTES+MISALIGNMENT. KIND is `latency`,
 * a ping-pong, or `stream`, windows of nonblocking sends. Aborts where a payload arrives wrong. */
#include "batches.h"

enum { ARENA = (64 << 20) + 8192, WINDOW = 64, WINDOW_BYTES = 16 << 20 };

static unsigned char *out, *in, stamp;
static long bytes;

static void mark(unsigned char *message)
{
    if (bytes)
        message[0] = message[bytes - 1] = stamp;
}

static void check_marks(const unsigned char *message)
{
    expect(!bytes || (message[0] == stamp && message[bytes - 1] == stamp), "a message's ends");
}

static long latency(long rounds)
{
    for (long i = 0; i < rounds; i++) {
        stamp++;
        mark(out);
        if (rank == 0)
            MPI_Send(out, bytes, MPI_BYTE, 1, 1, WORLD);
        MPI_Recv(in, bytes, MPI_BYTE, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(out, bytes, MPI_BYTE, 0, 1, WORLD);
        check_marks(in);
    }
    return 2 * rounds;
}

static long stream(long rounds)
{
    MPI_Request requests[WINDOW];
    int window = bytes * WINDOW <= WINDOW_BYTES ? WINDOW : bytes < WINDOW_BYTES ? WINDOW_BYTES / bytes : 1;
    for (long i = 0; i < rounds; i++) {
        stamp++;
        for (int m = 0; m < window; m++) {
            if (rank == 0) {
                mark(out + m * bytes);
                MPI_Isend(out + m * bytes, bytes, MPI_BYTE, 1, 2, WORLD, &requests[m]);
            } else {
                MPI_Irecv(in + m * bytes, bytes, MPI_BYTE, 0, 2, WORLD, &requests[m]);
            }
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        if (rank == 0) {
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 3, WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        for (int m = 0; m < window; m++)
            check_marks(in + m * bytes);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 3, WORLD);
    }
    return rounds * window;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    unsigned char *outs = memset(aligned_alloc(4096, ARENA), 1, ARENA);
    unsigned char *ins = memset(aligned_alloc(4096, ARENA), 2, ARENA);
    for (int i = 1; i < argc; i++) {
        char kind[8];
        int misalignment = 0;
        expect(sscanf(argv[i], "%7[a-z]-%ld+%d", kind, &bytes, &misalignment) >= 2, "a case's name");
        expect(bytes + 3 * misalignment <= ARENA, "a case's size");
        /* The two ends differ, so no copy can be aligned at both. */
        out = outs + misalignment;
        in = ins + 3 * misalignment;
        time_batches(argv[i], strcmp(kind, "stream") ? latency : stream, WORLD);
    }
    MPI_Finalize();
}
