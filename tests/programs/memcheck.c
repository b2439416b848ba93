/* What valgrind's memcheck believes about memory that rucx has used. */
#include "common.h"

#include <valgrind/memcheck.h>

static void received_bytes_count_as_initialised(void)
{
    enum { LEN = 8 * MIB, SPARE = 64 };
    for (int round = 0; round < 8; round++) {
        uint8_t *data = malloc(LEN + SPARE), unknown_bits;
        if (rank == 0) {
            memset(data, round, LEN);
            MPI_Send(data, LEN, MPI_BYTE, 1, 0, WORLD);
        } else {
            MPI_Recv(data, LEN + SPARE, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(VALGRIND_CHECK_MEM_IS_DEFINED(data, LEN), 0);
            CHECK_EQ(VALGRIND_GET_VBITS(data + LEN, &unknown_bits, 1), 1);
            CHECK_EQ(unknown_bits, 0xff);
        }
        free(data);
    }
}

static MPI_Request abandoned;

static void check_that_it_is_released(void)
{
    enum { NOT_ADDRESSABLE = 3 };
    uint8_t unknown_bits;
    if (VALGRIND_GET_VBITS(abandoned, &unknown_bits, 1) != NOT_ADDRESSABLE) {
        fputs("the request has outlived MPI_Finalize\n", stderr);
        _exit(1);
    }
}

/* The send ends while its rank is outside MPI, and no call but MPI_Finalize follows. */
static void finalize_releases_a_freed_request(void)
{
    static int word;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Request request;
        MPI_Issend(&word, 1, MPI_INT, 1, 0, WORLD, &request);
        abandoned = request;
        MPI_Request_free(&request);
        atexit(check_that_it_is_released);
        announce("freed", 0);
        await("received", 0);
        sleep(1);
    } else {
        await("freed", 0);
        MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        announce("received", 0);
    }
}

CASES(CASE(received_bytes_count_as_initialised), CASE(finalize_releases_a_freed_request))
