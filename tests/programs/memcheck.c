/* What valgrind's memcheck believes about the memory that messages arrive in. */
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

CASES(CASE(received_bytes_count_as_initialised))
