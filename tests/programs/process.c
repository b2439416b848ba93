/* The process stays the program's own: its children, its signals and its address space. */
#include "common.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

static void fork_and_system_leave_transfers_alone(void)
{
    FOR_EACH_SIZE(base) {
        int len = 8 * base;
        Transfer recv = start_recv(len, prev, 0, WORLD);
        Transfer send = start_send(len, rank, next, 0, WORLD);
        is_complete(recv.request);
        CHECK_EQ(system("exit 3"), W_EXITCODE(3, 0));

        pid_t child = fork();
        if (child == 0) {
            memset(send.buffer.data, 0, len);
            /* Unlike `_exit`, this runs the libraries' destructors. */
            exit(0);
        }
        int status;
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
        finish_recv(&recv, len, prev);
        finish_send(&send);
    }
    exchange_every_size(WORLD);
}

static volatile sig_atomic_t interruptions;

static void count_interruption(int signal)
{
    (void)signal;
    interruptions++;
}

/* Without SA_RESTART every system call that blocks can fail with EINTR, as under a profiler. */
static void timer_signals_do_not_disturb_transfers(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_interruption}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int round = 0; round < 6; round++) {
        for (double end = MPI_Wtime() + 0.01; round % size == rank && MPI_Wtime() < end;) {}
        exchange_every_size(WORLD);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    CHECK(interruptions > 0);
}

static void remapped_address_sends_its_new_contents(void)
{
    uint8_t *address = NULL;
    for (int round = 0; round < 5; round++) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
        address = mmap(address, LONG, PROT_READ | PROT_WRITE, flags, -1, 0);
        CHECK(address != MAP_FAILED);
        fill(address, LONG, round);
        /* A send has no business writing to its buffer. */
        mprotect(address, LONG, PROT_READ);
        Transfer recv = start_recv(LONG, prev, 0, WORLD);
        MPI_Send(address, LONG, MPI_BYTE, next, 0, WORLD);
        finish_recv(&recv, LONG, round);
    }
    munmap(address, LONG);
}

/* Handlers are named by their library, because addresses differ from run to run. */
static const char *owner_of(void (*handler)(int))
{
    Dl_info library;
    if (handler == SIG_DFL || handler == SIG_IGN)
        return handler == SIG_DFL ? "default" : "ignored";
    return dladdr((void *)handler, &library) ? library.dli_fname : "unknown";
}

static void print_signal_dispositions(void)
{
    exchange_every_size(WORLD);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; rank == 0 && signal < NSIG; signal++) {
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0)
            printf("signal %d: %s, flags %#x, blocked %d\n", signal, owner_of(action.sa_handler),
                   action.sa_flags, sigismember(&blocked, signal));
    }
}

CASES(CASE(fork_and_system_leave_transfers_alone), CASE(timer_signals_do_not_disturb_transfers),
      CASE(remapped_address_sends_its_new_contents), CASE(print_signal_dispositions))
