/* The nonblocking atomics. */
#include "common.h"

#define BITWISE_ATOMICS(X) \
    X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) X(int32, int32_t) \
    X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t)
#define STANDARD_ATOMICS(X) \
    BITWISE_ATOMICS(X) X(int, int) X(long, long) X(longlong, long long) X(size, size_t) \
    X(ptrdiff, ptrdiff_t)
#define EXTENDED_ATOMICS(X) STANDARD_ATOMICS(X) X(float, float) X(double, double)

/* Each routine has a word of its own on the next PE. Words and results lie between others that must
 * stay as they are. */
#define ATOMICS(family, prefix, type, calls, ...) \
    static void family##_##prefix(Place place, shmem_ctx_t ctx) \
    { \
        const type first = (type)0x8123456789abcdef, x = (type)0x0ff00ff00ff00ff0; \
        const type expected[] = {__VA_ARGS__}; \
        type *word = place.base, old[2 * COUNT_OF(expected)] = {0}; \
        STEP("%s, %s, %s", place.name, context_name(ctx), __func__); \
        for (int i = 0; i < COUNT_OF(old); i++) \
            word[i] = first; \
        shmem_barrier_all(); \
        calls; \
        ON(ctx, quiet); \
        for (int i = 0; i < COUNT_OF(old); i++) \
            CHECK(old[i] == (i % 2 ? 0 : first)); \
        shmem_barrier_all(); \
        for (int i = 0; i < COUNT_OF(old); i++) \
            CHECK(word[i] == (i % 2 ? first : expected[i / 2])); \
    }
#define NBI(at, name, routine, ...) \
    ON(ctx, name##_atomic_##routine##_nbi, old + 2 * at, word + 2 * at, ##__VA_ARGS__, next)

#define EXTENDED(name, type) \
    ATOMICS(extended, name, type, (NBI(0, name, fetch), NBI(1, name, swap, x)), first, x)
#define STANDARD(name, type) \
    ATOMICS(standard, name, type, \
            (NBI(0, name, fetch_inc), NBI(1, name, fetch_add, x), \
             NBI(2, name, compare_swap, first, x), NBI(3, name, compare_swap, x, 1)), \
            first + 1, first + x, x, first)
#define LOGICAL(name, type) \
    ATOMICS(logical, name, type, \
            (NBI(0, name, fetch_and, x), NBI(1, name, fetch_or, x), NBI(2, name, fetch_xor, x)), \
            first & x, first | x, first ^ x)

EXTENDED_ATOMICS(EXTENDED)
STANDARD_ATOMICS(STANDARD)
BITWISE_ATOMICS(LOGICAL)

static void every_nonblocking_atomic(Place place, shmem_ctx_t ctx)
{
#define RUN_EXTENDED(name, type) extended_##name(place, ctx);
#define RUN_STANDARD(name, type) standard_##name(place, ctx);
#define RUN_LOGICAL(name, type) logical_##name(place, ctx);
    EXTENDED_ATOMICS(RUN_EXTENDED)
    STANDARD_ATOMICS(RUN_STANDARD)
    BITWISE_ATOMICS(RUN_LOGICAL)
}

static void nonblocking_atomics_of_every_type(void)
{
    shmem_barrier_all();
    on_each_place_and_context(every_nonblocking_atomic);
}

/* More than may wait in the engine at once. Together the PEs draw every ticket once. */
static void nonblocking_atomics_by_the_thousand(void)
{
    enum { DRAWS = 20 * 1000 };
    static long tickets[DRAWS];
    FOR_EACH_PLACE(place) {
        long *counter = place.base;
        uint8_t *drawn = (uint8_t *)(counter + 1);
        reset(counter, 0, sizeof *counter + DRAWS * size);
        for (int i = 0; i < DRAWS; i++)
            shmem_long_atomic_fetch_inc_nbi(&tickets[i], counter, size - 1);
        shmem_quiet();
        for (int i = 0; i < DRAWS; i++) {
            CHECK(tickets[i] >= 0 && tickets[i] < DRAWS * size);
            drawn[tickets[i]]++;
        }
        shmem_uint8_sum_reduce(SHMEM_TEAM_WORLD, drawn, drawn, DRAWS * size);
        for (int i = 0; i < DRAWS * size; i++)
            CHECK_EQ(drawn[i], 1);
    }
}
