/* A random collective call, and what its buffers must hold afterwards. */
#ifndef CALLS_H
#define CALLS_H

#include "layouts.h"
#include "topologies.h"

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } Form;

/* Who sends how many blocks to whom. */
typedef enum { NOTHING, ONE_TO_ALL, GATHERS, SCATTERS, ALL_GATHER, EXCHANGES } Pattern;

enum {
    /* The blocks differ in length. */
    V = 1,
    /* And in type. */
    W = 2,
    REDUCES = 4,
    AMONG_NEIGHBORS = 8,
};

/* Name, name after "MPI_I", pattern, traits, and the arguments before the communicator. */
#define ROUTINES(X) \
    X(Barrier, barrier, NOTHING, 0, ) \
    X(Bcast, bcast, ONE_TO_ALL, 0, REGULAR(group->me == root ? out : in), root, ) \
    X(Gather, gather, GATHERS, 0, REGULAR(out), REGULAR(in), root, ) \
    X(Gatherv, gatherv, GATHERS, V, REGULAR(out), VARYING(in), root, ) \
    X(Scatter, scatter, SCATTERS, 0, REGULAR(out), REGULAR(in), root, ) \
    X(Scatterv, scatterv, SCATTERS, V, VARYING(out), REGULAR(in), root, ) \
    X(Allgather, allgather, ALL_GATHER, 0, REGULAR(out), REGULAR(in), ) \
    X(Allgatherv, allgatherv, ALL_GATHER, V, REGULAR(out), VARYING(in), ) \
    X(Alltoall, alltoall, EXCHANGES, 0, REGULAR(out), REGULAR(in), ) \
    X(Alltoallv, alltoallv, EXCHANGES, V, VARYING(out), VARYING(in), ) \
    X(Alltoallw, alltoallw, EXCHANGES, V | W, TYPED(out, starts), TYPED(in, starts), ) \
    X(Reduce, reduce, GATHERS, REDUCES, OPERANDS(counts[0]), root, ) \
    X(Allreduce, allreduce, ALL_GATHER, REDUCES, OPERANDS(counts[0]), ) \
    X(Scan, scan, ALL_GATHER, REDUCES, OPERANDS(counts[0]), ) \
    X(Exscan, exscan, ALL_GATHER, REDUCES, OPERANDS(counts[0]), ) \
    X(Reduce_scatter_block, reduce_scatter_block, EXCHANGES, REDUCES, OPERANDS(counts[0]), ) \
    X(Reduce_scatter, reduce_scatter, EXCHANGES, REDUCES | V, OPERANDS(counts), ) \
    X(Neighbor_allgather, neighbor_allgather, ALL_GATHER, AMONG_NEIGHBORS, REGULAR(out), \
      REGULAR(in), ) \
    X(Neighbor_allgatherv, neighbor_allgatherv, ALL_GATHER, AMONG_NEIGHBORS | V, REGULAR(out), \
      VARYING(in), ) \
    X(Neighbor_alltoall, neighbor_alltoall, EXCHANGES, AMONG_NEIGHBORS, REGULAR(out), \
      REGULAR(in), ) \
    X(Neighbor_alltoallv, neighbor_alltoallv, EXCHANGES, AMONG_NEIGHBORS | V, VARYING(out), \
      VARYING(in), ) \
    X(Neighbor_alltoallw, neighbor_alltoallw, EXCHANGES, AMONG_NEIGHBORS | V | W, \
      TYPED(out, wide_starts), TYPED(in, wide_starts), )

#define AS_NAME(name, ...) name,
typedef enum { ROUTINES(AS_NAME) ROUTINE_COUNT } Routine;

#define AS_ROW(name, lower, pattern, traits, ...) {#name, pattern, traits},
static const struct {
    const char *name;
    Pattern pattern;
    int traits;
} routines[] = {ROUTINES(AS_ROW)};

