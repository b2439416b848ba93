/* Collectives on communicators that are being made, are many, or belong to different threads. */
#include "../common.h"

#include <pthread.h>

static void check_sum(MPI_Comm comm, int term)
{
    int members, sum;
    MPI_Comm_size(comm, &members);
    MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, term * members);
}

/* Open MPI agrees on a context id by calls of MPI_Iallreduce of one int with MPI_MAX and MPI_MIN,
 * which it starts whenever a rank happens to poll. */
static void duplicates_may_be_pending_beside_any_collective(void)
{
    enum { COPIES = 4, ROUNDS = 24 };
    /* The ranks then propose different ids. */
    MPI_Comm extra = MPI_COMM_NULL;
    for (int round = 0; round < ROUNDS; round++) {
        STEP("round %d", round);
        if (rank == 0 && round == ROUNDS / 2)
            MPI_Comm_dup(MPI_COMM_SELF, &extra);
        MPI_Comm copies[COPIES + 1];
        MPI_Request requests[COPIES][4];
        int largest[COPIES], least[COPIES], told[COPIES];
        for (int i = 0; i < COPIES; i++) {
            MPI_Comm_idup(WORLD, &copies[i], &requests[i][0]);
            int polls = (rank + round) % 3 * 4;
            while (polls-- > 0 && !is_complete(requests[i][0]))
                usleep(50);
            largest[i] = least[i] = told[i] = 100 * i + rank;
            MPI_Iallreduce(MPI_IN_PLACE, &largest[i], 1, MPI_INT, MPI_MAX, WORLD, &requests[i][1]);
            MPI_Iallreduce(MPI_IN_PLACE, &least[i], 1, MPI_INT, MPI_MIN, WORLD, &requests[i][2]);
            MPI_Ibcast(&told[i], 1, MPI_INT, size - 1, WORLD, &requests[i][3]);
            if (i != round % COPIES)
                continue;
            if (round / COPIES % 2)
                MPI_Comm_split(WORLD, rank % 2, -rank, &copies[COPIES]);
            else
                MPI_Comm_dup(WORLD, &copies[COPIES]);
            check_sum(WORLD, round);
        }
        for (int i = 0; i < COPIES; i++)
            MPI_Waitall(4, requests[(i + rank) % COPIES], MPI_STATUSES_IGNORE);
        for (int i = 0; i < COPIES; i++) {
            CHECK_EQ(largest[i], 100 * i + size - 1);
            CHECK_EQ(least[i], 100 * i);
            CHECK_EQ(told[i], 100 * i + size - 1);
        }
        for (int i = 0; i <= COPIES; i++) {
            check_sum(copies[i], i);
            MPI_Comm_free(&copies[i]);
        }
    }
    if (rank == 0)
        MPI_Comm_free(&extra);
}

typedef struct {
    long count, bytes;
} Boards;

static Boards mapped_boards(void)
{
    Boards boards = {0};
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    for (unsigned long start, end; fgets(line, sizeof line, maps);) {
        if (strstr(line, "rucx-board") && sscanf(line, "%lx-%lx", &start, &end) == 2) {
            boards.count++;
            boards.bytes += end - start;
        }
    }
    fclose(maps);
    return boards;
}

/* The argument is each rank's budget in KiB. A board has control words beside the data. */
static void many_communicators_keep_within_the_budget_and_give_it_back(void)
{
    enum { MANY = 2000, MOST_CONTROL = 12 * KIB };
    static MPI_Comm comms[MANY];
    long budget = atol(case_args[0]) * KIB, first_count = 0;
    for (int pass = 0; pass < 2; pass++) {
        STEP("pass %d", pass);
        for (int i = 0; i < MANY; i++) {
            MPI_Comm_dup(WORLD, &comms[i]);
            check_sum(comms[i], i);
        }
        Boards boards = mapped_boards();
        CHECK(boards.count > 10 && boards.count <= budget / (16 * KIB));
        CHECK(boards.bytes <= (budget + boards.count * MOST_CONTROL) * size);
        first_count = pass == 0 ? boards.count : first_count;
        CHECK(boards.count >= first_count - 2);
        for (int i = 0; i < MANY; i++)
            MPI_Comm_free(&comms[i]);
        /* The world keeps one for its own calls, and one for its constructors. */
        CHECK(mapped_boards().count <= 2);
    }
}

static void *run_collectives(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument, copy;
    for (int round = 0; round < 60; round++) {
        int len = SIZES[round % 3], root = round % size, largest = round + rank;
        uint64_t seed = MPI_Comm_c2f(comm) + round;
        MPI_Request request;
        MPI_Bcast(&seed, 1, MPI_UINT64_T, root, comm);
        Buffer data = rank == root ? filled(len, seed) : blank(len);
        MPI_Ibcast(BYTES(data), root, comm, &request);
        MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_INT, MPI_MAX, comm);
        CHECK_EQ(largest, round + size - 1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_AND_RELEASE(data, seed);
        if (round % 20 == 0) {
            MPI_Comm_dup(comm, &copy);
            check_sum(copy, round);
            MPI_Comm_free(&copy);
        }
    }
    return NULL;
}

static void threads_run_collectives_on_communicators_of_their_own(void)
{
    enum { THREADS = 3 };
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, run_collectives, &comms[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

static void one_sum(void)
{
    check_sum(WORLD, 1);
}

CASES(CASE(duplicates_may_be_pending_beside_any_collective),
      CASE(many_communicators_keep_within_the_budget_and_give_it_back),
      CASE(threads_run_collectives_on_communicators_of_their_own), CASE(one_sum))
