/* The reductions of teams, against the same arithmetic done alone. */
#include "common.h"

#include <complex.h>
#include <math.h>

enum { AND, OR, XOR, MAX, MIN, SUM, PROD, OPERATIONS };

typedef struct {
    const char *name;
    size_t width;
    /* Stores the element that some random bits stand for. */
    void (*make)(void *element, int operation, uint64_t bits);
    void (*combine)(void *into, int operation, const void *other);
    bool (*equals)(const void *a, const void *b);
    /* NULL where the type lacks the operation. */
    void *routines[OPERATIONS];
} Reducer;

#define BITWISE_INTEGERS(X) \
    X(uchar, unsigned char) X(ushort, unsigned short) X(uint, unsigned) X(ulong, unsigned long) \
    X(ulonglong, unsigned long long) X(int, int) X(longlong, long long) X(int8, int8_t) \
    X(int16, int16_t) X(int32, int32_t) X(int64, int64_t) X(uint8, uint8_t) X(uint16, uint16_t) \
    X(uint32, uint32_t) X(uint64, uint64_t) X(size, size_t)
#define OTHER_INTEGERS(X) \
    X(char, char) X(schar, signed char) X(short, short) X(long, long) X(ptrdiff, ptrdiff_t)
#define REALS(X) X(float, float) X(double, double) X(longdouble, long double)
#define COMPLEXES(X) X(complexf, float complex) X(complexd, double complex)

#define ARITHMETIC(name, type, made, combined) \
    static void make_##name(void *element, int operation, uint64_t bits) \
    { \
        (void)operation; \
        *(type *)element = made; \
    } \
    static void combine_##name(void *into, int operation, const void *other) \
    { \
        type a = *(type *)into, b = *(const type *)other; \
        *(type *)into = combined; \
    } \
    static bool equals_##name(const void *a, const void *b) \
    { \
        return *(const type *)a == *(const type *)b; \
    }

/* Few of a member's bits decide an AND or an OR, and factors are odd, so that no result is trivial. */
#define INTEGER(name, type) \
    ARITHMETIC(name, type, \
               (type)(operation == AND ? bits | bits >> 7 | bits << 9 \
                      : operation == OR ? bits & bits >> 7 & bits << 9 : bits | (operation == PROD)), \
               (type)(operation == AND   ? (uint64_t)(a & b) \
                      : operation == OR  ? (uint64_t)(a | b) \
                      : operation == XOR ? (uint64_t)(a ^ b) \
                      : operation == MAX ? (uint64_t)(a > b ? a : b) \
                      : operation == MIN ? (uint64_t)(a < b ? a : b) \
                      : operation == SUM ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b))
/* Results are exact in any order. Those of `long double` need more digits than `double` has. */
#define REAL(name, type) \
    ARITHMETIC(name, type, \
               (int)(bits % 8) - 3.5L + (sizeof(type) > 8 && operation != PROD ? 0x1p-56L : 0), \
               operation == MAX   ? (a > b ? a : b) \
               : operation == MIN ? (a < b ? a : b) : operation == SUM ? a + b : a * b)
#define COMPLEX(name, type) \
    ARITHMETIC(name, type, CMPLX((int)(bits % 5) - 2, 1 + bits / 5 % 2), \
               operation == SUM ? a + b : a * b)

BITWISE_INTEGERS(INTEGER)
OTHER_INTEGERS(INTEGER)
REALS(REAL)
COMPLEXES(COMPLEX)

