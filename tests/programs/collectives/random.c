/* Seeded random collectives, compared with arithmetic.
 *
 * The arguments are a seed, the number of rounds, and the KiB of the longest buffer. */
#include "calls.h"

#include <sched.h>

enum { MOST_OPEN = 5, BATCHES = 4 };

static int most_words, calls_made;

static int any_words(void)
{
    int bounds[] = {2, 8, 16, 64, 256, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 64 * KIB};
    int bound = bounds[below(&common_dice, COUNT_OF(bounds))];
    if (bound > most_words || below(&common_dice, 40) == 0)
        bound = most_words;
    return below(&common_dice, bound);
}

static Call *any_call(const Group *group, Form form)
{
    static const int grains[] = {1, 1, 2, 6, 6, 4098};
    Call *call = calloc(1, sizeof *call);
    call->group = group;
    call->form = form;
    call->number = calls_made++;
    call->seed = mix(common_dice, 1);
    call->routine = below(&common_dice, ROUTINE_COUNT);
    call->pattern = routines[call->routine].pattern;
    call->traits = routines[call->routine].traits;
    call->operation = below(&common_dice, OPERATIONS);
    call->root = below(&common_dice, group->members);
    call->is_in_place = below(&common_dice, 3) == 0 && call->pattern > ONE_TO_ALL &&
                        !(call->traits & AMONG_NEIGHBORS);
    int words = any_words(), grain = grains[below(&common_dice, COUNT_OF(grains))];
    bool has_one_block =
        call->traits & REDUCES ? call->pattern != EXCHANGES : call->routine == Bcast;
    if (!has_one_block && words > most_words / group->members)
        words = most_words / group->members;
    call->grain = grain <= words ? grain : 1;
    call->grains = words / call->grain;
    make_call(call);
    return call;
}

static void run_blocking_call(const Group *group)
{
    Call *call = any_call(group, BLOCKING);
    check_sides(call);
    free_call(call);
}

static void complete(Call *call)
{
    name_step(call);
    if (below(&own_dice, 4) == 0)
        while (!is_complete(call->request))
            sched_yield();
    CHECK_EQ(MPI_Wait(&call->request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    check_sides(call);
}

/* Each rank starts the persistent calls, and awaits all, in an order of its own. */
static void run_batch(const Group *group)
{
    Call *calls[MOST_OPEN];
    int order[MOST_OPEN], open = 0;
    for (int left = 1 + below(&common_dice, MOST_OPEN); left > 0; left--) {
        Form form = below(&common_dice, FORMS);
        if (form == BLOCKING)
            run_blocking_call(group);
        else
            calls[open++] = any_call(group, form);
    }
    for (int pass = 0, passes = 1 + below(&common_dice, 3); pass < passes; pass++) {
        shuffle(&own_dice, order, open);
        for (int i = 0; i < open; i++) {
            if (calls[order[i]]->form != PERSISTENT)
                continue;
            if (pass > 0)
                fill_sides(calls[order[i]]);
            CHECK_EQ(MPI_Start(&calls[order[i]]->request), MPI_SUCCESS);
        }
        if (below(&common_dice, 2))
            run_blocking_call(group);
        shuffle(&own_dice, order, open);
        for (int i = 0; i < open; i++)
            complete(calls[order[i]]);
    }
    for (int i = 0; i < open; i++)
        free_call(calls[i]);
}

/* Every other round is on the world. The others split it in two at each place in turn. */
static void collectives_agree_with_arithmetic(void)
{
    uint64_t seed = strtoull(case_args[0], NULL, 0);
    most_words = atoi(case_args[2]) * KIB / sizeof(Word);
    CHECK(size <= MOST_RANKS);
    own_dice = mix(~seed, rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < atoi(case_args[1]); round++) {
        Group group = {.comm = WORLD};
        common_dice = mix(seed, round);
        if (round % 2) {
            int order[MOST_RANKS], first_size = size - round / 2 % size;
            shuffle(&common_dice, order, size);
            MPI_Comm_split(WORLD, order[rank] < first_size, order[rank], &group.comm);
        }
        MPI_Comm_rank(group.comm, &group.me);
        MPI_Comm_size(group.comm, &group.members);
        make_topology(&group);
        for (int batch = 0; batch < BATCHES; batch++)
            run_batch(&group);
        MPI_Comm_free(&group.topology);
        if (group.comm != WORLD)
            MPI_Comm_free(&group.comm);
    }
}

CASES(CASE(collectives_agree_with_arithmetic))
