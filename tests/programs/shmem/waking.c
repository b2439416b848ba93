/* Whoever ends a sleeping PE's wait by a store wakes it. PE 1 is caught asleep by a signal, PE 0 acts
 * meanwhile, and the handler then looks whether a datagram has come. */
#include "common.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The signal may find the PE between two sleeps. */
enum { ATTEMPTS = 20 };

static struct pollfd sockets[16];
static int socket_count, event;
static volatile bool was_woken;
static long *words, *lock;
static int sleeper;

static void find_datagram_sockets(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        int number = atoi(entry->d_name), type;
        if (getsockopt(number, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 && type == SOCK_DGRAM)
            sockets[socket_count++] = (struct pollfd){number, POLLIN, 0};
    }
    closedir(descriptors);
}

static void look_for_a_datagram(int signal)
{
    (void)signal;
    /* One may be left from a wake-up that came too late. */
    for (int i = 0; i < socket_count; i++)
        while (recv(sockets[i].fd, &(char){0}, 1, MSG_DONTWAIT) >= 0) {}
    announce("caught", event);
    await("done", event);
    was_woken = poll(sockets, socket_count, 0) > 0;
    announce("looked", event);
}

/* Collective. Whether `act` wakes a PE in `wait`, which `release` is sure to end. */
static bool wakes(void (*wait)(void), void (*act)(void), void (*release)(void))
{
    event++;
    reset(words, 0, 64 * sizeof *words);
    if (rank == 1) {
        announce("waiting", event);
        wait();
        await("looked", event);
        if (was_woken)
            announce("woken", event);
    } else {
        await("waiting", event);
        usleep(30 * 1000);
        CHECK_EQ(syscall(SYS_tgkill, sleeper, sleeper, SIGUSR1), 0);
        await("caught", event);
        act();
        announce("done", event);
        await("looked", event);
        release();
    }
    shmem_barrier_all();
    return is_announced("woken", event);
}

static void nothing(void) {}
static void await_word(void) { shmem_long_wait_until(&words[8], SHMEM_CMP_NE, 0); }
static void put(void) { shmem_long_p(&words[8], 1, 1); }
static void put_elsewhere(void) { shmem_long_p(&words[9], 1, 1); }
static void put_many(void) { shmem_long_put(words, (long[16]){[8] = 1}, 16, 1); }
static void add(void) { shmem_long_atomic_add(&words[8], 1, 1); }
static void swap(void) { shmem_long_atomic_swap(&words[8], 1, 1); }
static void compare_swap(void) { shmem_long_atomic_compare_swap(&words[8], 0, 1, 1); }
static void pass_lock(void) { shmem_set_lock(lock), shmem_clear_lock(lock); }
static void clear_lock(void) { shmem_clear_lock(lock); }
static void set_lock(void) { shmem_set_lock(lock); }
#if OSHMEM_MAJOR_VERSION >= 5
static void put_signal(void)
{
    shmem_long_put_signal(words, words, 1, (uint64_t *)&words[8], 1, SHMEM_SIGNAL_SET, 1);
}
#endif

static void check_wakes(const char *name, void (*wait)(void), void (*act)(void), void (*before)(void))
{
    STEP("%s", name);
    for (int attempt = 0;; attempt++) {
        CHECK(attempt < ATTEMPTS);
        if (rank == 0)
            before();
        if (wakes(wait, act, nothing))
            return;
    }
}

static void writers_wake_sleepers(void)
{
    words = shmem_calloc(64, sizeof *words);
    lock = shmem_calloc(1, sizeof *lock);
    find_datagram_sockets();
    signal(SIGUSR1, look_for_a_datagram);
    words[0] = getpid();
    shmem_barrier_all();
    sleeper = shmem_long_g(words, 1);

    CHECK(!wakes(await_word, put_elsewhere, put));
    check_wakes("put", await_word, put, nothing);
    check_wakes("long put", await_word, put_many, nothing);
    check_wakes("add", await_word, add, nothing);
    check_wakes("swap", await_word, swap, nothing);
    check_wakes("compare-swap", await_word, compare_swap, nothing);
    check_wakes("barrier", shmem_barrier_all, shmem_barrier_all, nothing);
    check_wakes("lock", pass_lock, clear_lock, set_lock);
#if OSHMEM_MAJOR_VERSION >= 5
    check_wakes("signal", await_word, put_signal, nothing);
#endif
}

SHMEM_CASES(CASE(writers_wake_sleepers))
