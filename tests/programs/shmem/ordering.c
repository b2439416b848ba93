/* Fence, quiet, contexts and locks. */
#include "common.h"

/* The second half of a place is for data, so that its first half can hold flags and locks. */
static uint8_t *data_in(Place place)
{
    return (uint8_t *)place.base + PLACE_BYTES / 2;
}

/* Data and flag may take different paths: one by frames, the other by a store. */
static void fence_before_a_flag_in(Place flags, shmem_ctx_t ctx)
{
    long *flag = flags.base, *read = flag + 1, round = 0;
    reset(flag, 0, 2 * sizeof *flag);
    FOR_EACH_PLACE(place)
        FOR_EACH_SIZE(len)
            for (int variant = 0; variant < (len < MEDIUM ? 16 : 2); variant++) {
                STEP("%d bytes in %s, flag in %s, %s, variant %d", len, place.name, flags.name,
                     context_name(ctx), variant);
                Buffer out = filled(len, ++round);
                if (variant & 1)
                    ON(ctx, putmem_nbi, data_in(place), out.data, len, next);
                else
                    ON(ctx, putmem, data_in(place), out.data, len, next);
                ON(ctx, fence);
                if (variant & 2)
                    ON(ctx, long_atomic_inc, flag, next);
                else
                    ON(ctx, long_p, flag, round, next);

                shmem_long_wait_until(flag, SHMEM_CMP_EQ, round);
                CHECK_EQ(data_in(place)[len - 1], payload_byte(len - 1, round));
                CHECK_PAYLOAD(data_in(place), len, round);
                ON(ctx, quiet);
                RELEASE(out);
                shmem_long_p(read, round, prev);
                shmem_long_wait_until(read, SHMEM_CMP_GE, round);
            }
}

static void fence_orders_data_before_its_flag(void)
{
    shmem_ctx_t own = new_context(0);
    FOR_EACH_PLACE(flags) {
        fence_before_a_flag_in(flags, NO_CONTEXT);
        fence_before_a_flag_in(flags, own);
    }
    shmem_ctx_destroy(own);
}

static void overwrite_a_long_put(Place place, shmem_ctx_t ctx)
{
    STEP("%s, %s", place.name, context_name(ctx));
    long *last = (long *)(data_in(place) + MIB) - 1;
    Buffer out = filled(MIB, rank);
    shmem_barrier_all();
    ON(ctx, putmem_nbi, data_in(place), out.data, MIB, next);
    ON(ctx, fence);
    ON(ctx, long_p, last, 40, next);
    ON(ctx, fence);
    ON(ctx, long_atomic_add, last, 2, next);
    ON(ctx, fence);
    CHECK_EQ(ON(ctx, long_atomic_swap, last, 7, next), 42);
    ON(ctx, quiet);
    shmem_barrier_all();
    CHECK_PAYLOAD(data_in(place), MIB - sizeof *last, prev);
    CHECK_EQ(*last, 7);
    RELEASE(out);
}

static void fence_orders_writes_to_one_word(void)
{
    on_each_place_and_context(overwrite_a_long_put);
}

/* PE 0 writes to the last PE and tells PE 1 through a file, which no fence could order. */
static void complete_before_a_third_pe_reads(Place place, shmem_ctx_t ctx, bool destroy)
{
    static int round;
    long *counter = place.base;
    reset(counter, 0, sizeof *counter);
    round++;
    if (rank == 0) {
        Buffer out = filled(LONG, round);
        ON(ctx, putmem_nbi, data_in(place), out.data, LONG, size - 1);
        ON(ctx, long_atomic_add, counter, round, size - 1);
        if (destroy)
            shmem_ctx_destroy(ctx);
        else
            ON(ctx, quiet);
        announce("complete", round);
        RELEASE(out);
    } else if (destroy) {
        shmem_ctx_destroy(ctx);
    }
    if (rank == 1 % size) {
        Buffer in = blank(LONG);
        await("complete", round);
        CHECK_EQ(shmem_long_g(counter, size - 1), round);
        shmem_getmem(in.data, data_in(place), LONG, size - 1);
        CHECK_AND_RELEASE(in, round);
    }
}

static void quiet_before_a_third_pe_reads(Place place, shmem_ctx_t ctx)
{
    STEP("%s, %s", place.name, context_name(ctx));
    complete_before_a_third_pe_reads(place, ctx, false);
}

static void quiet_completes_writes(void)
{
    on_each_place_and_context(quiet_before_a_third_pe_reads);
}

static void destroying_a_context_completes_its_work(void)
{
    FOR_EACH_PLACE(place) {
        STEP("%s", place.name);
        complete_before_a_third_pe_reads(place, new_context(SHMEM_CTX_SERIALIZED), true);

        Buffer in = blank(LONG);
        shmem_ctx_t ctx = new_context(0);
        shmem_barrier_all();
        fill(data_in(place), LONG, rank);
        shmem_barrier_all();
        shmem_ctx_getmem_nbi(ctx, in.data, data_in(place), LONG, next);
        shmem_ctx_destroy(ctx);
        CHECK_AND_RELEASE(in, next);
    }
}

