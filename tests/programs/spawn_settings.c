/* A parent and its child on the host h2 each print the variables that their arguments name. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    const char *role = other == MPI_COMM_NULL ? "parent" : "child";
    if (other == MPI_COMM_NULL) {
        MPI_Info place;
        MPI_Info_create(&place);
        MPI_Info_set(place, "host", "h2");
        MPI_Comm_spawn(argv[0], argv + 1, 1, place, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&place);
    }
    char host[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(host, &length);
    printf("%s on %s:", role, host);
    for (int i = 1; i < argc; i++)
        printf(" %s", getenv(argv[i]) ? getenv(argv[i]) : "unset");
    puts("");
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
