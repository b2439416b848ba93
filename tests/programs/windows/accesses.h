/* One access: its effect on the model, its call, and the check of what it has fetched. */
#ifndef ACCESSES_H
#define ACCESSES_H

#include "layouts.h"

typedef enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, CALLS } Call;

static const char *const CALL_NAMES[] = {"put",            "get",          "accumulate",
                                         "get_accumulate", "fetch_and_op", "compare_and_swap"};

/* A buffer of the origin's, with guards. */
typedef struct {
    Layout layout;
    uint8_t *block, *address;
    size_t len;
} Side;

typedef struct {
    int number;
    Call call;
    Operation op;
    const Element *element;
    int factors[FACTORS];
    /* Of the operands. */
    uint64_t seed;
    int target;
    MPI_Aint displacement;
    Layout remote;
    /* It conflicts with an earlier access, which a flush must complete first. */
    bool follows_flush;
    Side operands, results;
    uint8_t compared[WIDEST_ELEMENT];
    /* The results, without gaps between elements. */
    uint8_t *expected;
    MPI_Request request;
    bool is_pending;
} Access;

static inline bool fetches(Call call)
{
    return call != PUT && call != ACCUMULATE;
}

static inline bool takes_one_element(Call call)
{
    return call >= FETCH_AND_OP;
}

/* `model` stands for the address of the remote layout. */
static void simulate(Access *access, uint8_t *model, bool is_own)
{
    const Element *element = access->element;
    if (is_own && fetches(access->call))
        access->expected = malloc((size_t)access->remote.elements * element->extent + 1);
    if (!is_own && access->op == NO_OP)
        return;
    for (int i = 0; i < access->remote.elements; i++) {
        uint8_t operand[WIDEST_ELEMENT] = {0}, *value = model + (ptrdiff_t)access->remote.places[i] * element->extent;
        if (access->expected)
            copy_value(element, value, access->expected + (size_t)i * element->extent);
        if (access->op == NO_OP)
            continue;
        make_value(element, access->seed, i, operand);
        if (access->call != COMPARE_AND_SWAP || memcmp(value, access->compared, element->extent) == 0)
            apply(element, access->op, operand, value);
    }
}

static Side any_side(const Access *access)
{
    int extent = access->element->extent, elements = access->remote.elements;
    bool is_plain = takes_one_element(access->call) || below(&own_dice, 3) == 0;
    /* Wide gaps in a long buffer would only cost time. */
    int room = elements < 4096 ? 27 * elements : 3 * elements;
    Side side = {.layout = any_layout(&own_dice, access->element, access->factors, room, is_plain)};
    size_t before = GUARD + (below(&own_dice, 8) == 0 ? below(&own_dice, 16) : 0);
    side.len = before + (size_t)side.layout.span * extent + GUARD;
    side.block = malloc(side.len);
    CHECK(side.block != NULL);
    memset(side.block, UNTOUCHED, side.len);
    side.address = side.block + before - (ptrdiff_t)side.layout.lowest * extent;
    commit_type(&side.layout);
    return side;
}

static inline uint8_t *value_in(const Side *side, const Element *element, int index)
{
    return side->address + (ptrdiff_t)side->layout.places[index] * element->extent;
}

/* Apart from the call, so that calls follow each other closely. */
static void prepare(Access *access)
{
    commit_type(&access->remote);
    /* MPI_NO_OP ignores these arguments. */
    access->operands.layout.type = MPI_DATATYPE_NULL;
    if (access->op != NO_OP) {
        access->operands = any_side(access);
        for (int i = 0; i < access->remote.elements; i++)
            make_value(access->element, access->seed, i, value_in(&access->operands, access->element, i));
    }
    if (fetches(access->call))
        access->results = any_side(access);
}

static void issue(Access *access, MPI_Win window, bool has_request)
{
#define LOCAL(side) access->side.address, access->side.layout.count, access->side.layout.type
#define REMOTE access->target, access->displacement, access->remote.count, access->remote.type
#define EITHER(plain, with_request, ...) \
    (has_request ? with_request(__VA_ARGS__, window, &access->request) : plain(__VA_ARGS__, window))
    MPI_Op op = OPS[access->op];
    access->request = MPI_REQUEST_NULL;
    switch (access->call) {
    case PUT:
        EITHER(MPI_Put, MPI_Rput, LOCAL(operands), REMOTE);
        break;
    case GET:
        EITHER(MPI_Get, MPI_Rget, LOCAL(results), REMOTE);
        break;
    case ACCUMULATE:
        EITHER(MPI_Accumulate, MPI_Raccumulate, LOCAL(operands), REMOTE, op);
        break;
    case GET_ACCUMULATE:
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, LOCAL(operands), LOCAL(results), REMOTE, op);
        break;
    case FETCH_AND_OP:
        MPI_Fetch_and_op(access->operands.address, access->results.address, access->element->handle,
                         access->target, access->displacement, op, window);
        break;
    default:
        MPI_Compare_and_swap(access->operands.address, access->compared, access->results.address,
                             access->element->handle, access->target, access->displacement, window);
    }
    access->is_pending = true;
    free_type(&access->operands.layout);
    free_type(&access->results.layout);
    free_type(&access->remote);
}

static void check_results(const Access *access)
{
    const Element *element = access->element;
    const char *problem = NULL;
    int i = 0;
    for (; i < access->remote.elements && !problem; i++) {
        uint8_t *actual = value_in(&access->results, element, i);
        const uint8_t *expected = access->expected + (size_t)i * element->extent;
        FOR_EACH_FIELD(field, element) {
            for (int at = field->offset; at < field->offset + field->width; at++) {
                if (at < field->offset + significant_bytes(field) && actual[at] != expected[at])
                    problem = "fetched a wrong value";
                actual[at] = UNTOUCHED;
            }
        }
    }
    const uint8_t *block = access->results.block;
    if (!problem && (block[0] != UNTOUCHED || memcmp(block, block + 1, access->results.len - 1) != 0))
        problem = "wrote into a gap of its result buffer";
    if (problem)
        FAIL("access %d, a %s with operation %d of %d x %s at member %d, %s (%d elements checked)", access->number,
             CALL_NAMES[access->call], access->op, access->remote.elements, element->name, access->target, problem, i);
}

/* Wipes the buffer too, so an access that still reads it delivers wrong bytes. */
static void free_side(Side *side)
{
    if (side->block)
        explicit_bzero(side->block, side->len);
    free(side->block);
    free(side->layout.places);
}

/* The access must be complete at its origin. Its results are checked before any further MPI call. */
static void retire(Access *access)
{
    if (fetches(access->call))
        check_results(access);
    free_side(&access->operands);
    free_side(&access->results);
    free(access->expected);
    free(access->remote.places);
    MPI_Wait(&access->request, MPI_STATUS_IGNORE);
    access->is_pending = false;
}

#endif
