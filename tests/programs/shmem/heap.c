/* Allocation, and which memory a PE can reach.
 *
 * The arguments say who shares the heap and who shares static data. Each has a character per PE:
 * PEs with the same letter map each other's memory, and one with '-' maps no other's. */
#include "common.h"

static void blocks_are_symmetric(void)
{
    enum { BLOCKS = 24 };
    uint8_t *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        int len = (1 << i % 21) + i;
        STEP("block %d", i);
        blocks[i] = i % 2 ? shmem_malloc(len) : shmalloc(len);
        CHECK(blocks[i] != NULL);
        check_reachable(blocks[i], len);
        if (i % 3 == 2) {
            shfree(blocks[i - 1]);
            blocks[i - 1] = NULL;
        }
    }
    for (int i = 0; i < BLOCKS; i++)
        shmem_free(blocks[i]);
}

static void calloc_clears_used_memory(void)
{
    uint8_t *block = shmem_malloc(MEDIUM);
    check_reachable(block, MEDIUM);
    shmem_free(block);
    block = shmem_calloc(MEDIUM, 1);
    for (int i = 0; i < MEDIUM; i++)
        CHECK_EQ(block[i], 0);
    check_reachable(block, MEDIUM);
    shmem_free(block);
}

static void realloc_keeps_the_contents(void)
{
    uint8_t *block = shmem_realloc(NULL, SHORT);
    void *obstacle = shmem_malloc(SHORT);
    fill(block, SHORT, rank);
    block = shmem_realloc(block, LONG);
    CHECK_PAYLOAD(block, SHORT, rank);
    check_reachable(block + SHORT, LONG - SHORT);
    block = shrealloc(block, TINY);
    CHECK_PAYLOAD(block, TINY, rank);
    check_reachable(block, TINY);
    shmem_free(block);
    shmem_free(obstacle);
}

/* Were the heaps aligned differently, the PEs would skip different amounts. */
static void aligned_blocks_are_symmetric(void)
{
    for (size_t alignment = 8; alignment <= 128 * MIB; alignment *= 2) {
        STEP("alignment %zu", alignment);
        void *block = (alignment == 64 ? shmemalign : shmem_align)(alignment, SHORT);
        CHECK(block != NULL);
        CHECK_EQ((uintptr_t)block % alignment, 0);
        check_reachable(block, SHORT);
        shmem_free(block);
    }
}

#if OSHMEM_MAJOR_VERSION < 5
#define shmem_malloc_with_hints shmemx_malloc_with_hint
#endif

static void hints_fall_back_to_the_heap(void)
{
    void *block = shmem_malloc_with_hints(SHORT, SHMEM_HINT_DEVICE_NIC_MEM);
    CHECK(block != NULL);
    check_reachable(block, SHORT);
    shmem_free(block);
}

static void symmetric_memory_is_accessible(void)
{
    long on_stack, *allocated = malloc(sizeof *allocated);
    on_stack = *allocated = 0;
    for (int pe = 0; pe < size; pe++) {
        STEP("PE %d", pe);
        CHECK_EQ(shmem_pe_accessible(pe), 1);
        FOR_EACH_PLACE(place)
            CHECK_EQ(shmem_addr_accessible((uint8_t *)place.base + PLACE_BYTES - 1, pe), 1);
        CHECK_EQ(shmem_addr_accessible(&on_stack, pe), 0);
        CHECK_EQ(shmem_addr_accessible(allocated, pe), 0);
    }
    CHECK_EQ(shmem_pe_accessible(size), 0);
    CHECK_EQ(shmem_pe_accessible(-1), 0);
    free(allocated);
}

static void pointers_reach_mapped_memory(void)
{
    for (int which = 0; which < PLACES; which++) {
        const char *sharing = case_args[which];
        Place place = place_at(which);
        long *words = (long *)place.base + 1001;
        reset(words, 0, size * sizeof *words);
        for (int pe = 0; pe < size; pe++) {
            STEP("%s on PE %d", place.name, pe);
            long *pointer = shmem_ptr(&words[rank], pe);
            CHECK_EQ(pointer != NULL,
                     pe == rank || (sharing[pe] != '-' && sharing[pe] == sharing[rank]));
            if (pointer)
                *pointer = 100 * pe + rank + 1;
            else
                shmem_long_p(&words[rank], 100 * pe + rank + 1, pe);
        }
        shmem_barrier_all();
        for (int pe = 0; pe < size; pe++) {
            long *pointer = shmem_ptr(&words[pe], pe);
            CHECK_EQ(words[pe], 100 * rank + pe + 1);
            CHECK_EQ(pointer ? *pointer : shmem_long_g(&words[pe], pe), 100 * pe + pe + 1);
        }
    }
}

SHMEM_CASES(CASE(blocks_are_symmetric), CASE(calloc_clears_used_memory),
            CASE(realloc_keeps_the_contents), CASE(aligned_blocks_are_symmetric),
            CASE(hints_fall_back_to_the_heap), CASE(symmetric_memory_is_accessible),
            CASE(pointers_reach_mapped_memory))
