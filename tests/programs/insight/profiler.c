/* A profiler's library, which puts frames of its own between the program and Open MPI. */
#include <mpi.h>

static volatile int calls;

__attribute__((noinline)) static int counted(void *buffer, int count, MPI_Datatype type, int source, int tag,
                                             MPI_Comm comm, MPI_Status *status)
{
    int result = PMPI_Recv(buffer, count, type, source, tag, comm, status);
    calls++;
    return result;
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Status *status)
{
    int result = counted(buffer, count, type, source, tag, comm, status);
    calls++;
    return result;
}
