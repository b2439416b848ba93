/* Barriers and collectives, on all PEs and on active sets. */
#include "common.h"

#include <complex.h>

enum { ROOM = MIB, LONG_COUNT = 3001 };

typedef struct {
    long sync[SHMEM_SYNC_SIZE];
    _Alignas(64) uint8_t source[ROOM], dest[ROOM], work[ROOM];
} Arrays;

typedef struct {
    int start, log_stride, count;
} Set;

#define ACTIVE(set) (set).start, (set).log_stride, (set).count

static int member(Set set, int index)
{
    return set.start + (index << set.log_stride);
}

/* Returns -1 for a PE outside the set. */
static int own_index(Set set)
{
    for (int index = 0; index < set.count; index++)
        if (member(set, index) == rank)
            return index;
    return -1;
}

/* Every PE calls `run`. The sets are all PEs, even ones, odd ones, all but one, and the last. */
static void on_each_place_and_set(void (*run)(Arrays *, Set))
{
    const Set sets[] = {
        {0, 0, size}, {0, 1, (size + 1) / 2}, {1, 1, size / 2}, {1, 0, size - 1}, {size - 1, 2, 1},
    };
    FOR_EACH_PLACE(place)
        for (int i = 0; i < COUNT_OF(sets); i++)
            if (sets[i].count > 0) {
                STEP("%s, set %d", place.name, i);
                Arrays *arrays = place.base;
                shmem_barrier_all();
                for (int word = 0; word < SHMEM_SYNC_SIZE; word++)
                    arrays->sync[word] = SHMEM_SYNC_VALUE;
                shmem_barrier_all();
                run(arrays, sets[i]);
                shmem_barrier_all();
                for (int word = 0; word < SHMEM_SYNC_SIZE; word++)
                    CHECK_EQ(arrays->sync[word], SHMEM_SYNC_VALUE);
            }
}

/* Collective over all PEs, as is the barrier that must follow the checks of a result. */
static void prepare(Arrays *arrays, size_t len)
{
    shmem_barrier_all();
    fill(arrays->source, len, rank);
    memset(arrays->dest, UNTOUCHED, len + GUARD);
    shmem_barrier_all();
}

static void check_piece(const uint8_t *piece, size_t len, int pe, size_t source_offset)
{
    for (size_t i = 0; i < len; i++)
        if (piece[i] != payload_byte(source_offset + i, pe))
            FAIL("byte %zu of %zu from PE %d is wrong", i, len, pe);
}

#define FOR_EACH_WIDTH_AND_COUNT(width, count) \
    for (size_t width = 4; width <= 8; width += 4) \
        for (size_t count = 1; count <= LONG_COUNT; count += LONG_COUNT - 1)

/* No PE leaves a round before all have entered it, and none is two rounds ahead. */
static void meet_repeatedly(long *arrivals, Set set, long *sync, bool as_all)
{
    enum { ROUNDS = 60 };
    int me = own_index(set);
    for (int round = 1; me >= 0 && round <= ROUNDS; round++) {
        if (round % 20 == 0 && round / 20 % set.count == me)
            usleep(2000);
        for (int index = 0; index < set.count; index++)
            shmem_long_p(&arrivals[rank], round, member(set, index));
        if (round % 3 != 0) {
            as_all ? shmem_barrier_all() : shmem_barrier(ACTIVE(set), sync);
        } else {
            shmem_quiet();
            as_all ? shmem_sync_all() : shmem_sync(ACTIVE(set), sync);
        }
        for (int index = 0; index < set.count; index++) {
            long arrived = ((volatile long *)arrivals)[member(set, index)];
            CHECK(arrived == round || arrived == round + 1);
        }
    }
}

static void barriers_of_all_pes(void)
{
    FOR_EACH_PLACE(place) {
        reset(place.base, 0, size * sizeof(long));
        meet_repeatedly(place.base, (Set){0, 0, size}, NULL, true);
    }
}