/* The send buffer or the receive buffer. */
typedef struct {
    /* What is passed to MPI. If that must ignore the side, the other arguments are garbage. */
    void *address;
    bool is_ignored;
    Word *words, *expected;
    int len, blocks;
    Origin origins[MOST_BLOCKS];
    Layout layouts[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    /* Displacements are in extents, and starts in bytes. */
    int counts[MOST_BLOCKS], displacements[MOST_BLOCKS], starts[MOST_BLOCKS];
    MPI_Aint wide_starts[MOST_BLOCKS];
} Side;

typedef struct {
    const Group *group;
    Routine routine;
    Pattern pattern;
    int traits;
    Form form;
    Operation operation;
    bool is_in_place;
    /* A block has up to `grains` times `grain` words. */
    int root, grain, grains;
    int number, starts;
    uint64_t seed;
    Side out, in;
    MPI_Request request;
} Call;

static void name_step(const Call *call)
{
    STEP("call %d: %s, form %d, start %d, %d x %d words, root %d, operation %d%s, member %d of %d",
         call->number, routines[call->routine].name, call->form, call->starts, call->grains,
         call->grain, call->root, call->operation, call->is_in_place ? ", in place" : "",
         call->group->me, call->group->members);
}

/* Arguments */

static int words_from(const Call *call, Origin origin)
{
    if (!(call->traits & V))
        return call->grains * call->grain;
    int key = origin.from * MOST_BLOCKS + origin.block;
    if (call->traits & REDUCES)
        key = origin.block;
    else if (call->pattern == EXCHANGES && call->is_in_place && origin.from > origin.block)
        key = origin.block * MOST_BLOCKS + origin.from;
    uint64_t dice = mix(call->seed, key);
    int most[] = {0, call->grains / 64, call->grains, call->grains};
    int bound = most[below(&dice, COUNT_OF(most))];
    return below(&dice, bound + 1) * call->grain;
}

static void add_block(Side *side, int from, int block)
{
    side->origins[side->blocks++] = (Origin){from, block};
}

static void list_blocks(Call *call)
{
    const Group *group = call->group;
    int me = group->me, members = group->members;
    bool is_root = me == call->root, is_local = call->traits & AMONG_NEIGHBORS;
    int sent[] = {[ONE_TO_ALL] = is_root, [GATHERS] = 1, [SCATTERS] = is_root * members,
                  [ALL_GATHER] = 1, [EXCHANGES] = is_local ? group->outdegree : members};
    for (int block = 0; block < sent[call->pattern]; block++)
        add_block(&call->out, me, block);

    int block = call->pattern == SCATTERS || call->pattern == EXCHANGES ? me : 0;
    if (is_local) {
        for (const Origin *source = group->sources; call->in.blocks < group->indegree; source++)
            add_block(&call->in, source->from, call->pattern == EXCHANGES ? source->block : 0);
    } else if (call->pattern == ONE_TO_ALL || call->pattern == SCATTERS) {
        if (!is_root || (call->pattern == SCATTERS && !call->is_in_place))
            add_block(&call->in, call->root, block);
    } else if (call->pattern > GATHERS || (call->pattern == GATHERS && is_root)) {
        for (int from = 0; from < (call->traits & REDUCES ? 1 : members); from++)
            add_block(&call->in, from, block);
    }
}

/* Blocks that have displacements lie in any order, with gaps between them. */
static void lay_out(const Call *call, Side *side, Layout layout, bool has_displacements)
{
    int order[MOST_BLOCKS], end = 0;
    shuffle(&own_dice, order, side->blocks);
    side->layouts[0] = layout;
    side->types[0] = layout.type;
    side->counts[0] = call->grains * call->grain / layout.width;
    for (int i = 0; i < side->blocks; i++) {
        int block = has_displacements ? order[i] : i;
        if (call->traits & W)
            layout = any_layout(call->grain);
        if (has_displacements)
            end += below(&own_dice, 3) * layout.extent;
        side->layouts[block] = layout;
        side->types[block] = layout.type;
        side->counts[block] = words_from(call, side->origins[block]) / layout.width;
        side->displacements[block] = end / layout.extent;
        side->wide_starts[block] = side->starts[block] = end * sizeof(Word);
        end += side->counts[block] * layout.extent + (call->traits & W ? 1 : 0);
    }
    side->len = GUARD + end + GUARD;
    side->words = malloc(side->len * sizeof(Word));
    side->expected = malloc(side->len * sizeof(Word));
    side->address = side->words + GUARD;
}

static void ignore(Side *side, void *address)
{
    side->is_ignored = true;
    side->address = address;
}

static void make_sides(Call *call)
{
    Side *out = &call->out, *in = &call->in;
    bool reduces = call->traits & REDUCES, varies = call->traits & V && !reduces;
    bool is_plain = reduces ? call->operation < OWN_SUM : call->traits & W;
    Layout sent = is_plain ? PLAIN_WORDS : any_layout(call->grain);
    list_blocks(call);
    lay_out(call, out, sent, varies && (call->pattern == SCATTERS || call->pattern == EXCHANGES));
    lay_out(call, in, is_plain || reduces ? sent : any_layout(call->grain),
            varies && call->pattern != SCATTERS);
    if (call->traits & AMONG_NEIGHBORS)
        return;
    if (out->blocks == 0)
        ignore(out, NULL);
    if (in->blocks == 0)
        ignore(in, call->pattern == SCATTERS ? MPI_IN_PLACE : NULL);
    else if (call->is_in_place && call->pattern != SCATTERS)
        ignore(out, MPI_IN_PLACE);
    /* The result replaces the start of the operands. */
    if (reduces && out->is_ignored)
        in->address = out->words + GUARD;
}

/* Contents */

static Word *word_at(const Side *side, Word *image, int block, int index)
{
    return &image[GUARD + side->starts[block] / 4 + place_of(&side->layouts[block], index)];
}

/* Writes what `ranks` members from `first.from` on send, combined. */
static void write_block(const Call *call, const Side *side, Word *image, int block, Origin first,
                        int ranks)
{
    uint64_t seeds[MOST_RANKS];
    for (int i = 0; i < ranks; i++)
        seeds[i] = mix(call->seed + call->starts, (first.from + i) * MOST_BLOCKS + first.block);
    for (int index = 0, len = ranks > 0 ? words_from(call, first) : 0; index < len; index++) {
        Word word = payload_word(index, seeds[0]);
        for (int i = 1; i < ranks; i++)
            word = combine(call->operation, word, payload_word(index, seeds[i]));
        *word_at(side, image, block, index) = word;
    }
}

static void fill_sides(Call *call)
{
    Side *out = &call->out, *in = &call->in;
    int me = call->group->me;
    bool reduces = call->traits & REDUCES, is_in_place = out->address == MPI_IN_PLACE;
    call->starts++;
    /* The two differ, so that a gap which is copied shows. */
    memset(out->words, UNTOUCHED + 1, out->len * sizeof(Word));
    memset(in->words, UNTOUCHED, in->len * sizeof(Word));
    for (int block = 0; block < out->blocks; block++) {
        if (is_in_place && !reduces)
            write_block(call, in, in->words, call->pattern == EXCHANGES ? block : me,
                        out->origins[block], 1);
        else
            write_block(call, out, out->words, block, out->origins[block], 1);
    }
    memcpy(out->expected, out->words, out->len * sizeof(Word));
    memcpy(in->expected, in->words, in->len * sizeof(Word));

    int members = call->group->members;
    int terms = call->routine == Scan ? me + 1 : call->routine == Exscan ? me : members;
    Side *result = reduces && is_in_place ? out : in;
    for (int block = 0; block < in->blocks; block++)
        if (in->origins[block].from != MPI_PROC_NULL)
            write_block(call, result, result->expected, block, in->origins[block],
                        reduces ? terms : 1);
}

static void check_side(const Side *side, const char *name)
{
    if (memcmp(side->words, side->expected, side->len * sizeof(Word)) == 0)
        return;
    int at = 0;
    while (side->words[at] == side->expected[at])
        at++;
    FAIL("word %d of the %s buffer (shape %d, width %d) is %#x, expected %#x", at - GUARD, name,
         side->layouts[0].shape, side->layouts[0].width, side->words[at], side->expected[at]);
}

static void check_sides(Call *call)
{
    Side *out = &call->out;
    name_step(call);
    /* Behind the result of a reduce-scatter in place, the operands may have become anything. */
    if (call->traits & REDUCES && call->pattern == EXCHANGES && call->is_in_place) {
        int total = 0;
        for (int block = 0; block < out->blocks; block++)
            total += words_from(call, out->origins[block]);
        for (int index = words_from(call, call->in.origins[0]); index < total; index++)
            *word_at(out, out->expected, 0, index) = *word_at(out, out->words, 0, index);
    }
    check_side(out, "send");
    check_side(&call->in, "receive");
}

/* The call itself */

#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define INIT(name) MPIX_##name##_init
#else
#define INIT(name) MPI_##name##_init
#endif

#define OR(side, value, garbage) ((side)->is_ignored ? garbage : (side)->value)
#define REGULAR(side) \
    (side)->address, OR(side, counts[0], -7), OR(side, types[0], MPI_DATATYPE_NULL)
#define VARYING(side) \
    (side)->address, OR(side, counts, NULL), OR(side, displacements, NULL), \
        OR(side, types[0], MPI_DATATYPE_NULL)
#define TYPED(side, starts) \
    (side)->address, OR(side, counts, NULL), OR(side, starts, NULL), OR(side, types, NULL)
#define OPERANDS(counts) out->address, in->address, out->counts, out->types[0], op

#define AS_CASE(name, lower, pattern, traits, ...) \
    case name: \
        if (call->form == BLOCKING) \
            return MPI_##name(__VA_ARGS__ comm); \
        if (call->form == NONBLOCKING) \
            return MPI_I##lower(__VA_ARGS__ comm, &call->request); \
        return INIT(name)(__VA_ARGS__ comm, MPI_INFO_NULL, &call->request);

static int invoke(Call *call, MPI_Op op)
{
    const Group *group = call->group;
    const Side *out = &call->out, *in = &call->in;
    MPI_Comm comm = call->traits & AMONG_NEIGHBORS ? group->topology : group->comm;
    int root = call->root;
    switch (call->routine) {
        ROUTINES(AS_CASE)
    default:
        abort();
    }
}

static void free_types(const Call *call, const Side *side)
{
    for (int block = 0; block < (call->traits & W ? side->blocks : 1); block++)
        if (side->layouts[block].shape != PLAIN)
            MPI_Type_free(&(MPI_Datatype){side->types[block]});
}

/* Makes the call, and frees its types and operation while any request is still open. */
static void make_call(Call *call)
{
    name_step(call);
    make_sides(call);
    fill_sides(call);
    bool reduces = call->traits & REDUCES;
    MPI_Op op = reduces ? make_op(call->operation, call->out.layouts[0]) : MPI_OP_NULL;
    call->request = MPI_REQUEST_NULL;
    CHECK_EQ(invoke(call, op), MPI_SUCCESS);
    free_types(call, &call->out);
    if (!reduces)
        free_types(call, &call->in);
    else if (call->operation >= OWN_SUM)
        MPI_Op_free(&op);
}

static void free_call(Call *call)
{
    if (call->form == PERSISTENT)
        MPI_Request_free(&call->request);
    free(call->out.words);
    free(call->out.expected);
    free(call->in.words);
    free(call->in.expected);
    free(call);
}

#endif
