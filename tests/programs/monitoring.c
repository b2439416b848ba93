/* Sends of every kind, for pml/monitoring to count. */
#include "common.h"

/* Rank 0 prints the lines of its profile that count its messages to rank 1. */
static void print_profile(void)
{
    char line[4096];
    FILE *profile = fopen("profile.0.prof", "r");
    CHECK(profile != NULL);
    for (int bytes, messages; fgets(line, sizeof line, profile);)
        if (sscanf(line + 1, " 0 1 %d bytes %d", &bytes, &messages) == 2 && strchr("EI", line[0]))
            printf("%c %d %d\n", line[0], messages, bytes);
    fclose(profile);
}

int main(void)
{
    enum { SENDS = 5, ALLREDUCES = 3 };
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    int word = 1;
    if (rank == 0) {
        MPI_Request request;
        MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
        MPI_Ssend(&word, 1, MPI_INT, 1, 0, WORLD);
        MPI_Isend(&word, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send_init(&word, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Startall(1, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
    }
    for (int at = 0; at < SENDS && rank == 1; at++)
        MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int at = 0; at < ALLREDUCES; at++)
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(word, 1 << ALLREDUCES);
    MPI_Finalize();
    if (rank == 0)
        print_profile();
    return 0;
}