static void barrier_on(Arrays *arrays, Set set)
{
    reset(arrays->dest, 0, size * sizeof(long));
    meet_repeatedly((long *)arrays->dest, set, arrays->sync, false);
    /* The even and the odd PEs at the same time. */
    if (set.count == size) {
        Set half = {rank % 2, 1, (size + 1 - rank % 2) / 2};
        reset(arrays->dest, 0, size * sizeof(long));
        meet_repeatedly((long *)arrays->dest, half, arrays->sync, false);
    }
}

static void broadcast_on(Arrays *arrays, Set set)
{
    int me = own_index(set), turn = 0;
    FOR_EACH_WIDTH_AND_COUNT(width, count) {
        int root = (set.count - 1 + turn++) % set.count;
        size_t len = width * count, received = me >= 0 && me != root ? len : 0;
        prepare(arrays, len);
        if (me >= 0)
            (width == 4 ? shmem_broadcast32 : shmem_broadcast64)(arrays->dest, arrays->source,
                                                                 count, root, ACTIVE(set),
                                                                 arrays->sync);
        check_piece(arrays->dest, received, member(set, root), 0);
        CHECK_UNTOUCHED(arrays->dest + received, GUARD);
    }
}

static void gather_on(Arrays *arrays, Set set, bool fixed)
{
    int me = own_index(set);
    FOR_EACH_WIDTH_AND_COUNT(width, count) {
        prepare(arrays, width * (count + size) * size);
        if (me < 0)
            continue;
        (fixed ? (width == 4 ? shmem_fcollect32 : shmem_fcollect64)
               : (width == 4 ? shmem_collect32 : shmem_collect64))(
            arrays->dest, arrays->source, count + !fixed * me, ACTIVE(set), arrays->sync);
        const uint8_t *piece = arrays->dest;
        for (int index = 0; index < set.count; index++) {
            size_t len = width * (count + !fixed * index);
            check_piece(piece, len, member(set, index), 0);
            piece += len;
        }
        CHECK_UNTOUCHED(piece, GUARD);
    }
}

static void collect_on(Arrays *arrays, Set set)
{
    gather_on(arrays, set, false);
    gather_on(arrays, set, true);
}

static void alltoall_on(Arrays *arrays, Set set)
{
    int me = own_index(set);
    FOR_EACH_WIDTH_AND_COUNT(width, count) {
        size_t len = width * count;
        prepare(arrays, len * size);
        if (me < 0)
            continue;
        (width == 4 ? shmem_alltoall32 : shmem_alltoall64)(arrays->dest, arrays->source, count,
                                                           ACTIVE(set), arrays->sync);
        for (int index = 0; index < set.count; index++)
            check_piece(arrays->dest + index * len, len, member(set, index), me * len);
        CHECK_UNTOUCHED(arrays->dest + set.count * len, GUARD);
    }
}

static void strided_alltoall_on(Arrays *arrays, Set set)
{
    enum { COUNT = 5, DEST_STRIDE = 3, SOURCE_STRIDE = 2 };
    int me = own_index(set);
    for (size_t width = 4; width <= 8; width += 4) {
        prepare(arrays, width * COUNT * DEST_STRIDE * size);
        if (me < 0)
            continue;
        (width == 4 ? shmem_alltoalls32 : shmem_alltoalls64)(arrays->dest, arrays->source,
                                                             DEST_STRIDE, SOURCE_STRIDE, COUNT,
                                                             ACTIVE(set), arrays->sync);
        for (int i = 0; i < set.count * COUNT; i++) {
            const uint8_t *element = arrays->dest + i * DEST_STRIDE * width;
            check_piece(element, width, member(set, i / COUNT),
                        (me * COUNT + i % COUNT) * SOURCE_STRIDE * width);
            CHECK_UNTOUCHED(element + width, (DEST_STRIDE - 1) * width);
        }
    }
}

