/* Every atomic operation, alone and under contention. */
#include "common.h"

#include <sched.h>

/* Both halves differ, and the top bit of each is set, so a lost or extended half shows. */
#define A 0x89abcdeff1234567
#define B 0xf0f0ff00c3a5960f

/* An origin's own word on a target, between two that must stay untouched. */
typedef struct {
    uint64_t before, word, after;
} Cell;

/* Completes a routine that fetches nothing, and reads the word without atomics. */
#define CHECK_WORD(type, expected) \
    do { \
        type seen; \
        ON(ctx, quiet); \
        shmem_getmem(&seen, word, sizeof seen, pe); \
        CHECK(seen == (type)(expected)); \
    } while (0)

#define DEFINE_SEQUENCE(name, type, body) \
    static size_t name(shmem_ctx_t ctx, void *address, int pe) \
    { \
        type *word = address, a = (type)A, b = (type)B; \
        body; \
        return sizeof(type); \
    }

#define EXTENDED(type, call, set, fetch, swap) \
    call(set, word, a, pe); \
    CHECK_WORD(type, a); \
    CHECK(call(fetch, word, pe) == a); \
    CHECK(call(swap, word, b, pe) == a); \
    CHECK_WORD(type, b)

/* Starts at all ones, so that the first carry would run into the next word. */
#define STANDARD(type, call, inc, fetch_inc, add, fetch_add, compare_swap) \
    shmem_putmem(word, &(type){-1}, sizeof(type), pe); \
    shmem_quiet(); \
    call(inc, word, pe); \
    CHECK_WORD(type, 0); \
    CHECK(call(fetch_inc, word, pe) == 0); \
    call(add, word, a, pe); \
    CHECK_WORD(type, A + 1); \
    CHECK(call(fetch_add, word, b, pe) == (type)(A + 1)); \
    type sum = (type)(A + 1 + B), top = (type)(1ull << (8 * sizeof(type) - 1)); \
    CHECK(call(compare_swap, word, sum ^ 1, a, pe) == sum); \
    CHECK(call(compare_swap, word, sum ^ top, a, pe) == sum); \
    CHECK(call(compare_swap, word, sum, b, pe) == sum); \
    CHECK_WORD(type, B)

