/* Enough long messages for the ways of copying them to be tried in turn. */
#include "common.h"

/* Each round has other contents, and another alignment. */
static void every_way_delivers_every_byte(void)
{
    static const int LENGTHS[] = {600, 3001, 20 * KIB, 70 * KIB + 1};
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < COUNT_OF(LENGTHS); i++) {
            int len = LENGTHS[i], skip = round % 67;
            Buffer from = blank(skip + len), to = blank(len);
            fill(from.data + skip, len, round);
            MPI_Sendrecv(from.data + skip, len, MPI_BYTE, next, 0, BYTES(to), prev, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_AND_RELEASE(to, round);
            RELEASE(from);
        }
    }
}

CASES(CASE(every_way_delivers_every_byte))
