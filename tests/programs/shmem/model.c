/* A seeded random sequence of puts, gets and atomics, checked against plain arrays.
 *
 * Every PE plays all PEs' sequences on its model of all memory, and calls the library for its own.
 * In an epoch each cell belongs to one origin. An origin asks for no more order than OpenSHMEM
 * requires: a fence between overlapping writes, and a quiet where a get is involved. */
#include "common.h"

enum { CELL = 64 * KIB, EPOCHS = 12, STEPS = 3000, MAX_PENDING = 48 };

static uint8_t *model;
static uint64_t random_state;
static shmem_ctx_t ctx;

static uint64_t random_word(void)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state ^ random_state >> 32) * 0x9e3779b97f4a7c15;
}

static int below(int limit)
{
    return (random_word() >> 33) % limit;
}

static uint8_t *modelled(int pe, int place)
{
    return model + (size_t)(pe * PLACES + place) * size * CELL;
}

/* Operations that have not been completed */

typedef struct {
    /* The bytes in the model, which stand for a PE and an address. */
    const uint8_t *bytes;
    int len;
    bool is_get, is_fenced;
    /* Set for a nonblocking operation. */
    Buffer buffer;
} Pending;

static Pending pending[MAX_PENDING];
static int pending_count;

static void complete(void)
{
    ON(ctx, quiet);
    for (Pending *op = pending; op < pending + pending_count; op++) {
        if (op->is_get)
            CHECK(memcmp(op->buffer.data, op->bytes, op->len) == 0);
        if (op->buffer.data)
            RELEASE(op->buffer);
    }
    pending_count = 0;
}

static void order_before(const uint8_t *bytes, int len, bool is_get)
{
    bool needs_fence = false, needs_quiet = pending_count == MAX_PENDING;
    for (Pending *op = pending; op < pending + pending_count; op++)
        if (op->bytes < bytes + len && bytes < op->bytes + op->len) {
            needs_quiet |= op->is_get != is_get;
            needs_fence |= !op->is_get && !op->is_fenced;
        }
    if (needs_quiet) {
        complete();
    } else if (needs_fence) {
        ON(ctx, fence);
        for (int i = 0; i < pending_count; i++)
            pending[i].is_fenced = true;
    }
}

/* One step */

typedef struct {
    /* Whether this PE is the origin. */
    bool is_own;
    int pe;
    uint8_t *symmetric, *modelled;
} Target;

/* Most operations are short and near the start of the cell, so that they often overlap. */
static Target within(Target cell, int len, int alignment)
{
    int room = CELL - len, offset = below((below(4) && room > 256 ? 256 : room) + 1);
    offset -= offset % alignment;
    return (Target){cell.is_own, cell.pe, cell.symmetric + offset, cell.modelled + offset};
}

static int random_length(void)
{
    return below((below(20) ? 2 << below(9) : CELL) + 1);
}

static void put(Target cell, bool blocking)
{
    int len = random_length();
    Target to = within(cell, len, 1);
    uint64_t seed = random_word();
    if (to.is_own) {
        order_before(to.modelled, len, false);
        Buffer out = filled(len, seed);
        if (blocking) {
            ON(ctx, putmem, to.symmetric, out.data, len, to.pe);
            RELEASE(out);
            out = (Buffer){0};
        } else {
            ON(ctx, putmem_nbi, to.symmetric, out.data, len, to.pe);
        }
        pending[pending_count++] = (Pending){to.modelled, len, .buffer = out};
    }
    fill(to.modelled, len, seed);
}

static void get(Target cell, bool blocking)
{
    int len = random_length();
    Target from = within(cell, len, 1);
    if (!from.is_own)
        return;
    order_before(from.modelled, len, true);
    Buffer in = blank(len);
    if (blocking) {
        ON(ctx, getmem, in.data, from.symmetric, len, from.pe);
        CHECK(memcmp(in.data, from.modelled, len) == 0);
        RELEASE(in);
    } else {
        ON(ctx, getmem_nbi, in.data, from.symmetric, len, from.pe);
        pending[pending_count++] = (Pending){from.modelled, len, .is_get = true, .buffer = in};
    }
}

enum { ADD, AND, OR, XOR, SWAP, COMPARE_SWAP, OPERATIONS };

#define APPLY(name, fetching_name, ...) \
    (fetches ? CHECK_EQ(ON(ctx, fetching_name, word, __VA_ARGS__, at.pe), old) \
             : (void)ON(ctx, name, word, __VA_ARGS__, at.pe))

#define DEFINE_ATOMIC(name, type) \
    static void atomic_##name(Target cell, bool fetches) \
    { \
        Target at = within(cell, sizeof(type), sizeof(type)); \
        type *word = (type *)at.symmetric, old, value = random_word(); \
        memcpy(&old, at.modelled, sizeof old); \
        type guess = below(2) ? old : value; \
        const type results[] = {old + value, old & value, old | value, old ^ value, value, \
                                guess == old ? value : old}; \
        int operation = below(OPERATIONS); \
        if (at.is_own) { \
            order_before(at.modelled, sizeof old, false); \
            switch (operation) { \
            case ADD: APPLY(name##_atomic_add, name##_atomic_fetch_add, value); break; \
            case AND: APPLY(name##_atomic_and, name##_atomic_fetch_and, value); break; \
            case OR: APPLY(name##_atomic_or, name##_atomic_fetch_or, value); break; \
            case XOR: APPLY(name##_atomic_xor, name##_atomic_fetch_xor, value); break; \
            case SWAP: APPLY(name##_atomic_set, name##_atomic_swap, value); break; \
            default: APPLY(name##_atomic_compare_swap, name##_atomic_compare_swap, guess, value); \
            } \
            pending[pending_count++] = (Pending){at.modelled, .len = sizeof old}; \
        } \
        memcpy(at.modelled, &results[operation], sizeof old); \
    }

DEFINE_ATOMIC(uint, unsigned)
DEFINE_ATOMIC(ulong, unsigned long)

static void play(int origin, int epoch)
{
    static void (*const kinds[])(Target, bool) = {put, put, get, atomic_uint, atomic_ulong};
    size_t cell = (size_t)(origin + epoch) % size * CELL;
    for (int step = 0; step < STEPS / size; step++) {
        int pe = below(size), place = below(PLACES), kind = below(COUNT_OF(kinds));
        STEP("epoch %d, step %d, kind %d, %s on PE %d", epoch, step, kind, place_at(place).name,
             pe);
        Target target = {origin == rank, pe, (uint8_t *)place_at(place).base + cell,
                         modelled(pe, place) + cell};
        kinds[kind](target, below(2));
    }
}

/* The argument is the seed. */
static void random_sequence(void)
{
    random_state = strtoull(case_args[0], NULL, 10);
    model = calloc((size_t)size * PLACES * size, CELL);
    FOR_EACH_PLACE(place)
        reset(place.base, 0, size * CELL);

    shmem_ctx_t own = new_context(0);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        ctx = epoch % 2 ? own : NO_CONTEXT;
        for (int origin = 0; origin < size; origin++)
            play(origin, epoch);
        complete();
        shmem_barrier_all();
        for (int place = 0; place < PLACES; place++)
            CHECK(memcmp(place_at(place).base, modelled(rank, place), size * CELL) == 0);
        shmem_barrier_all();
    }
    shmem_ctx_destroy(own);
}

SHMEM_CASES(CASE(random_sequence))
