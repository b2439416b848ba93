/* The process stays the program's own: its children, its threads and its signals. */
#include "common.h"

#include <pthread.h>
#include <signal.h>

#include "children.h"

/* Children */

static void wait_for(pid_t child)
{
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

/* `change` runs in the parent after the fork and before the child looks. */
static void check_snapshot(uint8_t *const *blocks, int count, void (*change)(uint8_t *))
{
    int changed[2];
    char byte = 0;
    CHECK_EQ(pipe(changed), 0);
    for (int i = 0; i < count; i++)
        fill(blocks[i], LONG, i);
    pid_t child = fork();
    if (child == 0) {
        CHECK_EQ(read(changed[0], &byte, 1), 1);
        for (int i = 0; i < count; i++) {
            CHECK_PAYLOAD(blocks[i], LONG, i);
            fill(blocks[i], LONG, 77);
        }
        /* The child of a child starts from its own parent. */
        pid_t grandchild = fork();
        for (int i = 0; i < count; i++)
            CHECK_PAYLOAD(blocks[i], LONG, 77);
        if (grandchild != 0)
            wait_for(grandchild);
        /* `exit` would run Open MPI's shmem_finalize. */
        _exit(0);
    }
    for (int i = 0; i < count; i++)
        change(blocks[i]);
    CHECK_EQ(write(changed[1], &byte, 1), 1);
    wait_for(child);
    for (int i = 0; i < count; i++)
        CHECK_PAYLOAD(blocks[i], LONG, 99);
    close(changed[0]);
    close(changed[1]);
}

static void change_by_stores(uint8_t *block)
{
    fill(block, LONG, 99);
}

static void change_by_a_peers_put(uint8_t *block)
{
    Buffer out = filled(LONG, 99);
    shmem_barrier_all();
    shmem_putmem(block, out.data, LONG, next);
    shmem_barrier_all();
    RELEASE(out);
}

static void children_get_a_snapshot(void)
{
    uint8_t *const blocks[] = {place_at(STATIC).base, place_at(HEAP).base};
    check_snapshot(blocks, 2, change_by_stores);
    check_snapshot(blocks, 2, change_by_a_peers_put);
    CHECK_EQ(system("exit 3"), W_EXITCODE(3, 0));
    FOR_EACH_PLACE(place)
        check_reachable(place.base, LONG);

    shmem_finalize();
    STEP("after shmem_finalize");
    /* The heap has gone. */
    check_snapshot(blocks, 1, change_by_stores);
    CHECK_EQ(system("exit 3"), W_EXITCODE(3, 0));
    exit(0);
}

/* More than is cheap to copy. */
static void children_get_a_large_heap(void)
{
    const size_t len = 300 * MIB;
    int written[2];
    char byte = 0;
    volatile char *block = shmem_malloc(len);
    CHECK(block != NULL && pipe(written) == 0);
    if (rank == 0) {
        memset((char *)block, 1, len);
        pid_t child = fork();
        if (child == 0)
            _exit(read(written[0], &byte, 1) != 1 || block[0] != 1 || block[len - 1] != 1);
        block[0] = block[len - 1] = 2;
        CHECK_EQ(write(written[1], &byte, 1), 1);
        wait_for(child);
    }
    check_reachable((void *)block, SHORT);
}

/* Fork handlers that are older than the library's */

static volatile int prepared, resumed_in_parent, resumed_in_child;

static void on_prepare(void)
{
    prepared++;
}

static void on_parent(void)
{
    resumed_in_parent++;
}

static void on_child(void)
{
    resumed_in_child++;
}

static void early_fork_handlers_write_to_their_own_process(void)
{
    check_reachable(place_at(STATIC).base, SHORT);
    CHECK(shmem_ptr((void *)&resumed_in_child, next) != NULL);
    prepared = resumed_in_parent = 0;
    pid_t child = fork();
    if (child != 0)
        wait_for(child);
    CHECK_EQ(prepared, 1);
    CHECK_EQ(resumed_in_parent, child != 0);
    CHECK_EQ(resumed_in_child, child == 0);
    if (child == 0)
        _exit(0);
}

/* Threads that write static data during shmem_init */

enum { WRITERS = 2, PAGES = 2048, PAGE_WORDS = 512 };

/* Spread over enough pages that copying them takes a while. */
static volatile long counters[PAGES][PAGE_WORDS];
static volatile bool has_started[WRITERS], must_stop;
static bool writer_blocks_sigsegv;
static pthread_t writers[WRITERS];

static void *count_up(void *index)
{
    intptr_t writer = (intptr_t)index, passes = 0;
    if (writer == 0 && writer_blocks_sigsegv) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    }
    for (; !must_stop; passes++) {
        for (int page = 0; page < PAGES; page++)
            counters[page][writer * 8]++;
        has_started[writer] = true;
        if (passes % 16 == 0)
            usleep(1);
    }
    return (void *)passes;
}

