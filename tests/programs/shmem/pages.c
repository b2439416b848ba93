/* Pages of static data move into shared memory as peers use them, and otherwise behave as they would
 * without OpenSHMEM. All PEs are on one host. Nothing here may import shmem_ptr or OpenMP, which
 * shares them early. */
#include "common.h"

#include <dlfcn.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "children.h"

/* As large as any page. */
enum { PAGE = 64 * KIB, WORDS = PAGE / sizeof(long) };

#define PAGES(name, count) static _Alignas(PAGE) long name[count][WORDS]

/* How many shared mappings the range has, or how many of any kind. */
static int count_mappings(const void *start, size_t len, bool wants_all)
{
    int count = 0;
    char line[600], rights[5];
    FILE *maps = fopen("/proc/self/maps", "r");
    for (uintptr_t from, to; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%lx-%lx %4s", &from, &to, rights) == 3)
            count += from < (uintptr_t)start + len && (uintptr_t)start < to && (wants_all || rights[3] == 's');
    fclose(maps);
    return count;
}

static bool is_shared(const void *address)
{
    return count_mappings(address, 1, false);
}

/* Collective. */
static bool holds_on_all(bool holds)
{
    static long *failures;
    if (!failures)
        failures = shmem_malloc(sizeof *failures);
    reset(failures, 0, sizeof *failures);
    for (int pe = 0; pe < size && !holds; pe++)
        shmem_long_atomic_inc(failures, pe);
    shmem_barrier_all();
    return *failures == 0;
}

/* Collective. Reads the word until every PE has shared it. */
static void share(long *word)
{
    do
        for (int i = 0; i < 100; i++)
            shmem_long_g(word, next);
    while (!holds_on_all(is_shared(word)));
}

/* Collective. Uses the word for longer than sharing is tried. */
static void try_to_share(long *word)
{
    for (int round = 1; round <= 40; round++) {
        shmem_long_p(word, round, next);
        shmem_barrier_all();
        CHECK_EQ(*word, round);
        usleep(10 * 1000);
        shmem_barrier_all();
    }
}

static bool is_readable(const void *address)
{
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    bool is_written = write(ends[1], address, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return is_written;
}

/* The test counts the accesses that were direct. */
static void only_pages_in_use_are_shared(void)
{
    PAGES(pages, 4);
    memset(pages, 1, sizeof pages);
    shmem_barrier_all();
    shmem_long_g(pages[3], next);
    share(pages[1]);
    for (long i = 0; i < 1000 * 1000; i++)
        shmem_long_p(pages[1], i, next);
    CHECK(!is_shared(pages[0]) && !is_shared(pages[2]) && !is_shared(pages[3]));
}

/* The owners count and flag too, while their pages move. */
static void order_and_atomics_hold_while_pages_move(void)
{
    enum { COUNT = 64, ROUNDS = 50 };
    PAGES(counters, COUNT);
    PAGES(data, COUNT);
    long *flag = shmem_calloc(1, sizeof *flag), stamp = 0, passes = 0;
    do {
        for (int page = 0; page < COUNT; page++)
            for (int round = 0; round < ROUNDS; round++) {
                shmem_long_atomic_inc(&counters[page][0], (rank + round) % size);
                shmem_long_atomic_inc(&counters[page][1], next);
                CHECK_EQ(shmem_long_atomic_fetch(&counters[page][1], next), passes * ROUNDS + round + 1);
                shmem_long_p(data[page], ++stamp, next);
                shmem_fence();
                shmem_long_atomic_set(flag, stamp, next);
                if (round % 10 == 0) {
                    shmem_long_wait_until(flag, SHMEM_CMP_GE, stamp);
                    CHECK(*(volatile long *)data[page] >= stamp);
                }
            }
        passes++;
    } while (!holds_on_all(is_shared(counters[COUNT - 1]) && is_shared(data[COUNT - 1])));
    for (int page = 0; page < COUNT; page++)
        CHECK_EQ(counters[page][0], passes * ROUNDS);
}

static void scattered_pages_take_few_mappings(void)
{
    enum { COUNT = 16 * KIB, STEP = 2 * 4096 / sizeof(long) };
    static long table[COUNT][STEP];
    do
        for (int i = 0; i < 2 * COUNT; i++)
            shmem_long_p(table[i / 2], i / 2, next);
    while (!holds_on_all(is_shared(table[COUNT - 1])));
    for (int i = 0; i < COUNT; i++)
        CHECK_EQ(table[i][0], i);
    CHECK(count_mappings(table, sizeof table, true) < COUNT / 4);
}

/* Protections */

PAGES(guarded, 4);

static void guard_a_page(void)
{
    CHECK_EQ(mprotect(guarded[1], PAGE, PROT_NONE), 0);
}

static void guard_pages_stay_closed(void)
{
    int status;
    share(&guarded[0][WORDS - 1]);
    share(guarded[2]);
    CHECK(!is_readable(guarded[1]));
    /* Also one that is closed after it has moved, and in a child. */
    guarded[2][0] = 5;
    CHECK_EQ(mprotect(guarded[2], PAGE, PROT_NONE), 0);
    pid_t child = fork();
    if (child == 0)
        _exit(is_readable(guarded[1]) || is_readable(guarded[2]) ||
              mprotect(guarded[2], PAGE, PROT_READ) != 0 || guarded[2][0] != 5);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void pages_with_advice_stay_in_place(void)
{
    PAGES(pages, 3);
    CHECK_EQ(mlock(pages[0], 1), 0);
    CHECK_EQ(madvise(pages[1], PAGE, MADV_WIPEONFORK), 0);
    try_to_share(pages[0]);
    try_to_share(pages[1]);
    share(pages[2]);
    CHECK(!is_shared(pages[0]) && !is_shared(pages[1]));
}

static void check_discard(long *page, int advice, long afterwards)
{
    shmem_barrier_all();
    page[0] = 7;
    CHECK_EQ(madvise(page, PAGE, advice), 0);
    CHECK(page[0] == afterwards || (advice == MADV_FREE && page[0] == 7));
    shmem_barrier_all();
    CHECK(advice == MADV_FREE || shmem_long_g(page, next) == afterwards);
    check_reachable(page, SHORT);
}

static void discarded_pages_are_reset(void)
{
    PAGES(zeros, 2);
    PAGES(initialised, 1) = {{42}};
    check_discard(zeros[0], MADV_DONTNEED, 0);
    share(zeros[1]);
    share(initialised[0]);
    check_discard(zeros[1], MADV_DONTNEED, 0);
    check_discard(zeros[1], MADV_FREE, 0);
    check_discard(initialised[0], MADV_DONTNEED, 42);
    check_discard(shmem_align(PAGE, PAGE), MADV_DONTNEED, 0);
}

typedef int Advise(void *, size_t, int);

static Advise *volatile plain_advise = madvise, *volatile hooked_advise = madvise;

static int hook(void *start, size_t len, int advice)
{
    (void)start, (void)len;
    return advice;
}

/* A program with a fixed address that takes a routine's gives every library its own stub for it. */
static void pointers_to_routines_work(void)
{
    PAGES(page, 1);
    Advise *volatile advise = madvise;
    void *(*volatile map)(void *, size_t, int, int, int, off_t) = mmap;
    share(page[0]);
    shmem_barrier_all();
    for (int round = 0; round < 2; round++) {
        page[0][0] = 7;
        CHECK_EQ((round ? advise : plain_advise)(page, PAGE, MADV_DONTNEED), 0);
        CHECK_EQ(page[0][0], 0);
    }
    CHECK(map(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    CHECK(hooked_advise == hook);
}

static void peers_follow_a_page_that_is_replaced(void)
{
    PAGES(pages, 2);
    share(pages[1]);
    for (int round = 0; round < 2; round++) {
        share(pages[0]);
        check_reachable(pages[0], SHORT);
        int flags = MAP_FIXED | MAP_ANONYMOUS | (round ? MAP_SHARED : MAP_PRIVATE);
        CHECK(mmap(pages[0], PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == pages[0]);
        pages[0][0] = rank + 1;
        shmem_barrier_all();
        CHECK_EQ(shmem_long_g(pages[0], next), next + 1);
        check_reachable(pages[0], SHORT);
        check_reachable(pages[1], SHORT);
    }
}

/* Also one that runs no handlers, and one of a parent that has no descriptor left. */
static void children_write_their_own_pages(void)
{
    PAGES(page, 1);
    struct rlimit limits;
    share(page[0]);
    shmem_barrier_all();
    getrlimit(RLIMIT_NOFILE, &limits);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limits.rlim_max});
    for (int round = 0, status; round < 2; round++) {
#if __GLIBC_PREREQ(2, 34)
        pid_t child = round ? _Fork() : fork();
#else
        pid_t child = fork();
#endif
        if (child == 0) {
            skip_the_leak_check();
            _exit(page[0][0]++);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK_EQ(page[0][0], 0);
    }
    setrlimit(RLIMIT_NOFILE, &limits);
}

/* A buffer that the kernel has pinned */

PAGES(pinned, 1);
static struct io_uring_params ring_params;
static int ring;

static void pin_a_page(void)
{
    struct iovec buffer = {pinned, 4096};
    ring = syscall(SYS_io_uring_setup, 1, &ring_params);
    if (ring >= 0 && syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1) != 0)
        ring = -1;
}

static void *map_ring(off_t part)
{
    void *start = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
    CHECK(start != MAP_FAILED);
    return start;
}

static void pinned_buffers_get_their_bytes(void)
{
    int ends[2];
    long sent = 99;
    CHECK(ring >= 0);
    try_to_share(pinned[0]);
    CHECK(pipe(ends) == 0 && write(ends[1], &sent, sizeof sent) == sizeof sent);
    *(struct io_uring_sqe *)map_ring(IORING_OFF_SQES) = (struct io_uring_sqe){
        .opcode = IORING_OP_READ_FIXED, .fd = ends[0], .addr = (uintptr_t)pinned, .len = sizeof sent};
    __atomic_add_fetch((unsigned *)((char *)map_ring(IORING_OFF_SQ_RING) + ring_params.sq_off.tail), 1,
                       __ATOMIC_RELEASE);
    CHECK_EQ(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
    shmem_barrier_all();
    CHECK_EQ(pinned[0][0], sent);
    CHECK_EQ(shmem_long_g(pinned[0], next), sent);
}

/* Other threads, and signals */

PAGES(busy, 1);
static volatile bool must_stop;
static pthread_t thread;

static void *read_and_sleep(void *unused)
{
    int zeros = open("/dev/zero", O_RDONLY);
    long passes = 0;
    for (; !must_stop; passes++) {
        CHECK_EQ(read(zeros, &busy[0][2], sizeof(long)), sizeof(long));
        ++*(volatile long *)&busy[0][1];
        CHECK(passes % 64 || usleep(100) == 0);
    }
    CHECK_EQ(busy[0][1], passes);
    return unused;
}

static void start_a_busy_thread(void)
{
    CHECK_EQ(pthread_create(&thread, NULL, read_and_sleep, NULL), 0);
}

static void stop_the_busy_thread(void)
{
    must_stop = true;
    pthread_join(thread, NULL);
}

static void pages_stay_until_a_busy_thread_ends(void)
{
    try_to_share(busy[0]);
    CHECK(!is_shared(busy[0]));
    stop_the_busy_thread();
    share(busy[0]);
}

static void all_refused_pages_move_later(void)
{
    enum { COUNT = 100 };
    PAGES(table, COUNT);
    start_a_busy_thread();
    shmem_barrier_all();
    for (int i = 0; i < 2 * COUNT; i++)
        shmem_long_g(table[i / 2], next);
    try_to_share(busy[0]);
    stop_the_busy_thread();
    int shared;
    do {
        for (int i = 0; i < COUNT; i++)
            shmem_long_g(table[i], next);
        shared = 0;
        for (int i = 0; i < COUNT && shared == i; i++)
            shared += is_shared(table[i]);
    } while (!holds_on_all(shared == COUNT));
}

static void a_refused_pointer_is_given_later(void)
{
    PAGES(page, 1);
    long *(*point)(void *, int) = dlsym(RTLD_DEFAULT, "shmem_ptr"), *theirs;
    page[0][0] = rank;
    start_a_busy_thread();
    shmem_barrier_all();
    CHECK(!point(page, next));
    CHECK_EQ(shmem_long_g(page[0], next), next);
    shmem_barrier_all();
    stop_the_busy_thread();
    do
        theirs = point(page, next);
    while (!holds_on_all(theirs));
    CHECK_EQ(*theirs, next);
    CHECK_EQ(shmem_long_g(page[0], next), next);
}

static void *share_a_page(void *page)
{
    share(page);
    return NULL;
}

static void a_joining_thread_is_no_obstacle(void)
{
    PAGES(page, 1);
    CHECK_EQ(pthread_create(&thread, NULL, share_a_page, page), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void count_thread(void *count)
{
    __atomic_fetch_add((long *)count, 1, __ATOMIC_RELAXED);
}

/* As in a library that uses OpenMP. */
static void spinning_openmp_workers_are_no_obstacle(void)
{
    PAGES(page, 1);
    setenv("GOMP_SPINCOUNT", "infinite", true);
    setenv("OMP_WAIT_POLICY", "active", true);
    void *runtime = dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL);
    CHECK(runtime != NULL);
    void (*parallel)(void (*)(void *), void *, unsigned, unsigned) = dlsym(runtime, "GOMP_parallel");
    long regions = 0;
    do {
        parallel(count_thread, &page[0][1], 2, 0);
        CHECK_EQ(page[0][1], 2 * ++regions);
        for (int i = 0; i < 100; i++)
            shmem_long_g(page[0], next);
    } while (!holds_on_all(is_shared(page)));
}

static void *await_semaphore(void *semaphore)
{
    CHECK_EQ(sem_wait(semaphore), 0);
    return NULL;
}

static void idle_threads_are_no_obstacle(void)
{
    PAGES(page, 1);
    sem_t *semaphore = (sem_t *)&page[0][1];
    CHECK_EQ(sem_init(semaphore, 0, 0), 0);
    CHECK_EQ(pthread_create(&thread, NULL, await_semaphore, semaphore), 0);
    share(page[0]);
    sem_post(semaphore);
    pthread_join(thread, NULL);
}

/* A semaphore for several processes knows its waiters by the identity of its page. */
static void start_a_waiter(void)
{
    CHECK_EQ(sem_init((sem_t *)&busy[0][1], 1, 0), 0);
    CHECK_EQ(pthread_create(&thread, NULL, await_semaphore, &busy[0][1]), 0);
}

static void waiters_are_not_cut_off(void)
{
    try_to_share(busy[0]);
    sem_post((sem_t *)&busy[0][1]);
    pthread_join(thread, NULL);
}

enum { TICKED = 128 };
PAGES(ticked, TICKED);
static long *ticks_on_the_heap;

static void on_tick(int signal)
{
    (void)signal;
    for (int page = 0; page < TICKED; page++)
        __atomic_fetch_add(&ticked[page][1], 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(ticks_on_the_heap, 1, __ATOMIC_SEQ_CST);
}

/* The signal is for the process, so one of Open MPI's threads takes it while this one blocks it. */
static void handlers_lose_no_update(void)
{
    ticks_on_the_heap = calloc(1, sizeof(long));
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int page = 0; page < TICKED; page += 16) {
        for (int i = 0; i < 2 * 16; i++)
            shmem_long_g(ticked[page + i / 2], next);
        share(ticked[page]);
    }
    signal(SIGALRM, SIG_IGN);
    /* The last handler may still run. */
    while (*(volatile long *)&ticked[0][1] != *(volatile long *)ticks_on_the_heap)
        usleep(1000);
    for (int page = 0; page < TICKED; page++)
        CHECK_EQ(ticked[page][1], *ticks_on_the_heap);
}

static void any_page_can_be_used(void)
{
    static long word;
    try_to_share(&word);
    FOR_EACH_PLACE(place)
        check_reachable(place.base, MEDIUM);
}

static void prepare_and_start(const char *name)
{
    if (strcmp(name, "has_io_uring") == 0) {
        pin_a_page();
        exit(ring < 0);
    }
    if (strcmp(name, "guard_pages_stay_closed") == 0)
        guard_a_page();
    if (strcmp(name, "pinned_buffers_get_their_bytes") == 0)
        pin_a_page();
    if (strcmp(name, "pages_stay_until_a_busy_thread_ends") == 0)
        start_a_busy_thread();
    if (strcmp(name, "waiters_are_not_cut_off") == 0)
        start_a_waiter();
    hooked_advise = hook;
    spare_children_the_leak_check();
    if (strcmp(name, "a_joining_thread_is_no_obstacle") == 0)
        shmem_init_thread(SHMEM_THREAD_SERIALIZED, &(int){0});
    else
        shmem_init();
}

SHMEM_CASES_AFTER(prepare_and_start(argv[1]), CASE(only_pages_in_use_are_shared),
                  CASE(order_and_atomics_hold_while_pages_move), CASE(scattered_pages_take_few_mappings),
                  CASE(guard_pages_stay_closed), CASE(pages_with_advice_stay_in_place),
                  CASE(discarded_pages_are_reset), CASE(peers_follow_a_page_that_is_replaced),
                  CASE(children_write_their_own_pages), CASE(pinned_buffers_get_their_bytes),
                  CASE(pages_stay_until_a_busy_thread_ends), CASE(idle_threads_are_no_obstacle),
                  CASE(waiters_are_not_cut_off), CASE(handlers_lose_no_update), CASE(any_page_can_be_used),
                  CASE(pointers_to_routines_work), CASE(all_refused_pages_move_later),
                  CASE(a_refused_pointer_is_given_later), CASE(a_joining_thread_is_no_obstacle),
                  CASE(spinning_openmp_workers_are_no_obstacle))
