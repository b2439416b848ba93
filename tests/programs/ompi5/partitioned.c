/* Partitioned transfers, which Open MPI builds on the PML's persistent requests. */
#include "../common.h"

enum { PARTITIONS = 8, ROUNDS = 3 };

static void partitions_arrive_in_any_order(void)
{
    FOR_EACH_SIZE(len) {
        Buffer out = blank(PARTITIONS * len), in = blank(PARTITIONS * len);
        MPI_Request requests[2];
        MPI_Psend_init(out.data, PARTITIONS, len, MPI_BYTE, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(in.data, PARTITIONS, len, MPI_BYTE, prev, 0, WORLD, MPI_INFO_NULL, &requests[1]);
        for (int round = 0; round < ROUNDS; round++) {
            STEP("%d bytes, round %d", len, round);
            MPI_Startall(2, requests);
            /* Each partition is read before the next is made ready. */
            for (int step = 0; step < PARTITIONS; step++) {
                int partition = (step * 3 + round) % PARTITIONS, seed = round * PARTITIONS + partition;
                fill(out.data + partition * len, len, seed);
                MPI_Pready(partition, requests[0]);
                for (int arrived = 0; !arrived;)
                    MPI_Parrived(requests[1], partition, &arrived);
                CHECK_PAYLOAD(in.data + partition * len, len, seed);
            }
            CHECK_EQ(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        RELEASE(out);
        RELEASE(in);
    }
}

CASES(CASE(partitions_arrive_in_any_order))
