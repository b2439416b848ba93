/* Many windows and regions, and what they outlive. */
#include "window.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static int open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    CHECK(directory != NULL);
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void keep_to_the_usual_limit_of_descriptors(void)
{
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    /* The hard limit too, or a library could raise the soft one. */
    limit.rlim_cur = limit.rlim_max = limit.rlim_max < 1024 ? limit.rlim_max : 1024;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* Fewer than one for each window of any one flavor. */
enum { FEW_DESCRIPTORS = 100 };

static void a_thousand_windows_need_few_descriptors(void)
{
    enum { WINDOWS = 1000 };
    static Window windows[WINDOWS];
    int before = open_descriptors();
    for (int i = 0; i < WINDOWS; i++)
        windows[i] = open_window(suits_the_world(i % FLAVORS) ? i % FLAVORS : ALLOCATED, 8 + i);
    for (int i = 0; i < WINDOWS; i++) {
        int64_t word = i * size + rank;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, windows[i].handle);
        put_word(&windows[i], &word, next, i);
        MPI_Win_unlock(next, windows[i].handle);
    }
    MPI_Barrier(WORLD);
    CHECK(open_descriptors() - before < FEW_DESCRIPTORS);
    /* In another order than they were made in. */
    for (int turn = 0; turn < WINDOWS; turn++) {
        int i = turn * 7 % WINDOWS;
        STEP("window %d", i);
        CHECK_EQ(own_word(&windows[i], i), i * size + prev);
        close_window(&windows[i]);
    }
}

/* Regions */

static MPI_Aint address_at_next(void *own)
{
    MPI_Aint mine, theirs;
    MPI_Get_address(own, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, prev, 0, &theirs, 1, MPI_AINT, next, 0, WORLD, MPI_STATUS_IGNORE);
    return theirs;
}

/* Each region is a word, with a word's gap after it. */
static void attach_many_regions(Flavor flavor)
{
    enum { REGIONS = 100 * 1000, STRIDE = 16, SCATTER = 7919, EVERY = 37 };
    static int64_t words[REGIONS];
    Window window = open_window(flavor, 0);
    uint8_t *memory = take_memory(flavor, REGIONS * STRIDE);
    for (size_t turn = 0; turn < REGIONS; turn++)
        MPI_Win_attach(window.handle, memory + turn * SCATTER % REGIONS * STRIDE, sizeof(int64_t));
    window.starts[next] = address_at_next(memory);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window.handle);
    for (int i = 0; i < REGIONS; i += EVERY) {
        words[i] = i + 1;
        put_word(&window, &words[i], next, i * STRIDE);
    }
    MPI_Win_unlock(next, window.handle);
    MPI_Barrier(WORLD);
    for (int i = 0; i < REGIONS; i++) {
        CHECK_EQ(((int64_t *)memory)[2 * i], i % EVERY == 0 ? i + 1 : 0);
        CHECK_EQ(((int64_t *)memory)[2 * i + 1], 0);
        MPI_Win_detach(window.handle, memory + i * STRIDE);
    }
    close_window(&window);
    return_memory(flavor, memory, REGIONS * STRIDE);
}

static void trade_through(MPI_Win window, uint8_t *region, int len, int seed)
{
    MPI_Win_attach(window, region, len);
    fill(region, len, seed + rank);
    MPI_Aint theirs = address_at_next(region);
    Buffer in = blank(len), out = filled(len, ~seed);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    MPI_Get(BYTES(in), next, theirs, len, MPI_BYTE, window);
    MPI_Win_flush(next, window);
    MPI_Put(BYTES(out), next, theirs, len, MPI_BYTE, window);
    MPI_Win_unlock(next, window);
    MPI_Barrier(WORLD);
    CHECK_PAYLOAD(region, len, ~seed);
    CHECK_AND_RELEASE(in, seed + next);
    RELEASE(out);
    MPI_Win_detach(window, region);
}

/* Whatever an origin remembers of the old region, a mapping or a key, leads to the old pages. */
static void attach_new_memory_at_an_old_address(void)
{
    Window window = open_window(DYNAMIC, 0);
    uint8_t *pages = NULL;
    for (int round = 0; round < 2 * COUNT_OF(SIZES); round++) {
        int len = SIZES[round / 2], flags = MAP_PRIVATE | MAP_ANONYMOUS | (pages ? MAP_FIXED : 0);
        STEP("round %d", round);
        pages = mmap(pages, LONG, PROT_READ | PROT_WRITE, flags, -1, 0);
        CHECK(pages != MAP_FAILED);
        trade_through(window.handle, pages, len, 100 * round);
        uint8_t *block = alloc_mem(len);
        trade_through(window.handle, block, len, 100 * round + 30);
        trade_through(window.handle, block, len / 2, 100 * round + 60);
        MPI_Free_mem(block);
    }
    munmap(pages, LONG);
    close_window(&window);
}