static void start_writers(void)
{
    for (intptr_t i = 0; i < WRITERS; i++) {
        CHECK_EQ(pthread_create(&writers[i], NULL, count_up, (void *)i), 0);
        while (!has_started[i])
            usleep(100);
    }
}

static void writers_lose_no_update(void)
{
    must_stop = true;
    for (int i = 0; i < WRITERS; i++) {
        void *passes;
        pthread_join(writers[i], &passes);
        for (int page = 0; page < PAGES; page++)
            CHECK_EQ(counters[page][i * 8], (intptr_t)passes);
    }
    FOR_EACH_PLACE(place)
        check_reachable(place.base, MEDIUM);
}

static void writer_that_blocks_sigsegv_loses_no_update(void)
{
    writers_lose_no_update();
}

/* Signals */

static volatile sig_atomic_t faults;

static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    /* A real fault would come back for ever. */
    if (info->si_code > 0)
        _exit(2);
    faults++;
}

static void handle_faults(void)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaction(SIGSEGV, &action, NULL);
}

static void own_sigsegv_handler_stays_and_sees_nothing(void)
{
    struct sigaction action;
    sigset_t blocked;
    writers_lose_no_update();
    sigaction(SIGSEGV, NULL, &action);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    CHECK(action.sa_sigaction == on_fault);
    CHECK_EQ(action.sa_flags & (SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART),
             SA_SIGINFO | SA_NODEFER);
    CHECK(sigismember(&action.sa_mask, SIGUSR2) && !sigismember(&blocked, SIGSEGV));
    CHECK_EQ(faults, 0);
    raise(SIGSEGV);
    CHECK_EQ(faults, 1);
}

/* Each tick is counted in static data, and again in memory that never moves. */
static volatile long ticks, *volatile ticks_on_the_heap;
static timer_t ticker;

static void on_tick(int signal)
{
    (void)signal;
    __atomic_fetch_add(&ticks, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(ticks_on_the_heap, 1, __ATOMIC_RELAXED);
}

static void start_ticking(void)
{
    struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    ticks_on_the_heap = calloc(1, sizeof(long));
    for (int page = 0; page < PAGES; page++)
        counters[page][0] = 1;
    sigaction(SIGPROF, &action, NULL);
    struct sigevent to_this_thread = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    to_this_thread._sigev_un._tid = gettid();
    CHECK_EQ(timer_create(CLOCK_THREAD_CPUTIME_ID, &to_this_thread, &ticker), 0);
    timer_settime(ticker, 0, &(struct itimerspec){{0, 100000}, {0, 100000}}, NULL);
}

static void ticks_are_counted_throughout(void)
{
    /* The kernel looks at such a timer only in its own ticks, all of which a short start-up may miss. */
    for (long before = *ticks_on_the_heap; *ticks_on_the_heap == before;)
        continue;
    timer_delete(ticker);
    FOR_EACH_PLACE(place)
        check_reachable(place.base, MEDIUM);
    CHECK(ticks > 0);
    CHECK_EQ(ticks, *ticks_on_the_heap);
}

static void prepare_and_start(const char *name)
{
    spare_children_the_leak_check();
    if (strcmp(name, "early_fork_handlers_write_to_their_own_process") == 0)
        pthread_atfork(on_prepare, on_parent, on_child);
    if (strcmp(name, "own_sigsegv_handler_stays_and_sees_nothing") == 0) {
        handle_faults();
        start_writers();
    }
    if (strcmp(name, "ticks_are_counted_throughout") == 0)
        start_ticking();
    writer_blocks_sigsegv = strcmp(name, "writer_that_blocks_sigsegv_loses_no_update") == 0;
    if (writer_blocks_sigsegv || strcmp(name, "writers_lose_no_update") == 0)
        start_writers();
    shmem_init();
}

SHMEM_CASES_AFTER(prepare_and_start(argv[1]), CASE(children_get_a_snapshot),
                  CASE(children_get_a_large_heap),
                  CASE(early_fork_handlers_write_to_their_own_process),
                  CASE(writers_lose_no_update), CASE(writer_that_blocks_sigsegv_loses_no_update),
                  CASE(own_sigsegv_handler_stays_and_sees_nothing),
                  CASE(ticks_are_counted_throughout))
