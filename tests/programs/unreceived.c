/* Messages that are never received, and the PML's own dump of them. */
#define _GNU_SOURCE
#include "ompi_config.h"

#include "ompi/mca/pml/pml.h"

#include "common.h"

static void messages_are_left_over(void)
{
    MPI_Comm freed;
    MPI_Comm_dup(WORLD, &freed);
    MPI_Comm_set_name(freed, "scratch");
    if (rank == 0) {
        send_payload(SHORT, 0, 1, 3, freed);
        for (int tag = 0; tag < 100; tag++)
            send_payload(TINY, 0, 1, tag < 2 ? 5 : 10 + tag, WORLD);
        send_payload(TINY, 0, 1, 0, WORLD);
    } else if (rank == 1) {
        recv_payload(TINY, 0, 0, 0, WORLD);
        Transfer recv = start_recv(TINY, 0, 4, freed);
        CHECK_EQ(mca_pml.pml_dump(freed, 0), OMPI_SUCCESS);
        MPI_Cancel(&recv.request);
        MPI_Wait(&recv.request, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&freed);
    /* It may still lie in the link when its receiver has passed the barrier of MPI_Finalize. */
    if (rank == 2)
        send_payload(1, 0, 0, 9, WORLD);
}

CASES(CASE(messages_are_left_over))
