/* Short programs for the tests of launching, statistics and exit. */
#include "common.h"

static void silence(void) {}

static void barrier(void)
{
    shmem_barrier_all();
}

static void ring(void)
{
    FOR_EACH_PLACE(place) {
        long *counter = place.base;
        FOR_EACH_SIZE(len)
            check_reachable(place.base, len);
        reset(counter, 0, sizeof *counter);
        shmem_long_atomic_inc(counter, 0);
        shmem_barrier_all();
        CHECK_EQ(shmem_long_atomic_fetch(counter, 0), size);
    }
}

/* PE 0 writes 1008 bytes to PE 1 in two operations, and reads 28 in two. The argument names the
 * place. */
static void four_operations(void)
{
    uint8_t local[1000] = {0};
    uint8_t *symmetric = place_at(strcmp(case_args[0], "heap") == 0 ? HEAP : STATIC).base;
    if (rank == 0) {
        shmem_putmem(symmetric, local, 1000, 1);
        shmem_long_atomic_add((long *)(symmetric + 1000), 1, 1);
        shmem_getmem(local, symmetric + 2000, 24, 1);
        shmem_int_atomic_fetch_inc((int *)(symmetric + 3000), 1);
    }
}

static void ring_and_print_mappings(void)
{
    char line[512];
    ring();
    FILE *maps = fopen("/proc/self/maps", "r");
    while (rank == 0 && fgets(line, sizeof line, maps))
        if (strchr(line, '/'))
            fputs(strchr(line, '/'), stdout);
    fclose(maps);
}

/* PE 0 is on its way out, with puts of its own unfinished, while the others still use it. */
static void exit_without_finalize(void)
{
    ring();
    uint8_t *heap = place_at(HEAP).base, *data = place_at(STATIC).base;
    shmem_barrier_all();
    fill(data, LONG, rank);
    shmem_barrier_all();
    if (rank != 0) {
        Buffer in = blank(LONG);
        usleep(50 * 1000);
        shmem_getmem(in.data, data, LONG, 0);
        CHECK_AND_RELEASE(in, 0);
    }
    shmem_putmem_nbi(heap, data, LONG, next);
    exit(0);
}

/* The argument is the status. The other PEs wait for things that never happen. */
static void global_exit(void)
{
    static long never;
    ring();
    shmem_barrier_all();
    if (rank == size - 1) {
        usleep(20 * 1000);
        shmem_global_exit(atoi(case_args[0]));
    } else if (rank == 0) {
        shmem_barrier_all();
    } else {
        shmem_long_wait_until(&never, SHMEM_CMP_NE, 0);
    }
    FAIL("the job went on");
}

static void talk_forever(void)
{
    ring();
    announce("talking", rank);
    for (;;)
        ring();
}

SHMEM_CASES(CASE(silence), CASE(barrier), CASE(ring), CASE(four_operations),
            CASE(ring_and_print_mappings), CASE(exit_without_finalize), CASE(global_exit),
            CASE(talk_forever))
