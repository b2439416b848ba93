/* Every put and get. */
#include "common.h"

enum { COUNT = 7, DEST_STRIDE = 3, SOURCE_STRIDE = 2, MARGIN = 32, SLOT = 512 };

typedef enum { PUT, GET } Direction;
typedef enum { BLOCK, NONBLOCKING, STRIDED, SINGLE } Form;

typedef struct {
    const char *name;
    Direction direction;
    Form form;
    size_t width;
    void (*call)(shmem_ctx_t ctx, void *dest, const void *source, int pe);
} Routine;

/* The lists hand X a routine's name, direction, form, element size and a call of it. */
#define CONTIGUOUS(X, name, direction, form, width) \
    X(name, direction, form, width, ON(ctx, name, dest, source, COUNT, pe))
#define WITH_STRIDES(X, name, direction, width) \
    X(name, direction, STRIDED, width, \
      ON(ctx, name, dest, source, DEST_STRIDE, SOURCE_STRIDE, COUNT, pe))
#define BLOCKS(X, put, get, width) \
    CONTIGUOUS(X, put, PUT, BLOCK, width) \
    CONTIGUOUS(X, get, GET, BLOCK, width) \
    CONTIGUOUS(X, put##_nbi, PUT, NONBLOCKING, width) \
    CONTIGUOUS(X, get##_nbi, GET, NONBLOCKING, width)
#define SIZED(X, bits) \
    BLOCKS(X, put##bits, get##bits, bits / 8) \
    WITH_STRIDES(X, iput##bits, PUT, bits / 8) \
    WITH_STRIDES(X, iget##bits, GET, bits / 8)
#define TYPED(X, name, type) \
    BLOCKS(X, name##_put, name##_get, sizeof(type)) \
    WITH_STRIDES(X, name##_iput, PUT, sizeof(type)) \
    WITH_STRIDES(X, name##_iget, GET, sizeof(type)) \
    X(name##_p, PUT, SINGLE, sizeof(type), ON(ctx, name##_p, dest, *(const type *)source, pe)) \
    X(name##_g, GET, SINGLE, sizeof(type), *(type *)dest = ON(ctx, name##_g, source, pe))

#define ROUTINES(X) \
    BLOCKS(X, putmem, getmem, 1) \
    SIZED(X, 8) SIZED(X, 16) SIZED(X, 32) SIZED(X, 64) SIZED(X, 128) \
    TYPED(X, float, float) TYPED(X, double, double) TYPED(X, longdouble, long double) \
    TYPED(X, char, char) TYPED(X, schar, signed char) TYPED(X, uchar, unsigned char) \
    TYPED(X, short, short) TYPED(X, ushort, unsigned short) \
    TYPED(X, int, int) TYPED(X, uint, unsigned) \
    TYPED(X, long, long) TYPED(X, ulong, unsigned long) \
    TYPED(X, longlong, long long) TYPED(X, ulonglong, unsigned long long) \
    TYPED(X, int8, int8_t) TYPED(X, int16, int16_t) \
    TYPED(X, int32, int32_t) TYPED(X, int64, int64_t) \
    TYPED(X, uint8, uint8_t) TYPED(X, uint16, uint16_t) \
    TYPED(X, uint32, uint32_t) TYPED(X, uint64, uint64_t) \
    TYPED(X, size, size_t) TYPED(X, ptrdiff, ptrdiff_t)

#define DEFINE(name, direction, form, width, call) \
    static void call_##name(shmem_ctx_t ctx, void *dest, const void *source, int pe) \
    { \
        call; \
    }
#define LIST(name, direction, form, width, call) {#name, direction, form, width, call_##name},

ROUTINES(DEFINE)
static const Routine routines[] = {ROUTINES(LIST)};

/* Each routine has a slot of its own, so that all of them fit between two barriers. */
typedef uint8_t Slot[SLOT];

static uint64_t seed_of(int routine, int pe)
{
    return routine * size + pe;
}

static void check_destination(const Routine *routine, const uint8_t *dest, uint64_t seed)
{
    Slot source, expected;
    fill(source, SLOT, seed);
    memset(expected, UNTOUCHED, SLOT);
    size_t width = routine->width;
    bool strided = routine->form == STRIDED;
    for (int i = 0; i < (routine->form == SINGLE ? 1 : COUNT); i++)
        memcpy(expected + MARGIN + i * (strided ? DEST_STRIDE : 1) * width,
               source + MARGIN + i * (strided ? SOURCE_STRIDE : 1) * width, width);
    /* A long double that is passed by value loses its padding, and valgrind rounds it to a double. */
    size_t exact_bytes = width == sizeof(long double) && getenv("MPITEST_MEMCHECK") ? 0 : 10;
    for (size_t i = exact_bytes; routine->form == SINGLE && i < width; i++)
        expected[MARGIN + i] = dest[MARGIN + i];
    for (int i = 0; i < SLOT; i++)
        if (dest[i] != expected[i])
            FAIL("byte %d is %#x, expected %#x", i - MARGIN, dest[i], expected[i]);
}

static void every_routine_between(int origin, int target, Place place, shmem_ctx_t ctx)
{
    _Alignas(16) Slot local[COUNT_OF(routines)];
    Slot *symmetric = place.base;
    for (int i = 0; i < COUNT_OF(routines); i++) {
        bool puts = routines[i].direction == PUT;
        fill(puts ? local[i] : symmetric[i], SLOT, seed_of(i, rank));
        memset(puts ? symmetric[i] : local[i], UNTOUCHED, SLOT);
    }
    shmem_barrier_all();

    for (int i = 0; i < COUNT_OF(routines); i++) {
        const Routine *routine = &routines[i];
        STEP("%s, %s, %s, PE %d", routine->name, place.name, context_name(ctx), target);
        if (routine->direction == PUT) {
            routine->call(ctx, symmetric[i] + MARGIN, local[i] + MARGIN, target);
            if (routine->form != NONBLOCKING)
                explicit_bzero(local[i], SLOT);
        } else {
            routine->call(ctx, local[i] + MARGIN, symmetric[i] + MARGIN, target);
            if (routine->form != NONBLOCKING)
                check_destination(routine, local[i], seed_of(i, target));
        }
    }
    ON(ctx, quiet);
    for (int i = 0; i < COUNT_OF(routines); i++) {
        STEP("%s, %s, %s, PE %d", routines[i].name, place.name, context_name(ctx), target);
        if (routines[i].direction == GET)
            check_destination(&routines[i], local[i], seed_of(i, target));
    }
    explicit_bzero(local, sizeof local);
    shmem_barrier_all();

    for (int i = 0; i < COUNT_OF(routines); i++) {
        STEP("%s, %s, %s, from PE %d", routines[i].name, place.name, context_name(ctx), origin);
        if (routines[i].direction == PUT)
            check_destination(&routines[i], symmetric[i], seed_of(i, origin));
    }
}

static void every_routine_to_every_pe(Place place, shmem_ctx_t ctx)
{
    for (int distance = 0; distance < size; distance++)
        every_routine_between((rank + size - distance) % size, (rank + distance) % size, place,
                              ctx);
}

static void every_routine(void)
{
    on_each_place_and_context(every_routine_to_every_pe);
}

static void put_and_get_back(Place place, int len, bool blocking)
{
    STEP("%d bytes, %s, %s", len, place.name, blocking ? "blocking" : "nonblocking");
    uint8_t *symmetric = (uint8_t *)place.base + GUARD + len % 61;
    Buffer out = filled(len, len + rank), in = blank(len);
    reset(place.base, UNTOUCHED, len + 3 * GUARD);

    (blocking ? shmem_putmem : shmem_putmem_nbi)(symmetric, out.data, len, next);
    if (!blocking)
        shmem_quiet();
    RELEASE(out);
    shmem_barrier_all();
    CHECK_PAYLOAD(symmetric, len, len + prev);
    CHECK_UNTOUCHED(symmetric - GUARD, GUARD);
    CHECK_UNTOUCHED(symmetric + len, GUARD);

    (blocking ? shmem_getmem : shmem_getmem_nbi)(in.data, symmetric, len, next);
    if (!blocking)
        shmem_quiet();
    CHECK_AND_RELEASE(in, len + rank);
}

static void every_length(void)
{
    FOR_EACH_PLACE(place) {
        for (int len = 0; len <= 72; len++)
            put_and_get_back(place, len, len % 2);
        for (int power = 128; power <= 64 * KIB; power *= 2)
            for (int len = power - 1; len <= power + 1; len++)
                put_and_get_back(place, len, len % 2);
        for (int blocking = 0; blocking <= 1; blocking++)
            put_and_get_back(place, 3 * MIB + 5, blocking);
    }
}

/* More than any queue holds, in both directions at once. */
static void many_nonblocking_transfers(void)
{
    enum { PIECES = 20000, PIECE = 24, LEN = PIECES * PIECE };
    FOR_EACH_PLACE(place) {
        STEP("%s", place.name);
        uint8_t *written = place.base, *read = written + LEN;
        Buffer out = filled(LEN, rank), in = blank(LEN);
        shmem_barrier_all();
        fill(read, LEN, size + rank);
        shmem_barrier_all();
        for (int at = 0; at < LEN; at += PIECE) {
            shmem_putmem_nbi(written + at, out.data + at, PIECE, next);
            shmem_getmem_nbi(in.data + at, read + at, PIECE, prev);
        }
        shmem_barrier_all();
        CHECK_PAYLOAD(written, LEN, prev);
        CHECK_AND_RELEASE(in, size + prev);
        RELEASE(out);
    }
}

static void local_buffers_may_be_symmetric(void)
{
    uint8_t *heap = place_at(HEAP).base, *data = place_at(STATIC).base;
    shmem_barrier_all();
    fill(heap, MEDIUM, rank);
    shmem_putmem(data, heap, MEDIUM, next);
    shmem_barrier_all();
    shmem_getmem(heap, data, MEDIUM, prev);
    CHECK_PAYLOAD(data, MEDIUM, prev);
    CHECK_PAYLOAD(heap, MEDIUM, (prev + size - 1) % size);
}

SHMEM_CASES(CASE(every_routine), CASE(every_length), CASE(many_nonblocking_transfers),
            CASE(local_buffers_may_be_symmetric))
