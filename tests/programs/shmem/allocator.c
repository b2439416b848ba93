/* A program with an allocator of its own, whose lock lies in shared static data and is held across a fork. */
#include "common.h"

#include "children.h"

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

static struct {
    pthread_mutex_t lock;
    long calls, child_handlers;
} arena = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void take(void)
{
    pthread_mutex_lock(&arena.lock);
    arena.calls++;
}

static void give(void)
{
    pthread_mutex_unlock(&arena.lock);
}

static void give_in_child(void)
{
    arena.child_handlers++;
    give();
}

void *malloc(size_t len)
{
    take();
    void *block = __libc_malloc(len);
    give();
    return block;
}

void *calloc(size_t count, size_t len)
{
    take();
    void *block = __libc_calloc(count, len);
    give();
    return block;
}

static void *fork_and_allocate(void *unused)
{
    for (int round = 0, status; round < (RUNNING_ON_VALGRIND ? 2 : 20); round++) {
        pid_t child = fork();
        void *volatile block = malloc(SHORT);
        free(block);
        if (child == 0)
            _exit(arena.child_handlers != 1);
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
    return unused;
}

static void threads_fork_and_allocate(void)
{
    pthread_t threads[3];
    spare_children_the_leak_check();
    check_reachable(place_at(HEAP).base, SHORT);
    CHECK(shmem_ptr(&arena, next) != NULL);
    shmem_barrier_all();
    for (int i = 0; i < COUNT_OF(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, fork_and_allocate, NULL), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK_EQ(arena.child_handlers, 0);
}

SHMEM_CASES_AFTER((pthread_atfork(take, give, give_in_child), shmem_init()), CASE(threads_fork_and_allocate))
