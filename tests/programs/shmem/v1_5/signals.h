/* Puts with signals. */
#include "common.h"

/* Open MPI lacks this one, and rucx fills in a weak reference when it starts. */
extern uint64_t shmem_signal_wait_until(uint64_t *, int, uint64_t) __attribute__((weak));

typedef struct {
    const char *name;
    size_t width;
    /* Blocking and not. */
    void (*plain[2])(void *, const void *, size_t, uint64_t *, uint64_t, int, int);
    void (*with_context[2])(shmem_ctx_t, void *, const void *, size_t, uint64_t *, uint64_t, int, int);
} Signaller;

#define SIGNALLER(put, width) \
    {#put, width, {(void *)shmem_##put##_signal, (void *)shmem_##put##_signal_nbi}, \
     {(void *)shmem_ctx_##put##_signal, (void *)shmem_ctx_##put##_signal_nbi}},
#define TYPED_SIGNALLER(name, type) SIGNALLER(name##_put, sizeof(type))
static const Signaller signallers[] = {
    SIGNALLER(putmem, 1) SIGNALLER(put8, 1) SIGNALLER(put16, 2) SIGNALLER(put32, 4)
    SIGNALLER(put64, 8) SIGNALLER(put128, 16) RMA_TYPES(TYPED_SIGNALLER)
};

static void signal_with_every_routine(Place place, shmem_ctx_t ctx)
{
    enum { COUNT = 5, SLOTS = 4 * COUNT_OF(signallers) };
    const uint64_t before = 0x0101010101010101, value = 0xf000000000000003;
    struct {
        uint64_t signals[SLOTS];
        uint8_t data[SLOTS][16 * COUNT + 16];
    } *slots = place.base;
    uint8_t out[SLOTS][16 * COUNT];
    reset(slots->signals, 1, sizeof slots->signals);
    reset(slots->data, UNTOUCHED, sizeof slots->data);
    for (int i = 0; i < SLOTS; i++) {
        const Signaller *routine = &signallers[i / 4];
        int is_deferred = i % 2, operation = i & 2 ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET;
        fill(out[i], sizeof out[i], i * size + rank);
#define SIGNAL_ARGUMENTS slots->data[i], out[i], COUNT, &slots->signals[i], value, operation, next
        ctx ? routine->with_context[is_deferred](ctx, SIGNAL_ARGUMENTS)
            : routine->plain[is_deferred](SIGNAL_ARGUMENTS);
        if (!is_deferred)
            explicit_bzero(out[i], sizeof out[i]);
    }
    for (int i = 0; i < SLOTS; i++) {
        size_t len = COUNT * signallers[i / 4].width;
        STEP("%s, %s, %s, form %d", place.name, context_name(ctx), signallers[i / 4].name, i % 4);
        shmem_uint64_wait_until(&slots->signals[i], SHMEM_CMP_NE, before);
        CHECK(slots->signals[i] == (i & 2 ? before + value : value));
        CHECK_PAYLOAD(slots->data[i], len, i * size + prev);
        CHECK_UNTOUCHED(slots->data[i] + len, 16);
    }
    ON(ctx, quiet);
}

static void signals_of_every_routine(void) { on_each_place_and_context(signal_with_every_routine); }

/* The two may take different paths. An empty put tells the writer that it may go on. */
static void signals_come_after_their_data(void)
{
    FOR_EACH_PLACE(flags)
        FOR_EACH_PLACE(place) {
            uint64_t *arrived = flags.base, *read = arrived + 8, round = 0;
            uint8_t *data = (uint8_t *)place.base + 128;
            reset(arrived, 0, 128);
            for (int is_deferred = 0; is_deferred < 2; is_deferred++)
                FOR_EACH_SIZE(len) {
                    STEP("signal in %s, %d bytes in %s", flags.name, len, place.name);
                    Buffer out = filled(len, ++round * size + rank);
                    signallers[0].plain[is_deferred](data, out.data, len, arrived, round,
                                                     SHMEM_SIGNAL_SET, next);
                    shmem_uint64_wait_until(arrived, SHMEM_CMP_EQ, round);
                    CHECK_EQ(data[len - 1], payload_byte(len - 1, round * size + prev));
                    CHECK_PAYLOAD(data, len, round * size + prev);
                    shmem_putmem_signal(data, NULL, 0, read, 1, SHMEM_SIGNAL_ADD, prev);
                    shmem_uint64_wait_until(read, SHMEM_CMP_EQ, round);
                    shmem_quiet();
                    RELEASE(out);
                }
        }
}

static void signals_add_up(void)
{
    enum { ROUNDS = 2000 };
    FOR_EACH_PLACE(place) {
        uint64_t *signal = place.base, *last = signal + 1;
        reset(signal, 0, (1 + size) * sizeof *signal);
        for (uint64_t round = 1; round <= ROUNDS; round++)
            shmem_uint64_put_signal(last + rank, &round, 1, signal, 3, SHMEM_SIGNAL_ADD, 0);
        if (rank == 0)
            shmem_uint64_wait_until(signal, SHMEM_CMP_EQ, 3 * ROUNDS * size);
        for (int pe = 0; rank == 0 && pe < size; pe++)
            CHECK_EQ(last[pe], ROUNDS);
    }
}

static void signals_are_fetched_and_awaited(void)
{
    CHECK(shmem_signal_wait_until != NULL);
    const uint64_t top = 1ull << 63;
    const struct {
        int comparison;
        uint64_t operand, sent;
    } steps[] = {
        {SHMEM_CMP_GT, 9, top}, {SHMEM_CMP_LT, 9, 8}, {SHMEM_CMP_GE, top, top + 1},
        {SHMEM_CMP_LE, top, top}, {SHMEM_CMP_NE, top, 5}, {SHMEM_CMP_EQ, 6, 6},
    };
    FOR_EACH_PLACE(place) {
        uint64_t *signal = place.base;
        reset(signal, 0, sizeof *signal);
        for (int i = 0; i < COUNT_OF(steps); i++) {
            if (rank == 0)
                shmem_putmem_signal(signal, NULL, 0, signal, steps[i].sent, SHMEM_SIGNAL_SET, next);
            CHECK(shmem_signal_wait_until(signal, steps[i].comparison, steps[i].operand) == steps[i].sent);
            if (rank != 0)
                shmem_putmem_signal(signal, NULL, 0, signal, steps[i].sent, SHMEM_SIGNAL_SET, next);
        }
        shmem_barrier_all();
        shmem_putmem_signal(signal, NULL, 0, signal, top, SHMEM_SIGNAL_ADD, next);
        while (shmem_signal_fetch(signal) != top + 6) {}
    }
}