static void regions_come_and_go(void)
{
    attach_many_regions(DYNAMIC);
    attach_many_regions(DYNAMIC_ON_ALLOC_MEM);
    attach_new_memory_at_an_old_address();
}

/* Windows and their communicators */

static void use_windows_of_freed_communicators(void)
{
    FOR_EACH_FLAVOR(flavor) {
        MPI_Comm half, other;
        MPI_Comm_split(WORLD, rank % 2, -rank, &half);
        Window first = open_window_on(half, flavor, TINY, 1, MPI_INFO_NULL);
        MPI_Comm_free(&half);
        /* It may get the freed one's id. */
        MPI_Comm_split(WORLD, rank < 2, rank, &other);
        Window second = open_window_on(other, flavor, TINY, 1, MPI_INFO_NULL);
        Window alone = open_window_on(MPI_COMM_SELF, flavor, TINY, 1, MPI_INFO_NULL);
        pass_a_word_round(&first, 10);
        exchange_with_all(TINY, other);
        MPI_Comm_free(&other);
        pass_a_word_round(&second, 20);
        pass_a_word_round(&alone, 30);
        close_window(&first);
        close_window(&alone);
        close_window(&second);
    }
}

static void overlap_two_windows(void)
{
    for (Flavor flavor = CREATED; flavor <= CREATED_ON_ALLOC_MEM; flavor++) {
        Window whole = open_window(flavor, MEDIUM), part = {.base = whole.base + 4 * KIB + 1};
        MPI_Win_create(part.base, TINY, 1, MPI_INFO_NULL, WORLD, &part.handle);
        pass_a_word_round(&part, 40);
        MPI_Win_free(&part.handle);
        pass_a_word_round(&whole, 50);
        CHECK_EQ(own_word(&whole, 4 * KIB + 1), 40 + prev);
        close_window(&whole);
    }
}

/* The ranks' tables of handles differ, so MPI_Finalize meets the windows in different orders. */
static void leave_windows_open(void)
{
    Window placeholder;
    if (rank == 0)
        placeholder = open_window_on(MPI_COMM_SELF, ALLOCATED, TINY, 1, MPI_INFO_NULL);
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, TINY);
        pass_a_word_round(&window, flavor);
        if (flavor % 2 == 1) {
            MPI_Barrier(WORLD);
            MPI_Win_lock_all(0, window.handle);
            update_word(&window, MPI_SUM, 1, next, 0);
        }
        if (rank == 0 && flavor == ALLOCATED)
            close_window(&placeholder);
    }
}

static void windows_outlive_communicators_and_the_program(void)
{
    use_windows_of_freed_communicators();
    overlap_two_windows();
    leave_windows_open();
}

/* MPI_Alloc_mem */

static void allocate_many_small_blocks(void)
{
    enum { BLOCKS = 100 * 1000 };
    static uint8_t *blocks[BLOCKS];
    int before = open_descriptors();
    /* The second pass replaces every third block with a longer one. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < BLOCKS; i += pass ? 3 : 1) {
            if (pass)
                MPI_Free_mem(blocks[i]);
            blocks[i] = alloc_mem(1 + i % 200 + 50 * pass);
            CHECK((uintptr_t)blocks[i] % sizeof(int64_t) == 0);
            fill(blocks[i], 1 + i % 200 + 50 * pass, i);
        }
    }
    CHECK(open_descriptors() - before < FEW_DESCRIPTORS);
    for (int i = 0; i < BLOCKS; i++) {
        CHECK_PAYLOAD(blocks[i], 1 + i % 200 + 50 * (i % 3 == 0), i);
        MPI_Free_mem(blocks[i]);
    }
    MPI_Free_mem(alloc_mem(0));
}

static void let_a_child_overwrite(uint8_t *memory, size_t len)
{
    int status;
    fill(memory, len, 1);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        CHECK_PAYLOAD(memory, len, 1);
        fill(memory, len, 2);
        CHECK_PAYLOAD(memory, len, 2);
        _exit(0);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    CHECK_PAYLOAD(memory, len, 1);
}

static void alloc_mem_is_like_the_heap(void)
{
    FOR_EACH_SIZE(len) {
        STEP("%d bytes", len);
        uint8_t *block = alloc_mem(len);
        let_a_child_overwrite(block, len);
        MPI_Free_mem(block);
        Window window = open_window(CREATED_ON_ALLOC_MEM, len);
        pass_a_word_round(&window, 1);
        let_a_child_overwrite(window.base, len);
        /* The peers must still reach the parent's pages. */
        pass_a_word_round(&window, 100);
        close_window(&window);
    }
    STEP("small blocks");
    allocate_many_small_blocks();
}

CASES_AFTER(keep_to_the_usual_limit_of_descriptors(), CASE(a_thousand_windows_need_few_descriptors),
            CASE(regions_come_and_go), CASE(windows_outlive_communicators_and_the_program),
            CASE(alloc_mem_is_like_the_heap))