/* Small enough that a product over eight PEs is exact in every type. */
static int term(int pe, int i)
{
    return (payload_byte(i, pe) >> 3) % 3 + 1;
}

#define REDUCE(name, type, operation, combined) \
    do { \
        type *source = (type *)arrays->source, *dest = (type *)arrays->dest; \
        prepare(arrays, count * sizeof(type)); \
        if (own_index(set) < 0) \
            break; \
        for (int i = 0; i < count; i++) \
            source[i] = term(rank, i); \
        shmem_##name##_##operation##_to_all(dest, source, count, ACTIVE(set), \
                                            (type *)arrays->work, arrays->sync); \
        for (int i = 0; i < count; i++) { \
            int a = term(set.start, i); \
            for (int index = 1; index < set.count; index++) { \
                int b = term(member(set, index), i); \
                a = combined; \
            } \
            if (dest[i] != (type)a) \
                FAIL("element %d of " #name " " #operation " is wrong", i); \
        } \
        CHECK_UNTOUCHED((uint8_t *)(dest + count), GUARD); \
    } while (0)
#define REDUCE_COMPLEX(name, type) \
    REDUCE(name, type, sum, a + b); \
    REDUCE(name, type, prod, a * b)
#define REDUCE_REAL(name, type) \
    REDUCE_COMPLEX(name, type); \
    REDUCE(name, type, min, a < b ? a : b); \
    REDUCE(name, type, max, a > b ? a : b)
#define REDUCE_INTEGER(name, type) \
    REDUCE_REAL(name, type); \
    REDUCE(name, type, and, a & b); \
    REDUCE(name, type, or, a | b); \
    REDUCE(name, type, xor, a ^ b)

static void reduce_on(Arrays *arrays, Set set)
{
    int count = LONG_COUNT;
    REDUCE(long, long, sum, a + b);
    count = 9;
    REDUCE_INTEGER(int, int);
    if (set.count < size)
        return;
    REDUCE_INTEGER(short, short);
    REDUCE_INTEGER(long, long);
    REDUCE_INTEGER(longlong, long long);
    REDUCE_REAL(float, float);
    REDUCE_REAL(double, double);
    REDUCE_REAL(longdouble, long double);
    REDUCE_COMPLEX(complexf, float complex);
    REDUCE_COMPLEX(complexd, double complex);
}

static void barriers_of_active_sets(void)
{
    on_each_place_and_set(barrier_on);
}

static void broadcasts(void)
{
    on_each_place_and_set(broadcast_on);
}

static void collects(void)
{
    on_each_place_and_set(collect_on);
}

static void alltoalls(void)
{
    on_each_place_and_set(alltoall_on);
    on_each_place_and_set(strided_alltoall_on);
}

static void reductions(void)
{
    on_each_place_and_set(reduce_on);
}

static void nonblocking_alltoall(void)
{
    FOR_EACH_PLACE(place)
        for (size_t len = TINY; len <= MEDIUM; len += MEDIUM - TINY) {
            STEP("%zu bytes, %s", len, place.name);
            Arrays *arrays = place.base;
            long *counter = (long *)arrays->work;
            reset(counter, 0, sizeof *counter);
            prepare(arrays, len * size);
            shmemx_alltoall_global_nb(arrays->dest, arrays->source, len, counter);
            shmem_long_wait_until(counter, SHMEM_CMP_GE, size);
            for (int pe = 0; pe < size; pe++)
                check_piece(arrays->dest + pe * len, len, pe, rank * len);
            CHECK_UNTOUCHED(arrays->dest + size * len, GUARD);
            shmem_barrier_all();
            CHECK_EQ(shmem_long_g(counter, next), size);
        }
}

SHMEM_CASES(CASE(barriers_of_all_pes), CASE(barriers_of_active_sets), CASE(broadcasts),
            CASE(collects), CASE(alltoalls), CASE(reductions), CASE(nonblocking_alltoall))
