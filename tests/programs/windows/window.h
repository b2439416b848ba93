/* Windows of every flavor behind one set of calls. */
#ifndef WINDOW_H
#define WINDOW_H

#include "../common.h"

typedef enum {
    CREATED, CREATED_ON_ALLOC_MEM, ALLOCATED, SHARED, DYNAMIC, DYNAMIC_ON_ALLOC_MEM, FLAVORS
} Flavor;

static const char *const FLAVOR_NAMES[] = {
    "created", "created on MPI_Alloc_mem", "allocated", "shared", "dynamic", "dynamic on MPI_Alloc_mem",
};

static inline bool is_dynamic(Flavor flavor)
{
    return flavor == DYNAMIC || flavor == DYNAMIC_ON_ALLOC_MEM;
}

static inline bool is_on_alloc_mem(Flavor flavor)
{
    return flavor == CREATED_ON_ALLOC_MEM || flavor == DYNAMIC_ON_ALLOC_MEM;
}

static inline bool brings_own_memory(Flavor flavor)
{
    return flavor != ALLOCATED && flavor != SHARED;
}

/* Collective. */
static inline MPI_Comm ranks_of_this_host(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    return host;
}

/* Collective. A shared window cannot span hosts. */
static inline bool suits_the_world(Flavor flavor)
{
    static int neighbours;
    if (neighbours == 0) {
        MPI_Comm host = ranks_of_this_host();
        MPI_Comm_size(host, &neighbours);
        MPI_Comm_free(&host);
    }
    return flavor != SHARED || neighbours == size;
}

#define FOR_EACH_FLAVOR(flavor) \
    for (Flavor flavor = 0; flavor < FLAVORS; flavor++) \
        if (STEP("%s", FLAVOR_NAMES[flavor]), suits_the_world(flavor))

/* Where it is inlined, GCC 12 takes the result for a pointer to `block` itself. */
__attribute__((noinline, unused)) static uint8_t *alloc_mem(size_t len)
{
    uint8_t *block = NULL;
    CHECK_EQ(MPI_Alloc_mem(len, MPI_INFO_NULL, &block), MPI_SUCCESS);
    return block;
}

/* Zeroed, with a guard at each end. */
static inline uint8_t *take_memory(Flavor flavor, size_t len)
{
    uint8_t *block = is_on_alloc_mem(flavor) ? alloc_mem(len + 2 * GUARD) : malloc(len + 2 * GUARD);
    CHECK(block != NULL);
    memset(block, UNTOUCHED, len + 2 * GUARD);
    return memset(block + GUARD, 0, len);
}

static inline void return_memory(Flavor flavor, uint8_t *base, size_t len)
{
    CHECK_UNTOUCHED(base - GUARD, GUARD);
    CHECK_UNTOUCHED(base + len, GUARD);
    if (is_on_alloc_mem(flavor))
        CHECK_EQ(MPI_Free_mem(base - GUARD), MPI_SUCCESS);
    else
        free(base - GUARD);
}

enum { MOST_MEMBERS = 8 };

typedef struct {
    MPI_Win handle;
    Flavor flavor;
    uint8_t *base;
    size_t len;
    /* The displacement of each member's first byte, which is 0 unless the window is dynamic. */
    MPI_Aint starts[MOST_MEMBERS];
} Window;

/* Collective. Each member's memory is zeroed before any returns. */
static inline Window open_window_on(MPI_Comm comm, Flavor flavor, size_t len, int unit, MPI_Info info)
{
    Window window = {.flavor = flavor, .len = len};
    MPI_Aint start = 0;
    int members;
    MPI_Comm_size(comm, &members);
    CHECK(members <= MOST_MEMBERS);
    if (brings_own_memory(flavor))
        window.base = take_memory(flavor, len);
    if (is_dynamic(flavor)) {
        MPI_Win_create_dynamic(info, comm, &window.handle);
        if (len > 0)
            MPI_Win_attach(window.handle, window.base, len);
        MPI_Get_address(window.base, &start);
    } else if (brings_own_memory(flavor)) {
        MPI_Win_create(window.base, len, unit, info, comm, &window.handle);
    } else {
        (flavor == SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(len, unit, info, comm, &window.base,
                                                                        &window.handle);
        if (len > 0)
            memset(window.base, 0, len);
    }
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, comm);
    return window;
}

static inline Window open_window(Flavor flavor, size_t len)
{
    return open_window_on(WORLD, flavor, len, 1, MPI_INFO_NULL);
}

/* Collective. What is still attached goes with the window. */
static inline void close_window(Window *window)
{
    CHECK_EQ(MPI_Win_free(&window->handle), MPI_SUCCESS);
    if (brings_own_memory(window->flavor))
        return_memory(window->flavor, window->base, window->len);
}

/* The target and the displacement of a call, where the unit is a byte. */
#define AT(window, target, offset) (target), (window).starts[target] + (MPI_Aint)(offset)

static inline int put_word(const Window *window, const int64_t *word, int target, size_t offset)
{
    return MPI_Put(word, 1, MPI_INT64_T, AT(*window, target, offset), 1, MPI_INT64_T, window->handle);
}

static inline int get_word(const Window *window, int64_t *word, int target, size_t offset)
{
    return MPI_Get(word, 1, MPI_INT64_T, AT(*window, target, offset), 1, MPI_INT64_T, window->handle);
}

/* Returns the earlier value, within a passive epoch. */
static inline int64_t update_word(const Window *window, MPI_Op op, int64_t operand, int target, size_t offset)
{
    int64_t before;
    MPI_Fetch_and_op(&operand, &before, MPI_INT64_T, AT(*window, target, offset), op, window->handle);
    MPI_Win_flush(target, window->handle);
    return before;
}

/* A plain load from this rank's own memory. */
static inline int64_t own_word(const Window *window, size_t offset)
{
    int64_t word;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    memcpy(&word, window->base + offset, sizeof word);
    return word;
}

/* Collective. Each member puts a word at the start of the next one's memory. */
static inline void pass_a_word_round(const Window *window, int64_t word)
{
    MPI_Group group;
    int me, members;
    MPI_Win_get_group(window->handle, &group);
    MPI_Group_rank(group, &me);
    MPI_Group_size(group, &members);
    MPI_Group_free(&group);
    int64_t mine = word + me;
    CHECK_EQ(MPI_Win_fence(MPI_MODE_NOPRECEDE, window->handle), MPI_SUCCESS);
    CHECK_EQ(put_word(window, &mine, (me + 1) % members, 0), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle), MPI_SUCCESS);
    CHECK_EQ(own_word(window, 0), word + (me + members - 1) % members);
}

static inline MPI_Group group_in(MPI_Win window, int count, const int *members)
{
    MPI_Group all, some;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, count, members, &some);
    MPI_Group_free(&all);
    return some;
}

static inline void free_group(MPI_Group group)
{
    if (group != MPI_GROUP_EMPTY)
        MPI_Group_free(&group);
}

/* The group is freed at once, so the window must not rely on it. */
static inline int post_to(MPI_Win window, int count, const int *origins, int assertions)
{
    MPI_Group group = group_in(window, count, origins);
    int code = MPI_Win_post(group, assertions, window);
    free_group(group);
    return code;
}

static inline int start_on(MPI_Win window, int count, const int *targets, int assertions)
{
    MPI_Group group = group_in(window, count, targets);
    int code = MPI_Win_start(group, assertions, window);
    free_group(group);
    return code;
}

#endif
