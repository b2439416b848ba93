/* Open MPI's collectives, which are built from the PML's sends and receives. */
#include "common.h"

static bool nonblocking;

/* Runs MPI_Name, or MPI_Iname and a wait. */
#define COLLECTIVE(blocking_call, nonblocking_call, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        STEP(#blocking_call); \
        if (nonblocking) \
            nonblocking_call(__VA_ARGS__, &request); \
        else \
            blocking_call(__VA_ARGS__); \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } while (0)

static void move_blocks(int len, int root)
{
    Buffer block = rank == root ? filled(len, root) : blank(len), all = blank(size * len);
    COLLECTIVE(MPI_Bcast, MPI_Ibcast, BYTES(block), root, WORLD);
    CHECK_PAYLOAD(block.data, len, root);

    fill(block.data, len, rank);
    COLLECTIVE(MPI_Gather, MPI_Igather, BYTES(block), all.data, len, MPI_BYTE, root, WORLD);
    memset(block.data, 0, len);
    COLLECTIVE(MPI_Scatter, MPI_Iscatter, all.data, len, MPI_BYTE, BYTES(block), root, WORLD);
    CHECK_PAYLOAD(block.data, len, rank);

    memset(all.data, 0, all.len);
    COLLECTIVE(MPI_Allgather, MPI_Iallgather, BYTES(block), all.data, len, MPI_BYTE, WORLD);
    for (int peer = 0; peer < size; peer++)
        CHECK_PAYLOAD(all.data + peer * len, len, peer);

    Buffer returned = blank(size * len);
    COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, all.data, len, MPI_BYTE, returned.data, len, MPI_BYTE,
               WORLD);
    for (int peer = 0; peer < size; peer++)
        CHECK_PAYLOAD(returned.data + peer * len, len, rank);
    RELEASE(returned);
    RELEASE(all);
    RELEASE(block);
}

/* Rank r contributes i + r at index i. */
static void check_sums(const int *sums, int count, int first, int ranks)
{
    for (int i = 0; i < count; i++)
        CHECK_EQ(sums[i], (first + i) * ranks + ranks * (ranks - 1) / 2);
}

static void reduce(int count, int root)
{
    int *terms = malloc(sizeof(int) * count * size), *sums = malloc(sizeof(int) * count);
    for (int i = 0; i < count * size; i++)
        terms[i] = i + rank;
    COLLECTIVE(MPI_Reduce, MPI_Ireduce, terms, sums, count, MPI_INT, MPI_SUM, root, WORLD);
    if (rank == root)
        check_sums(sums, count, 0, size);
    COLLECTIVE(MPI_Scan, MPI_Iscan, terms, sums, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(sums, count, 0, rank + 1);
    COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, terms, sums, count, MPI_INT,
               MPI_SUM, WORLD);
    check_sums(sums, count, rank * count, size);
    COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, terms, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(terms, count, 0, size);
    free(terms);
    free(sums);
}

/* MPI_SHORT_INT is predefined and yet has a gap. */
static void locate_maxima(int count)
{
    struct {
        short value;
        int owner;
    } *pairs = calloc(count, sizeof *pairs);
    for (int i = 0; i < count; i++) {
        pairs[i].value = i % size == rank ? 100 : rank;
        pairs[i].owner = rank;
    }
    COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, pairs, count, MPI_SHORT_INT,
               MPI_MAXLOC, WORLD);
    for (int i = 0; i < count; i++)
        CHECK(pairs[i].value == 100 && pairs[i].owner == i % size);
    free(pairs);
}

static void hold_at_barrier(int round)
{
    if (rank == round % size) {
        usleep(2000);
        announce("entered", round);
    }
    COLLECTIVE(MPI_Barrier, MPI_Ibarrier, WORLD);
    CHECK(is_announced("entered", round));
}

static void run_all(void)
{
    for (int round = 0; round < COUNT_OF(SIZES); round++) {
        move_blocks(SIZES[round], round % size);
        reduce(SIZES[round] / 4, round % size);
        locate_maxima(SIZES[round] / 8);
        hold_at_barrier(round);
    }
}

static void blocking_collectives_give_the_right_results(void)
{
    run_all();
}

static void nonblocking_collectives_give_the_right_results(void)
{
    nonblocking = true;
    run_all();
}

/* The other ranks answer only after the reduction, which takes rank 0 several rounds. */
static void nonblocking_collective_advances_inside_a_blocking_call(void)
{
    enum { COUNT = LONG / 4 };
    static int terms[COUNT];
    for (int probes = 0; probes < 2; probes++) {
        for (int i = 0; i < COUNT; i++)
            terms[i] = i + rank;
        MPI_Request reduction;
        MPI_Iallreduce(MPI_IN_PLACE, terms, COUNT, MPI_INT, MPI_SUM, WORLD, &reduction);
        for (int peer = 1; rank == 0 && peer < size; peer++) {
            if (probes)
                MPI_Probe(peer, 0, WORLD, MPI_STATUS_IGNORE);
            recv_payload(TINY, peer, peer, 0, WORLD);
        }
        MPI_Wait(&reduction, MPI_STATUS_IGNORE);
        if (rank != 0)
            send_payload(TINY, rank, 0, 0, WORLD);
        check_sums(terms, COUNT, 0, size);
    }
}

CASES(CASE(blocking_collectives_give_the_right_results),
      CASE(nonblocking_collectives_give_the_right_results),
      CASE(nonblocking_collective_advances_inside_a_blocking_call))
