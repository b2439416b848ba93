/* SHMEM_THREAD_MULTIPLE. */
#include "common.h"

#include <pthread.h>

enum { THREADS = 4, LANE_BYTES = 256 * KIB };

/* What one thread and its namesakes on the other PEs use. */
typedef struct {
    long arrived, read;
    uint8_t data[LANE_BYTES];
} Lane;

typedef struct {
    long counter;
    Lane lanes[THREADS];
} Shared;

static Shared *shared;
static const char *place_name;
static shmem_ctx_t shared_context;

static void start(void)
{
    int provided, queried;
    CHECK_EQ(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    shmem_query_thread(&queried);
    CHECK_EQ(provided, SHMEM_THREAD_MULTIPLE);
    CHECK_EQ(queried, SHMEM_THREAD_MULTIPLE);
}

static void (*thread_body)(int thread);

static void *run_thread(void *thread)
{
    STEP("thread %d, %s", (int)(intptr_t)thread, place_name);
    thread_body((intptr_t)thread);
    return NULL;
}

static void run_threads(Place place, void (*body)(int thread))
{
    pthread_t threads[THREADS];
    shared = place.base;
    place_name = place.name;
    thread_body = body;
    reset(shared, 0, sizeof *shared);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, run_thread, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    shmem_barrier_all();
}

enum { ROUNDS = 24, INCREMENTS = 20 };

static void stream(int thread, shmem_ctx_t ctx, int round)
{
    Lane *lane = &shared->lanes[thread];
    int len = round % 8 == 0 ? LANE_BYTES : 1 + round * 97, seed = round * THREADS + thread;
    Buffer out = filled(len, seed), in = blank(len);
    ON(ctx, putmem_nbi, lane->data, out.data, len, next);
    ON(ctx, quiet);
    RELEASE(out);
    ON(ctx, getmem_nbi, in.data, lane->data, len, next);
    for (long i = 0, last = -1; i < INCREMENTS; i++) {
        long ticket = ON(ctx, long_atomic_fetch_inc, &shared->counter, 0);
        CHECK(ticket > last);
        last = ticket;
    }
    ON(ctx, quiet);
    CHECK_AND_RELEASE(in, seed);
    ON(ctx, long_p, &lane->arrived, round, next);

    shmem_long_wait_until(&lane->arrived, SHMEM_CMP_GE, round);
    CHECK_PAYLOAD(lane->data, len, seed);
    ON(ctx, long_atomic_inc, &lane->read, prev);
    shmem_long_wait_until(&lane->read, SHMEM_CMP_GE, round);
}

static void stream_on_the_shared_context(int thread)
{
    for (int round = 1; round <= ROUNDS; round++)
        stream(thread, shared_context, round);
}

static void stream_on_private_contexts(int thread)
{
    for (int round = 1; round <= ROUNDS; round++) {
        shmem_ctx_t ctx = new_context(SHMEM_CTX_PRIVATE);
        stream(thread, ctx, round);
        shmem_ctx_destroy(ctx);
    }
}

static void check_streams(void (*body)(int thread), int streaming_threads)
{
    FOR_EACH_PLACE(place) {
        run_threads(place, body);
        CHECK_EQ(shmem_long_g(&shared->counter, 0), size * streaming_threads * ROUNDS * INCREMENTS);
    }
}

static void threads_share_a_context(void)
{
    shared_context = new_context(0);
    check_streams(stream_on_the_shared_context, THREADS);
    shmem_ctx_destroy(shared_context);
    shared_context = NO_CONTEXT;
    check_streams(stream_on_the_shared_context, THREADS);
}

static void threads_make_their_own_contexts(void)
{
    check_streams(stream_on_private_contexts, THREADS);
}

static void stream_or_meet_or_send(int thread)
{
    for (int round = 1; round <= ROUNDS; round++)
        if (thread == 0)
            shmem_barrier_all();
        else if (thread == 1)
            exchange_with_all(round % 4 ? SHORT : MEDIUM, WORLD);
        else
            stream(thread, NO_CONTEXT, round);
}

static void barriers_and_mpi_run_beside_other_threads(void)
{
    check_streams(stream_or_meet_or_send, THREADS - 2);
}

static void pass_a_token_within_the_pe(int thread)
{
    for (int round = 1; round <= ROUNDS; round++) {
        shmem_long_wait_until(&shared->lanes[thread].arrived, SHMEM_CMP_EQ, round - (thread == 0));
        shmem_long_p(&shared->lanes[(thread + 1) % THREADS].arrived, round, rank);
    }
}

static void threads_wake_each_other(void)
{
    FOR_EACH_PLACE(place) {
        run_threads(place, pass_a_token_within_the_pe);
        CHECK_EQ(shared->lanes[0].arrived, ROUNDS);
    }
}

SHMEM_CASES_AFTER(start(), CASE(threads_share_a_context), CASE(threads_make_their_own_contexts),
                  CASE(barriers_and_mpi_run_beside_other_threads), CASE(threads_wake_each_other))
