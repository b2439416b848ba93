/* Loops that poll, and PEs that compute. A failure here is a hang. */
#include "common.h"

#include <glob.h>
#include <sched.h>

/* Each reads a flag that goes from 0 to 1, and leaves it as it was. */

static bool by_g(long *flag, int pe)
{
    return shmem_long_g(flag, pe);
}

static bool by_get(long *flag, int pe)
{
    long seen;
    shmem_getmem(&seen, flag, sizeof seen, pe);
    return seen;
}

static bool by_nonblocking_get(long *flag, int pe)
{
    long seen;
    shmem_long_get_nbi(&seen, flag, 1, pe);
    shmem_quiet();
    return seen;
}

static bool by_fetch(long *flag, int pe)
{
    return shmem_long_atomic_fetch(flag, pe);
}

static bool by_compare_swap(long *flag, int pe)
{
    return shmem_long_atomic_compare_swap(flag, 1, 1, pe);
}

static bool by_test(long *flag, int pe)
{
    CHECK_EQ(pe, rank);
    return shmem_long_test(flag, SHMEM_CMP_EQ, 1);
}

static bool by_wait(long *flag, int pe)
{
    CHECK_EQ(pe, rank);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
    return true;
}

static const struct {
    bool (*is_set)(long *flag, int pe);
    int pe;
} polls[] = {
    {by_g, 0}, {by_get, 0}, {by_nonblocking_get, 0}, {by_fetch, 0}, {by_compare_swap, 0},
    {by_g, 1}, {by_get, 1}, {by_nonblocking_get, 1}, {by_fetch, 1}, {by_compare_swap, 1},
    {by_test, 0}, {by_wait, 0},
};

/* PE 0 starts something and polls. PE 1 sets the flag only when it has done its part. */
static void poll_while(void (*start)(uint8_t *), void (*other_part)(uint8_t *), void (*end)(void))
{
    FOR_EACH_PLACE(place)
        for (int i = 0; i < COUNT_OF(polls); i++) {
            STEP("%s, poll %d", place.name, i);
            long *flag = place.base;
            uint8_t *data = (uint8_t *)(flag + 1);
            reset(flag, 0, sizeof *flag + LONG + GUARD);
            if (rank == 0) {
                start(data);
                while (!polls[i].is_set(flag, polls[i].pe)) {}
                end();
            } else if (rank == 1) {
                other_part(data);
                shmem_long_atomic_set(flag, 1, polls[i].pe);
            }
        }
}

static Transfer send;

static void start_put(uint8_t *data)
{
    send.buffer = filled(LONG, 1);
    shmem_putmem_nbi(data, send.buffer.data, LONG, 1);
    shmem_fence();
    shmem_char_p((char *)data + LONG, 1, 1);
}

static void see_put_and_get(uint8_t *data)
{
    while (!shmem_char_g((char *)data + LONG, 1)) {}
    CHECK_PAYLOAD(data, LONG, 1);
    CHECK_EQ(shmem_char_g((char *)data, 0), 0);
}

static void end_put(void)
{
    shmem_quiet();
    RELEASE(send.buffer);
}

static void polling_moves_puts_and_serves_gets(void)
{
    poll_while(start_put, see_put_and_get, end_put);
}

/* The gaps keep the receiver from fetching the message by itself. */
static void start_message(uint8_t *data)
{
    (void)data;
    MPI_Datatype type = strided_bytes(LONG);
    send.buffer = filled_strided(LONG, 2);
    MPI_Isend(send.buffer.data, 1, type, 1, 0, WORLD, &send.request);
    MPI_Type_free(&type);
}

static void receive_message(uint8_t *data)
{
    (void)data;
    recv_payload(LONG, 2, 0, 0, WORLD);
}

static void end_message(void)
{
    finish_send(&send);
}

static void polling_moves_a_pending_mpi_send(void)
{
    poll_while(start_message, receive_message, end_message);
}

static void barrier_and_lock_move_a_pending_mpi_send(void)
{
    enum { BARRIER, SET_LOCK, TEST_LOCK, WAYS };
    static long lock;
    for (int way = 0; way < WAYS; way++) {
        STEP("way %d", way);
        if (rank == 1)
            shmem_set_lock(&lock);
        shmem_barrier_all();
        if (rank == 0) {
            start_message(NULL);
            if (way == SET_LOCK)
                shmem_set_lock(&lock);
            while (way == TEST_LOCK && shmem_test_lock(&lock)) {}
        } else if (rank == 1) {
            receive_message(NULL);
        }
        if (rank == 1 || (rank == 0 && way != BARRIER))
            shmem_clear_lock(&lock);
        shmem_barrier_all();
        if (rank == 0)
            end_message();
    }
}

/* `await` calls nothing in the library, so it stands for computing. */
static int event;

