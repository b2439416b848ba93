/* Two PEs that lose each other, or only seem to. A case that meets a fault takes its command. */
#include "common.h"

#include "../hosts/lab.h"
#include "../hosts/visitors.h"

#include <signal.h>

static long word, never;
static uint8_t block[LONG];

/* Both PEs make the call, so whichever ends the job does so from there. */
#define ENDS_THE_JOB(name, cut, call) \
    static void name(void) \
    { \
        check_reachable(block, SHORT); \
        cut(); \
        call; \
        FAIL("the job went on"); \
    }

ENDS_THE_JOB(get, cut_now, shmem_long_g(&word, next))
ENDS_THE_JOB(fetch_add, cut_now, shmem_long_atomic_fetch_add(&word, 1, next))
ENDS_THE_JOB(quiet, cut_now, shmem_long_p(&word, 1, next); shmem_quiet())
ENDS_THE_JOB(barrier, cut_now, shmem_barrier_all())
ENDS_THE_JOB(wait_until, cut_soon, shmem_long_wait_until(&never, SHMEM_CMP_NE, 0))
ENDS_THE_JOB(test, cut_soon, while (!shmem_long_test(&never, SHMEM_CMP_NE, 0)) usleep(1000))
ENDS_THE_JOB(mid_put, cut_soon, for (;;) shmem_putmem(place_at(STATIC).base, block, LONG, next))
ENDS_THE_JOB(mid_get, cut_soon, for (;;) shmem_getmem(place_at(STATIC).base, block, LONG, next))

static void wait_for_a_killed_pe(void)
{
    check_reachable(block, SHORT);
    meet("ready");
    if (rank == 1)
        raise(SIGKILL);
    shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
    FAIL("the job went on");
}

/* A stopped PE's progress thread is stopped too, so its socket fills. */
static void silent_pe_is_alive(void)
{
    enum { PUTS = 32 };
    Buffer out = filled(LONG, 0);
    shmem_barrier_all();
    if (rank == 1) {
        fall_silent();
    } else {
        sleep(1);
        for (int i = 0; i < PUTS; i++)
            shmem_putmem(block, out.data, LONG, 1);
        shmem_quiet();
    }
    shmem_barrier_all();
    if (rank == 1)
        CHECK_PAYLOAD(block, LONG, 0);
}

/* Each fetch shows that every earlier addition was applied exactly once. */
static void add_and_transfer(long *added, int round)
{
    /* Over verbs the heap goes by RDMA, and static data by frames. */
    void *block = place_at(round % 2 ? STATIC : HEAP).base;
    Buffer out = filled(LONG, 2 * round + rank), in = blank(LONG);
    shmem_putmem_nbi(block, out.data, LONG, next);
    for (int i = 0; i < 1000; i++) {
        shmem_long_atomic_add(&word, 1, next);
        ++*added;
        if (i % 100 == 0) {
            shmem_fence();
            CHECK_EQ(shmem_long_atomic_fetch_inc(&word, next), (*added)++);
        }
    }
    shmem_quiet();
    shmem_getmem(in.data, block, LONG, next);
    CHECK_AND_RELEASE(in, 2 * round + rank);
    RELEASE(out);
}

static void atomics_across_a_fault(void)
{
    static long total;
    long added = 0;
    for (int round = 0, last_rounds = 3; last_rounds > 0; round++) {
        STEP("round %d", round);
        if (rank == 0 && round == 2)
            in_background(cause_fault);
        add_and_transfer(&added, round);
        last_rounds -= is_announced("fault", 0);
    }
    shmem_long_p(&total, added, next);
    shmem_barrier_all();
    CHECK_EQ(word, total);
}

/* PE 0 computes meanwhile, so it is the progress thread that meets the visitors. */
static void visitors_change_nothing(void)
{
    static Socket listener;
    uint8_t *heap = place_at(HEAP).base;
    listener = own_listener();
    check_reachable(block, LONG);
    reset(heap, UNTOUCHED, PLACE_BYTES);
    reset(block, UNTOUCHED, LONG);
    if (rank == 0) {
        Usage before = own_usage();
        for (announce("measured", 0); !is_announced("pestered", 0); usleep(10 * 1000))
            check_bounded_since(before);
    } else {
        await("measured", 0);
        shmem_getmem(&listener, &listener, sizeof listener, 0);
        pester(&listener);
        CHECK_EQ(shmem_uint8_g(block, 0), UNTOUCHED);
        announce("pestered", 0);
    }
    CHECK_UNTOUCHED(heap, PLACE_BYTES);
    CHECK_UNTOUCHED(block, LONG);
    check_reachable(heap, LONG);
}

SHMEM_CASES(CASE(get), CASE(fetch_add), CASE(quiet), CASE(barrier), CASE(wait_until), CASE(test),
            CASE(mid_put), CASE(mid_get), CASE(wait_for_a_killed_pe), CASE(silent_pe_is_alive),
            CASE(atomics_across_a_fault), CASE(visitors_change_nothing))
