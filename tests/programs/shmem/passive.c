/* Puts and gets at a PE that makes no call. */
#include "common.h"

#include "../verbs/stopping.h"

static void access_every_size(void)
{
    FOR_EACH_PLACE(place) {
        FOR_EACH_SIZE(len) {
            STEP("%d bytes of %s", len, place.name);
            Buffer in = blank(len), out = filled(len, len);
            shmem_getmem(in.data, (uint8_t *)place.base + 2 * MIB, len, 1);
            CHECK_PAYLOAD(in.data, len, 1);
            shmem_putmem(place.base, out.data, len, 1);
            shmem_quiet();
            shmem_getmem(in.data, place.base, len, 1);
            CHECK_AND_RELEASE(in, len);
            RELEASE(out);
        }
    }
}

static void access_the_target(bool is_to_stop)
{
    static int pid;
    pid = getpid();
    FOR_EACH_PLACE(place)
        fill((uint8_t *)place.base + 2 * MIB, LONG, rank);
    shmem_barrier_all();
    if (rank == 0) {
        int target = shmem_int_g(&pid, 1);
        await("computing", 1);
        if (is_to_stop)
            stop(target);
        access_every_size();
        if (is_to_stop)
            resume(target);
        announce("accessed", 0);
    } else {
        for (announce("computing", rank); !is_announced("accessed", 0);) {}
        FOR_EACH_PLACE(place)
            CHECK_PAYLOAD(place.base, LONG, LONG);
    }
}

static void stopped_target(void)
{
    access_the_target(true);
}

static void computing_target(void)
{
    access_the_target(false);
}

SHMEM_CASES(CASE(stopped_target), CASE(computing_target))
