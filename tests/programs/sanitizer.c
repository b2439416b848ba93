/* A receive buffer that is too short, under AddressSanitizer. */
#include "common.h"

/* Arguments: bytes, and the receive's stride. The buffer lacks the last of the bytes. */
static void receive_overflows(void)
{
    int len = atoi(case_args[0]), stride = atoi(case_args[1]);
    exchange_every_size(WORLD);
    announce("sound", rank);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        send_payload(len, 0, 1, 0, WORLD);
    } else {
        MPI_Datatype type;
        MPI_Type_create_resized(MPI_BYTE, 0, stride, &type);
        MPI_Type_commit(&type);
        MPI_Recv(malloc((len - 1) * stride), len, stride > 1 ? type : MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

CASES(CASE(receive_overflows))
