/* OpenSHMEM beside the CUDA driver. */
#include "../cuda.h"
#include "common.h"

/* The GPU holds the pages that were registered, so peers must keep writing to those very pages. */
static void registered_symmetric_memory(void)
{
    uint8_t *on_device = allocate("device", MEDIUM);
    FOR_EACH_PLACE(place) {
        CU(cuMemHostRegister_v2, place.base, (size_t)MEDIUM, 0);
        for (int round = 0; round < 200; round++) {
            STEP("%s, round %d", place.name, round);
            Buffer out = filled(MEDIUM, round + rank), seen = blank(MEDIUM);
            shmem_putmem(place.base, out.data, MEDIUM, next);
            shmem_barrier_all();
            copy_by_driver(on_device, place.base, MEDIUM);
            copy_by_driver(seen.data, on_device, MEDIUM);
            CHECK_AND_RELEASE(seen, round + prev);
            RELEASE(out);
            shmem_barrier_all();
        }
    }
}

/* Argument: the kind of memory on the local side. */
static void local_side(void)
{
    uint8_t *local = allocate(case_args[0], LONG);
    FOR_EACH_PLACE(place) {
        FOR_EACH_SIZE(len) {
            Buffer buffer = filled(len, rank + len);
            copy_by_driver(local, buffer.data, len);
            shmem_putmem(place.base, local, len, next);
            shmem_barrier_all();
            shmem_getmem(local, place.base, len, prev);
            copy_by_driver(buffer.data, local, len);
            CHECK_AND_RELEASE(buffer, (prev + size - 1) % size + len);
            shmem_barrier_all();
        }
    }
}

SHMEM_CASES_AFTER((start_driver(), shmem_init()), CASE(registered_symmetric_memory), CASE(local_side))
