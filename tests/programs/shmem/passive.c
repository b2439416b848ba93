/* Puts and gets at a PE that makes no call. */
#include "common.h"

#include "../stopping.h"

static void access_every_size(uint8_t *heap)
{
    FOR_EACH_SIZE(len) {
        STEP("%d bytes", len);
        Buffer in = blank(len), out = filled(len, len);
        shmem_getmem(in.data, heap + 2 * MIB, len, 1);
        CHECK_PAYLOAD(in.data, len, 1);
        shmem_putmem(heap, out.data, len, 1);
        shmem_quiet();
        shmem_getmem(in.data, heap, len, 1);
        CHECK_AND_RELEASE(in, len);
        RELEASE(out);
    }
}

/* Only the heap is open to RDMA. It has two blocks, so that each size is used twice. */
static void access_the_target(bool is_to_stop)
{
    uint8_t *blocks[] = {place_at(HEAP).base, shmem_malloc(PLACE_BYTES)};
    int *pid = shmem_malloc(sizeof *pid);
    *pid = getpid();
    for (int i = 0; i < COUNT_OF(blocks); i++)
        fill(blocks[i] + 2 * MIB, LONG, rank);
    shmem_barrier_all();
    if (rank == 0) {
        int target = shmem_int_g(pid, 1);
        await("computing", 1);
        if (is_to_stop)
            stop(target);
        for (int i = 0; i < COUNT_OF(blocks); i++)
            access_every_size(blocks[i]);
        if (is_to_stop)
            resume(target);
        announce("accessed", 0);
    } else {
        for (announce("computing", rank); !is_announced("accessed", 0);) {}
        for (int i = 0; i < COUNT_OF(blocks); i++)
            CHECK_PAYLOAD(blocks[i], LONG, LONG);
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