#define BITWISE_OPERATION(name, type, operation, operator) \
    shmem_putmem(word, &a, sizeof a, pe); \
    shmem_quiet(); \
    ON(ctx, name##_atomic_##operation, word, b, pe); \
    CHECK_WORD(type, A operator B); \
    CHECK(ON(ctx, name##_atomic_fetch_##operation, word, (type)(B >> 3), pe) == \
          (type)(A operator B)); \
    CHECK_WORD(type, A operator B operator(B >> 3))

#define CURRENT(routine, ...) ON(ctx, routine, __VA_ARGS__)
#define DEPRECATED(routine, ...) shmem_##routine(__VA_ARGS__)

#define DEFINE_extended(name, type) \
    DEFINE_SEQUENCE(extended_##name, type, \
                    EXTENDED(type, CURRENT, name##_atomic_set, name##_atomic_fetch, \
                             name##_atomic_swap))
#define DEFINE_standard(name, type) \
    DEFINE_SEQUENCE(standard_##name, type, \
                    STANDARD(type, CURRENT, name##_atomic_inc, name##_atomic_fetch_inc, \
                             name##_atomic_add, name##_atomic_fetch_add, \
                             name##_atomic_compare_swap))
#define DEFINE_bitwise(name, type) \
    DEFINE_SEQUENCE(bitwise_##name, type, BITWISE_OPERATION(name, type, and, &); \
                    BITWISE_OPERATION(name, type, or, |); BITWISE_OPERATION(name, type, xor, ^))
#define DEFINE_old_extended(name, type) \
    DEFINE_SEQUENCE(old_extended_##name, type, ctx = NO_CONTEXT; \
                    EXTENDED(type, DEPRECATED, name##_set, name##_fetch, name##_swap))
#define DEFINE_old_standard(name, type) \
    DEFINE_SEQUENCE(old_standard_##name, type, ctx = NO_CONTEXT; \
                    STANDARD(type, DEPRECATED, name##_inc, name##_finc, name##_add, name##_fadd, \
                             name##_cswap))

#define SIGNED(X, family) X(family, int, int) X(family, long, long) X(family, longlong, long long)
#define UNSIGNED(X, family) \
    X(family, uint, unsigned) X(family, ulong, unsigned long) \
    X(family, ulonglong, unsigned long long)
#define REAL(X, family) X(family, float, float) X(family, double, double)
#define EXACT(X, family) \
    X(family, int32, int32_t) X(family, int64, int64_t) \
    X(family, uint32, uint32_t) X(family, uint64, uint64_t)
#define SEQUENCES(X) \
    SIGNED(X, extended) UNSIGNED(X, extended) REAL(X, extended) \
    SIGNED(X, standard) UNSIGNED(X, standard) \
    SIGNED(X, bitwise) UNSIGNED(X, bitwise) EXACT(X, bitwise) \
    SIGNED(X, old_extended) REAL(X, old_extended) SIGNED(X, old_standard)

#define DEFINE(family, name, type) DEFINE_##family(name, type)
#define LIST(family, name, type) {#family " " #name, family##_##name},

SEQUENCES(DEFINE)
static const struct {
    const char *name;
    /* Returns the size of its word. */
    size_t (*run)(shmem_ctx_t ctx, void *word, int pe);
} sequences[] = {SEQUENCES(LIST)};

static void every_sequence(Place place, shmem_ctx_t ctx)
{
    Cell *cells = place.base, seen;
    reset(cells, UNTOUCHED, 2 * COUNT_OF(sequences) * sizeof(Cell));
    for (int i = 0; i < 2 * COUNT_OF(sequences); i++) {
        int pe = i % 2 ? next : rank;
        STEP("%s, %s, %s, PE %d", sequences[i / 2].name, place.name, context_name(ctx), pe);
        size_t width = sequences[i / 2].run(ctx, &cells[i].word, pe);
        shmem_getmem(&seen, &cells[i], sizeof seen, pe);
        CHECK_UNTOUCHED((uint8_t *)&seen.before, sizeof seen.before);
        CHECK_UNTOUCHED((uint8_t *)&seen.word + width, 2 * sizeof seen.word - width);
    }
}

static void every_routine(void)
{
    on_each_place_and_context(every_sequence);
}

/* Open MPI keeps the result in four bytes of its stack, next to its stack protector's canary. */
static void narrow_compare_swap_spares_the_stack(void)
{
    FOR_EACH_PLACE(place) {
        int *words = place.base;
        reset(words, 0xff, 3 * sizeof *words);
        for (int value = -1; value < 100; value++)
            CHECK_EQ(shmem_int_atomic_compare_swap(&words[1], value, value + 1, next), value);
        shmem_barrier_all();
        CHECK(words[0] == -1 && words[1] == 100 && words[2] == -1);
    }
}

/* The owner takes part, so each word sees every path that the job has. */
static void contended_words_lose_no_update(void)
{
    typedef struct {
        long tickets, ticket_sum, added, swapped, swapped_sum;
        unsigned long toggled;
        int halves[2];
    } Words;
    const long rounds = 4000 / size, total = rounds * size;
    FOR_EACH_PLACE(place) {
        STEP("%s", place.name);
        Words *words = place.base;
        reset(words, 0, sizeof *words);
        for (int owner = 0; owner < size && owner < 2; owner++) {
            long tickets = 0, swapped = 0;
            for (long i = 0; i < rounds; i++) {
                tickets += shmem_long_atomic_fetch_inc(&words->tickets, owner);
                swapped += shmem_long_atomic_swap(&words->swapped, rank * rounds + i + 1, owner);
                shmem_long_atomic_add(&words->added, 3, owner);
                shmem_int_atomic_inc(&words->halves[i % 2], owner);
                shmem_ulong_atomic_xor(&words->toggled, 1ul << rank, owner);
                /* A PE with a fast path would be done before a slow one had begun. */
                while (i % 64 == 0 && shmem_long_atomic_fetch(&words->tickets, owner) < i * size)
                    sched_yield();
            }
            shmem_long_atomic_add(&words->ticket_sum, tickets, owner);
            shmem_long_atomic_add(&words->swapped_sum, swapped, owner);
            shmem_barrier_all();
        }
        if (rank < 2) {
            CHECK_EQ(words->tickets, total);
            CHECK_EQ(words->ticket_sum, total * (total - 1) / 2);
            CHECK_EQ(words->swapped_sum + words->swapped, total * (total + 1) / 2);
            CHECK_EQ(words->added, 3 * total);
            CHECK_EQ(words->halves[0] + words->halves[1], total);
            CHECK_EQ(words->toggled, rounds % 2 ? (1ul << size) - 1 : 0);
        }
    }
}

static void contended_compare_swap_has_one_winner(void)
{
    enum { ROUNDS = 200 };
    FOR_EACH_PLACE(place) {
        long *counter = place.base, guess = 0;
        reset(counter, 0, sizeof *counter);
        for (int won = 0; won < ROUNDS;) {
            long seen = shmem_long_atomic_compare_swap(counter, guess, guess + 1, 0);
            won += seen == guess;
            guess = seen + (seen == guess);
        }
        shmem_barrier_all();
        CHECK_EQ(shmem_long_g(counter, 0), ROUNDS * size);
    }
}

SHMEM_CASES(CASE(every_routine), CASE(narrow_compare_swap_spares_the_stack),
            CASE(contended_words_lose_no_update), CASE(contended_compare_swap_has_one_winner))