static void computing_target_is_served(void)
{
    FOR_EACH_PLACE(place) {
        STEP("%s", place.name);
        long *counter = place.base;
        uint8_t *data = (uint8_t *)(counter + 1);
        reset(counter, 0, sizeof *counter);
        announce("computing", ++event * size + rank);
        if (rank == 0) {
            await("computing", event * size + 1);
            FOR_EACH_SIZE(base) {
                Buffer out = filled(3 * base, base), in = blank(3 * base);
                shmem_putmem(data, out.data, out.len, 1);
                shmem_quiet();
                shmem_getmem(in.data, data, in.len, 1);
                CHECK_AND_RELEASE(in, base);
                RELEASE(out);
                /* The next request finds everything at the target asleep. */
                usleep(10 * 1000);
            }
            for (int i = 0; i < 100; i++)
                CHECK_EQ(shmem_long_atomic_fetch_inc(counter, 1), i);
            announce("served", event);
        }
        await("served", event);
    }
}

static void spin_until(const long *flag, long value)
{
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) != value)
        sched_yield();
}

/* The target either waits in the library or computes too. */
static void writes_leave_a_computing_origin(void)
{
    enum { PUT, NONBLOCKING_PUT, BURST, ATOMIC, LONG_PUT, WAYS, BURST_LENGTH = 100 };
    static const long one = 1;
    shmem_ctx_t own = new_context(0);
    FOR_EACH_PLACE(place)
        for (int variant = 0; variant < 4 * WAYS; variant++) {
            int way = variant / 4;
            bool target_computes = variant & 1;
            shmem_ctx_t ctx = variant & 2 ? own : NO_CONTEXT;
            STEP("%s, variant %d", place.name, variant);
            long *flag = place.base;
            uint8_t *data = (uint8_t *)(flag + 1);
            Buffer out = filled(way == LONG_PUT ? 3 * MIB : BURST_LENGTH, ++event);
            reset(flag, 0, sizeof *flag);
            if (rank == 0) {
                for (int i = 0; way == BURST && i < out.len; i++)
                    ON(ctx, putmem_nbi, data + i, out.data + i, 1, 1);
                if (way == LONG_PUT)
                    ON(ctx, putmem_nbi, data, out.data, out.len, 1);
                if (way == BURST || way == LONG_PUT)
                    ON(ctx, fence);
                if (way == ATOMIC)
                    ON(ctx, long_atomic_inc, flag, 1);
                else if (way == NONBLOCKING_PUT)
                    ON(ctx, long_put_nbi, flag, &one, 1, 1);
                else
                    ON(ctx, long_p, flag, 1, 1);
                await("arrived", event);
                ON(ctx, quiet);
            } else if (rank == 1) {
                target_computes ? spin_until(flag, 1) : shmem_long_wait(flag, 0);
                if (way == BURST || way == LONG_PUT)
                    CHECK_PAYLOAD(data, out.len, event);
                announce("arrived", event);
            }
            RELEASE(out);
        }
    shmem_ctx_destroy(own);
}

static void lock_is_handed_over_by_a_computing_pe(void)
{
    FOR_EACH_PLACE(place)
        for (int home = 0; home < size; home++) {
            long *lock = (long *)place.base + home;
            reset(lock, 0, sizeof *lock);
            if (rank == 0)
                shmem_set_lock(lock);
            shmem_barrier_all();
            event++;
            if (rank == 0) {
                /* Time for PE 1 to join the queue. */
                usleep(10 * 1000);
                shmem_clear_lock(lock);
            } else if (rank == 1) {
                shmem_set_lock(lock);
                shmem_clear_lock(lock);
                announce("handed", event);
            }
            await("handed", event);
        }
}

/* How often the progress thread has gone to sleep; 0 if there is none. */
static long progress_thread_sleeps(void)
{
    long sleeps = 0;
    glob_t threads;
    CHECK_EQ(glob("/proc/self/task/*/status", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[256];
        FILE *file = fopen(threads.gl_pathv[i], "r");
        if (!file)
            continue;
        if (fgets(line, sizeof line, file) && strstr(line, "rucx-helper"))
            while (fgets(line, sizeof line, file))
                sscanf(line, "voluntary_ctxt_switches: %ld", &sleeps);
        fclose(file);
    }
    globfree(&threads);
    return sleeps;
}

static void helper_sleeps_through_a_wait_and_serves_after_it(void)
{
    long *flag = shmem_calloc(1, sizeof *flag);
    shmem_barrier_all();
    event++;
    if (rank == 0) {
        usleep(500 * 1000);
        shmem_long_atomic_set(flag, 1, 1);
        await("woken", event);
        CHECK_EQ(shmem_long_atomic_fetch(flag, 1), 1);
        CHECK_EQ(shmem_long_g(flag, 1), 1);
        announce("read", event);
    } else if (rank == 1) {
        long before = progress_thread_sleeps();
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, 1);
        CHECK(progress_thread_sleeps() - before < 50);
        announce("woken", event);
    }
    await("read", event);
    shmem_free(flag);
}

SHMEM_CASES(CASE(polling_moves_puts_and_serves_gets), CASE(polling_moves_a_pending_mpi_send),
            CASE(barrier_and_lock_move_a_pending_mpi_send), CASE(computing_target_is_served),
            CASE(writes_leave_a_computing_origin), CASE(lock_is_handed_over_by_a_computing_pe),
            CASE(helper_sleeps_through_a_wait_and_serves_after_it))
