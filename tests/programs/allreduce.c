/* Short reductions, which rucx carries out itself for a pair and where the ranks share cores. */
#include "common.h"

#include <signal.h>

enum { ROUNDS = 100, WORDS = 40 };

static void sums_of_one_word(void)
{
    for (int64_t round = 0; round < ROUNDS; round++) {
        int64_t term = round + rank, sum;
        MPI_Allreduce(&term, &sum, 1, MPI_INT64_T, MPI_SUM, WORLD);
        CHECK_EQ(sum, size * round + size * (size - 1) / 2);
    }
}

/* The lengths lie on both sides of the longest that rucx takes. */
static void check_lengths(MPI_Comm comm)
{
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

static void check_types(MPI_Comm comm)
{
    int me, members;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);

    /* The order of these terms shows in the last bits of their sum. */
    double term = 1.0 / (3 + 7 * me), sums[members];
    MPI_Allreduce(&term, &sums[me], 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, sums, 1, MPI_DOUBLE, comm);
    CHECK(sums[0] >= 1.0 / 3 && sums[me] == sums[0]);

    long double wide = me;
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_MAX, comm);
    CHECK(wide == members - 1);

    int tie[] = {me > 0, me};
    MPI_Allreduce(MPI_IN_PLACE, tie, 1, MPI_2INT, MPI_MAXLOC, comm);
    CHECK_EQ(tie[1], members > 1);

    struct { double value; int place; } gapped[] = {{-me, me}, {me, me}};
    MPI_Allreduce(MPI_IN_PLACE, gapped, 2, MPI_DOUBLE_INT, MPI_MINLOC, comm);
    CHECK(gapped[0].place == members - 1 && gapped[1].place == 0);
}

static void every_length_and_type_on_every_number_of_ranks(void)
{
    for (int members = size; members > 0; members--) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, rank < members ? 0 : MPI_UNDEFINED, -rank, &comm);
        if (comm == MPI_COMM_NULL)
            continue;
        check_lengths(comm);
        check_types(comm);
        MPI_Comm_free(&comm);
    }
}

/* mpirun's exit status says nothing once a rank has died, and MPI_Finalize would wait for it. */
static void every_survivor_learns_of_a_death(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    sums_of_one_word();
    if (rank == size - 1)
        raise(SIGKILL);
    int term = 1;
    CHECK(MPI_Allreduce(MPI_IN_PLACE, &term, 1, MPI_INT, MPI_SUM, WORLD) != MPI_SUCCESS);
    puts("the call failed");
    fflush(stdout);
    announce("failed", rank);
    for (int survivor = 0; survivor < size - 1; survivor++)
        await("failed", survivor);
    _exit(0);
}

CASES(CASE(sums_of_one_word), CASE(every_length_and_type_on_every_number_of_ranks),
      CASE(every_survivor_learns_of_a_death))