#define REDUCER(name, type, ...) \
    {#name, sizeof(type), make_##name, combine_##name, equals_##name, \
     {[SUM] = shmem_##name##_sum_reduce, [PROD] = shmem_##name##_prod_reduce, __VA_ARGS__}},
#define ORDERED(name, type, ...) \
    REDUCER(name, type, [MAX] = shmem_##name##_max_reduce, [MIN] = shmem_##name##_min_reduce, \
            __VA_ARGS__)
#define BITWISE(name, type) \
    ORDERED(name, type, [AND] = shmem_##name##_and_reduce, [OR] = shmem_##name##_or_reduce, \
            [XOR] = shmem_##name##_xor_reduce)

static const Reducer reducers[] = {
    COMPLEXES(REDUCER) BITWISE_INTEGERS(BITWISE) OTHER_INTEGERS(ORDERED) REALS(ORDERED)
};

static uint64_t random_bits(int pe, size_t index)
{
    uint64_t bits = (index * MAX_PES + pe + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0x5851f42d4c957f2d;
    return bits ^ bits >> 29;
}

static void check_reduction(Place place, Team team, const Reducer *type, int operation, size_t count,
                            bool is_in_place)
{
    int (*reduce)(shmem_team_t, void *, const void *, size_t) = type->routines[operation];
    uint8_t *dest = place.base, *source = is_in_place ? dest : dest + PLACE_BYTES / 2;
    memset(dest, UNTOUCHED, count * type->width + GUARD);
    for (size_t i = 0; i < count; i++)
        type->make(source + i * type->width, operation, random_bits(rank, i));
    shmem_team_sync(team.handle);
    CHECK_EQ(reduce(team.handle, dest, source, count), 0);
    for (size_t i = 0; i < count; i++) {
        _Alignas(16) uint8_t expected[16], other[16];
        type->make(expected, operation, random_bits(rank, i));
        CHECK(is_in_place || type->equals(source + i * type->width, expected));
        for (int member = 0; member < team.count; member++)
            if (member != team.me) {
                type->make(other, operation, random_bits(team.pes[member], i));
                type->combine(expected, operation, other);
            }
        if (!type->equals(dest + i * type->width, expected))
            FAIL("element %zu of %zu is wrong for %s, operation %d", i, count, type->name, operation);
    }
    CHECK_UNTOUCHED(dest + count * type->width, GUARD);
}

static void reduce_every_type(Place place, Team team)
{
    for (int i = 0; i < COUNT_OF(reducers); i++)
        for (int operation = 0; operation < OPERATIONS; operation++)
            if (reducers[i].routines[operation])
                check_reduction(place, team, &reducers[i], operation, 67, (i + operation) % 2);
}

/* Complex products go wrong wherever an array is cut within an element. */
static void reduce_every_length(Place place, Team team)
{
    const size_t counts[] = {0, 1, 1023, 1025, MIB / 16 + 3};
    for (int i = 0; i < COUNT_OF(counts); i++)
        check_reduction(place, team, &reducers[1], PROD, counts[i], (i + team.count) % 2);
    check_reduction(place, team, &reducers[2], SUM, 16 * KIB + 1, false);
}

static void reductions_of_every_type(void) { on_each_place_and_a_team(reduce_every_type); }
static void reductions_of_every_length(void) { on_each_place_and_team(reduce_every_length); }

/* Sums that round, and maxima of zeros with both signs, depend on the order of the operands. */
static void reduce_inexactly(Place place, Team team)
{
    enum { COUNT = 64 };
    double *own = place.base, *first = own + 2 * COUNT;
    for (int i = 0; i < COUNT; i++) {
        own[i] = 1.0 / (1 + random_bits(rank, i) % 1000);
        own[COUNT + i] = (double[]){0.0, -0.0, NAN, -NAN}[random_bits(rank, i) % 4];
    }
    shmem_double_sum_reduce(team.handle, own, own, COUNT);
    shmem_double_max_reduce(team.handle, own + COUNT, own + COUNT, COUNT);
    shmem_double_broadcast(team.handle, first, own, 2 * COUNT, 0);
    CHECK(memcmp(first, own, 2 * COUNT * sizeof *own) == 0);
}

static void reductions_leave_all_the_same_bits(void) { on_each_place_and_team(reduce_inexactly); }
