/* wait, wait_until and test, for every type and comparison. */
#include "common.h"

#define SIGNED_TYPES(X) \
    X(short, short) X(int, int) X(long, long) X(longlong, long long) \
    X(int32, int32_t) X(int64, int64_t) X(ptrdiff, ptrdiff_t)
#define UNSIGNED_TYPES(X) \
    X(ushort, unsigned short) X(uint, unsigned) X(ulong, unsigned long) \
    X(ulonglong, unsigned long long) X(uint32, uint32_t) X(uint64, uint64_t) X(size, size_t)

/* Values travel as 64 bits, which each type cuts to its own width. */
typedef struct {
    const char *name;
    int bits;
    void (*put)(void *word, uint64_t value, int pe);
    bool (*holds)(void *word, uint64_t value);
    int (*test)(void *word, int comparison, uint64_t value);
    void (*wait_until)(void *word, int comparison, uint64_t value);
} Type;

#define DEFINE(name, type) \
    static void put_##name(void *word, uint64_t value, int pe) \
    { \
        shmem_##name##_p(word, (type)value, pe); \
    } \
    static bool holds_##name(void *word, uint64_t value) \
    { \
        return *(volatile type *)word == (type)value; \
    } \
    static int test_##name(void *word, int comparison, uint64_t value) \
    { \
        return shmem_##name##_test(word, comparison, (type)value); \
    } \
    static void wait_##name(void *word, int comparison, uint64_t value) \
    { \
        shmem_##name##_wait_until(word, comparison, (type)value); \
    }
#define LIST(name, type) \
    {#name, 8 * sizeof(type), put_##name, holds_##name, test_##name, wait_##name},

SIGNED_TYPES(DEFINE)
UNSIGNED_TYPES(DEFINE)
static const Type signed_types[] = {SIGNED_TYPES(LIST)}, unsigned_types[] = {UNSIGNED_TYPES(LIST)};

enum { BELOW, EQUAL, ABOVE, ORDERS };

static const struct {
    int code;
    bool is_met[ORDERS];
} comparisons[] = {
    {SHMEM_CMP_EQ, {0, 1, 0}}, {SHMEM_CMP_NE, {1, 0, 1}}, {SHMEM_CMP_GT, {0, 0, 1}},
    {SHMEM_CMP_GE, {0, 1, 1}}, {SHMEM_CMP_LT, {1, 0, 0}}, {SHMEM_CMP_LE, {1, 1, 0}},
};

/* A put goes round the ring from PE 0, so that every PE starts to wait before it arrives. */
static void check_wait(const Type *type, uint64_t *word, int comparison, uint64_t operand,
                       uint64_t awaited)
{
    if (rank == 0)
        type->put(word, awaited, next);
    type->wait_until(word, comparison, operand);
    CHECK(type->holds(word, awaited));
    CHECK_EQ(type->test(word, comparison, operand), 1);
    if (rank != 0)
        type->put(word, awaited, next);
}

/* Takes each comparison from each value that fails it to each that meets it. */
static void check_type(const Type *type, const uint64_t values[ORDERS])
{
    FOR_EACH_PLACE(place) {
        uint64_t(*words)[ORDERS * ORDERS] = place.base;
        reset(words, UNTOUCHED, COUNT_OF(comparisons) * sizeof *words);
        for (int i = 0; i < COUNT_OF(comparisons); i++)
            for (int pair = 0; pair < ORDERS * ORDERS; pair++) {
                int from = pair / ORDERS;
                STEP("%s, %s, comparison %d, value %d", type->name, place.name, i, from);
                type->put(&words[i][pair], values[from], rank);
                shmem_quiet();
                CHECK_EQ(type->test(&words[i][pair], comparisons[i].code, values[EQUAL]),
                         comparisons[i].is_met[from]);
            }
        shmem_barrier_all();
        for (int i = 0; i < COUNT_OF(comparisons); i++)
            for (int pair = 0; pair < ORDERS * ORDERS; pair++) {
                int from = pair / ORDERS, to = pair % ORDERS;
                STEP("%s, %s, comparison %d, value %d to %d", type->name, place.name, i, from, to);
                if (!comparisons[i].is_met[from] && comparisons[i].is_met[to])
                    check_wait(type, &words[i][pair], comparisons[i].code, values[EQUAL],
                               values[to]);
            }
    }
}

/* The values differ only in their upper halves, so a comparison of the wrong width shows. */
static void every_comparison(void)
{
    for (int i = 0; i < COUNT_OF(signed_types); i++) {
        uint64_t step = 1ull << (signed_types[i].bits - 4);
        check_type(&signed_types[i], (uint64_t[]){-step, 0, step});
    }
    for (int i = 0; i < COUNT_OF(unsigned_types); i++) {
        uint64_t step = 1ull << (unsigned_types[i].bits - 4);
        check_type(&unsigned_types[i], (uint64_t[]){step, 2 * step, 3 * step});
    }
}

#define CHECK_WAIT_FOR_CHANGE(type, wait) \
    do { \
        type *word = place.base; \
        reset(word, 0, sizeof *word); \
        if (rank == 0) \
            shmem_putmem(word, &(type){7}, sizeof *word, next); \
        wait(word, 0); \
        CHECK_EQ(*word, 7); \
        if (rank != 0) \
            shmem_putmem(word, &(type){7}, sizeof *word, next); \
    } while (0)

static void waits_for_any_change(void)
{
    FOR_EACH_PLACE(place) {
        CHECK_WAIT_FOR_CHANGE(short, shmem_short_wait);
        CHECK_WAIT_FOR_CHANGE(int, shmem_int_wait);
        CHECK_WAIT_FOR_CHANGE(long, shmem_long_wait);
        CHECK_WAIT_FOR_CHANGE(long long, shmem_longlong_wait);
        CHECK_WAIT_FOR_CHANGE(long, shmem_wait);
    }
}

/* Long enough for the waiters to have gone to sleep. */
static void late_atomic_ends_a_wait(void)
{
    FOR_EACH_PLACE(place) {
        long *word = place.base;
        reset(word, 0, sizeof *word);
        if (rank == 0)
            usleep(30 * 1000);
        for (int pe = 0; pe < size; pe++)
            shmem_long_atomic_inc(word, pe);
        shmem_long_wait_until(word, SHMEM_CMP_GE, size);
        CHECK_EQ(*word, size);
    }
}

/* Open MPI 4.1 alone compares these as signed. */
static void unsigned_values_with_the_top_bit(void)
{
    for (int i = 0; i < COUNT_OF(unsigned_types); i++) {
        uint64_t top = 1ull << (unsigned_types[i].bits - 1);
        check_type(&unsigned_types[i], (uint64_t[]){1, top, UINT64_MAX});
        check_type(&unsigned_types[i], (uint64_t[]){0, top - 1, top});
    }
}

SHMEM_CASES(CASE(every_comparison), CASE(waits_for_any_change), CASE(late_atomic_ends_a_wait),
            CASE(unsigned_values_with_the_top_bit))