static void many_contexts_with_every_option(void)
{
    enum { CONTEXTS = 64, OPTIONS = SHMEM_CTX_PRIVATE | SHMEM_CTX_SERIALIZED | SHMEM_CTX_NOSTORE };
    FOR_EACH_PLACE(place) {
        shmem_ctx_t contexts[CONTEXTS];
        long *words = place.base, seen[CONTEXTS];
        shmem_barrier_all();
        for (int i = 0; i < CONTEXTS; i++) {
            words[i] = rank * CONTEXTS + i;
            contexts[i] = new_context(i & OPTIONS);
        }
        shmem_barrier_all();
        for (int i = 0; i < CONTEXTS; i++)
            shmem_ctx_long_get_nbi(contexts[i], &seen[i], &words[i], 1, next);
        for (int i = CONTEXTS - 1; i >= 0; i--) {
            shmem_ctx_quiet(contexts[i]);
            CHECK_EQ(seen[i], next * CONTEXTS + i);
            shmem_ctx_destroy(contexts[i]);
        }
    }
}

static void test_lock_fails_while_another_pe_holds_the_lock(void)
{
    FOR_EACH_PLACE(place) {
        long *lock = place.base;
        reset(lock, 0, sizeof *lock);
        for (int holder = 0; holder < size; holder++) {
            STEP("%s, held by PE %d", place.name, holder);
            if (rank == holder)
                CHECK_EQ(shmem_test_lock(lock), 0);
            shmem_barrier_all();
            if (rank != holder)
                CHECK_EQ(shmem_test_lock(lock), 1);
            shmem_barrier_all();
            if (rank == holder)
                shmem_clear_lock(lock);
            shmem_barrier_all();
        }
    }
}

/* The record's bytes follow from its version, which comes last. No call but the lock's completes
 * the puts, and with three or more PEs they go to one that neither holder is. */
static void update_under_the_lock(long *lock, uint8_t *record, int keeper, int rounds)
{
    enum { LEN = 48 * KIB };
    long *version = (long *)(record + LEN);
    shmem_barrier_all();
    *lock = *version = 0;
    fill(record, LEN, 0);
    shmem_barrier_all();

    bool keeper_rests = size >= 3;
    Buffer copy = blank(LEN);
    for (int round = 0; round < rounds && !(keeper_rests && rank == keeper); round++) {
        shmem_set_lock(lock);
        long seen = shmem_long_g(version, keeper);
        shmem_getmem(copy.data, record, LEN, keeper);
        CHECK_PAYLOAD(copy.data, LEN, seen);
        fill(copy.data, LEN, seen + 1);
        (round % 2 ? shmem_putmem : shmem_putmem_nbi)(record, copy.data, LEN, keeper);
        shmem_long_p(version, seen + 1, keeper);
        shmem_clear_lock(lock);
    }
    shmem_barrier_all();
    CHECK_EQ(shmem_long_g(version, keeper), rounds * (size - keeper_rests));
    RELEASE(copy);
}

static void puts_under_a_lock_reach_its_next_holder(void)
{
    FOR_EACH_PLACE(locks)
        FOR_EACH_PLACE(place)
            for (int keeper = 0; keeper < size && keeper < 3; keeper++)
                /* A lock's address decides which PE is its home. */
                for (int lock = 0; lock < 3; lock++) {
                    STEP("lock %d in %s, record in %s on PE %d", lock, locks.name, place.name,
                         keeper);
                    update_under_the_lock((long *)locks.base + lock, data_in(place), keeper,
                                          size > 3 ? 3 : 20);
                }
}

static void polled_lock_excludes(void)
{
    enum { ROUNDS = 50 };
    FOR_EACH_PLACE(place) {
        long *lock = place.base, *counter = lock + 1;
        reset(lock, 0, 2 * sizeof *lock);
        for (int round = 0; round < ROUNDS; round++) {
            while (shmem_test_lock(lock)) {}
            shmem_long_p(counter, shmem_long_g(counter, 0) + 1, 0);
            shmem_clear_lock(lock);
        }
        shmem_barrier_all();
        CHECK_EQ(shmem_long_g(counter, 0), ROUNDS * size);
    }
}

/* Two PEs each put a word to PE 0 and, after a fence, fetch the other's. One must see the other. */
static void fence_orders_a_put_before_a_fetch(void)
{
    enum { ROUNDS = 2000, APART = 16 };
    static char saw_other[ROUNDS];
    long *words = shmem_calloc(2 * APART, sizeof *words);
    for (long round = 1; round <= ROUNDS; round++) {
        shmem_sync_all();
        if (rank < 2) {
            shmem_long_p(words + rank * APART, round, 0);
            shmem_fence();
            saw_other[round - 1] = shmem_long_atomic_fetch(words + !rank * APART, 0) == round;
        }
    }
    shmem_barrier_all();
    if (rank == 1) {
        char theirs[ROUNDS];
        shmem_getmem(theirs, saw_other, ROUNDS, 0);
        for (int round = 0; round < ROUNDS; round++)
            CHECK_EQ(theirs[round] || saw_other[round], true);
    }
    shmem_free(words);
}

SHMEM_CASES(CASE(fence_orders_a_put_before_a_fetch), CASE(fence_orders_data_before_its_flag),
            CASE(fence_orders_writes_to_one_word), CASE(quiet_completes_writes),
            CASE(destroying_a_context_completes_its_work),
            CASE(many_contexts_with_every_option),
            CASE(test_lock_fails_while_another_pe_holds_the_lock),
            CASE(puts_under_a_lock_reach_its_next_holder), CASE(polled_lock_excludes))
