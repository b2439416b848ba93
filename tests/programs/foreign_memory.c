/* Buffers that must not simply be copied: too short ones under AddressSanitizer, and a GPU's. */
#include "common.h"

#include <dlfcn.h>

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

/* Argument: whether it is rank 0's send buffer or rank 1's receive buffer. */
static void buffer_is_on_a_gpu(void)
{
    int (*allocate)(void **, size_t) = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
    void *buffer = malloc(TINY);
    exchange_every_size(WORLD);
    announce("sound", rank);
    MPI_Barrier(WORLD);
    if (rank == (strcmp(case_args[0], "receive") == 0))
        CHECK_EQ(allocate(&buffer, TINY), 0);
    if (rank == 0)
        MPI_Send(buffer, TINY, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(buffer, TINY, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

CASES(CASE(receive_overflows), CASE(buffer_is_on_a_gpu))
