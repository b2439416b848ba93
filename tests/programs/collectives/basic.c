/* The common collectives on the world. Open MPI's own components must pass most of these too. */
#include "../common.h"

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

static void check_short_lengths(MPI_Comm comm)
{
    enum { WORDS = 40 };
    int me, members;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    for (int words = 0; words <= WORDS; words++) {
        STEP("%d words among %d", words, members);
        uint64_t terms[WORDS + 1], result[WORDS + 1];
        fill((uint8_t *)terms, sizeof terms, me);
        memset(result, UNTOUCHED, sizeof result);
        MPI_Allreduce(terms, result, words, MPI_UINT64_T, MPI_BXOR, comm);
        CHECK_PAYLOAD((uint8_t *)terms, sizeof terms, me);
        CHECK_UNTOUCHED((uint8_t *)&result[words], sizeof result - 8 * words);
        MPI_Allreduce(MPI_IN_PLACE, terms, words, MPI_UINT64_T, MPI_BXOR, comm);
        for (int at = 0; at < words; at++) {
            uint64_t expected = 0;
            for (int member = 0; member < members; member++)
                expected ^= payload_word(at, member);
            CHECK(result[at] == expected && terms[at] == expected);
        }
    }
}

static void every_short_length_is_reduced_on_every_number_of_ranks(void)
{
    for (int members = size; members > 0; members--) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, rank < members ? 0 : MPI_UNDEFINED, -rank, &comm);
        if (comm == MPI_COMM_NULL)
            continue;
        check_short_lengths(comm);
        MPI_Comm_free(&comm);
    }
}

/* Rank 0 names one vector and the others as many bytes. */
static void a_broadcast_may_have_another_type_on_each_rank(void)
{
    for (int len = 3; len < 5 * MIB; len *= 3) {
        MPI_Datatype vector = strided_bytes(len);
        for (int root = 0; root < 2; root++) {
            STEP("%d bytes from %d", len, root);
            if (rank == 0) {
                Buffer expected = filled_strided(len, len);
                Buffer data = root == 0 ? filled_strided(len, len) : blank(2 * len);
                MPI_Bcast(data.data, 1, vector, root, WORLD);
                CHECK(memcmp(data.data, expected.data, data.len) == 0);
                RELEASE(data);
                RELEASE(expected);
            } else {
                Buffer data = rank == root ? filled(len, len) : blank(len);
                MPI_Bcast(BYTES(data), root, WORLD);
                CHECK_AND_RELEASE(data, len);
            }
        }
        MPI_Type_free(&vector);
    }
}

/* A schedule covers at most 32 MiB. */
static void a_vector_may_be_longer_than_a_schedule(void)
{
    enum { COUNT = 33 * MIB / 4 + 1 };
    int *terms = malloc(sizeof(int) * COUNT);
    for (int i = 0; i < COUNT; i++)
        terms[i] = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, terms, COUNT, MPI_INT, MPI_SUM, WORLD);
    check_sums(terms, COUNT, 0, size);
    if (rank != 1)
        memset(terms, 0, sizeof(int) * COUNT);
    MPI_Bcast(terms, COUNT, MPI_INT, 1, WORLD);
    check_sums(terms, COUNT, 0, size);
    free(terms);
}

/* In a periodic dimension of one or two ranks, both neighbours are the same. */
static void what_is_sent_left_arrives_from_the_right(void)
{
    MPI_Comm grid;
    int peers[4];
    MPI_Cart_create(WORLD, 2, (int[]){size, 1}, (int[]){true, true}, false, &grid);
    for (int i = 0; i < 2; i++)
        MPI_Cart_shift(grid, i, 1, &peers[2 * i], &peers[2 * i + 1]);
    for (int form = 0; form < 2; form++) {
        int out[4], in[4] = {-1, -1, -1, -1};
        for (int side = 0; side < 4; side++)
            out[side] = 10 * rank + side;
        nonblocking = form;
        COLLECTIVE(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT,
                   grid);
        for (int side = 0; side < 4; side++)
            CHECK_EQ(in[side], 10 * peers[side] + (side ^ 1));
    }
    MPI_Comm_free(&grid);
}

/* Each rank in turn starts a call and then stays outside MPI until all others have finished. */
static void a_call_completes_while_a_member_stays_outside_mpi(void)
{
    enum { COUNT = 3 * MIB / 4 };
    static int terms[COUNT];
    for (int round = 0; round < 3 * size; round++) {
        int absent = round % size, kind = round / size, root = kind == 1 ? absent : 0;
        STEP("round %d", round);
        for (int i = 0; i < COUNT; i++)
            terms[i] = i + rank;
        MPI_Request request;
        if (kind == 0)
            MPI_Iallreduce(MPI_IN_PLACE, terms, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
        else
            MPI_Ibcast(terms, COUNT, MPI_INT, root, WORLD, &request);
        for (int other = 0; rank == absent && other < size; other++)
            if (other != absent)
                await("finished", round * size + other);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        announce("finished", round * size + rank);
        if (kind == 0)
            check_sums(terms, COUNT, 0, size);
        else
            check_sums(terms, COUNT, root, 1);
    }
}

/* MPI forbids it, but Open MPI lets it pass, and mpi4py's `Iagree` relies on that. */
static void ranks_may_put_a_nonblocking_call_before_or_after_a_blocking_one(void)
{
    for (int round = 0; round < 40; round++) {
        STEP("round %d", round);
        int early = round, late = round * rank, all_early, all_late;
        MPI_Request request;
        if (rank == round % size)
            MPI_Iallreduce(&early, &all_early, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Allreduce(&late, &all_late, 1, MPI_INT, MPI_SUM, WORLD);
        if (rank != round % size)
            MPI_Iallreduce(&early, &all_early, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(all_early, round * size);
        CHECK_EQ(all_late, round * size * (size - 1) / 2);
    }
}

/* MPI forbids that too, and Open MPI does not check. */
static void a_root_may_gather_into_its_send_buffer_while_a_rank_is_late(void)
{
    int values[size];
    for (int round = 0; round < 8; round++) {
        values[0] = 100 * round + rank;
        usleep(rank == 0 ? 0 : 1000 * rank);
        MPI_Gather(values, 1, MPI_INT, values, 1, MPI_INT, 1, WORLD);
        for (int from = 0; from < size && rank == 1; from++)
            CHECK_EQ(values[from], 100 * round + from);
        MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

CASES(CASE(blocking_collectives_give_the_right_results),
      CASE(a_root_may_gather_into_its_send_buffer_while_a_rank_is_late),
      CASE(ranks_may_put_a_nonblocking_call_before_or_after_a_blocking_one),
      CASE(nonblocking_collectives_give_the_right_results),
      CASE(nonblocking_collective_advances_inside_a_blocking_call),
      CASE(every_short_length_is_reduced_on_every_number_of_ranks),
      CASE(a_broadcast_may_have_another_type_on_each_rank),
      CASE(a_vector_may_be_longer_than_a_schedule), CASE(what_is_sent_left_arrives_from_the_right),
      CASE(a_call_completes_while_a_member_stays_outside_mpi))
