/* Ranks that containers keep from reading each other's memory. */
#include "common.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { LEN = 8 * MIB };

/* Static, so that without address randomisation all ranks have them at the same addresses. */
static uint8_t outgoing[LEN], incoming[LEN];

/* One way at a time and then both at once: idle ranks help with the copying, busy ones may not. */
static void exchange(void)
{
    static int round;
    for (int sender = 0; sender <= size; sender++, round += size) {
        MPI_Request send = MPI_REQUEST_NULL;
        fill(outgoing, LEN, round + rank);
        memset(incoming, UNTOUCHED, LEN);
        MPI_Barrier(WORLD);
        if (sender == rank || sender == size)
            MPI_Isend(outgoing, LEN, MPI_BYTE, next, 0, WORLD, &send);
        bool receives = sender == prev || sender == size;
        if (receives)
            MPI_Recv(incoming, LEN, MPI_BYTE, prev, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        if (receives)
            CHECK_PAYLOAD(incoming, LEN, round + prev);
        else
            CHECK_UNTOUCHED(incoming, LEN);
        CHECK_PAYLOAD(outgoing, LEN, round + rank);
    }
    exchange_every_size(WORLD);
}

/* Makes cross-memory attach fail in this process, as a container's seccomp profile does. */
static void deny_attach(int error)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    /* Valgrind passes on only the older call, which filters this thread alone. */
    if (getenv("MPITEST_MEMCHECK"))
        CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    else
        CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter), 0);
    CHECK(process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) == -1 && errno == error);
}

/* Arguments: an errno, and the rank to deny or "all". */
static void deny_as_told(char **args)
{
    /* MPI_Comm_rank is no use before MPI_Init. */
    const char *me = getenv("OMPI_COMM_WORLD_RANK");
    CHECK(me != NULL);
    if (strcmp(args[1], "all") == 0 || strcmp(args[1], me) == 0)
        deny_attach(atoi(args[0]));
}

static void prepare(char **argv)
{
    if (argv[1] && strcmp(argv[1], "denied_before_init") == 0)
        deny_as_told(argv + 2);
}

static void denied_before_init(void)
{
    exchange();
}

static void denied_after_init(void)
{
    deny_as_told(case_args);
    exchange();
}

static void denied_after_use(void)
{
    exchange();
    denied_after_init();
}

/* A rank that trusted its peer's PID and address would attach to itself, and succeed. */
static void twins(void)
{
    long mine[] = {getpid(), (long)outgoing}, theirs[2];
    MPI_Sendrecv(mine, 2, MPI_LONG, next, 0, theirs, 2, MPI_LONG, prev, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQ(theirs[0], mine[0]);
    CHECK_EQ(theirs[1], mine[1]);
    exchange();
}

CASES_AFTER(prepare(argv), CASE(exchange), CASE(denied_before_init), CASE(denied_after_init),
            CASE(denied_after_use), CASE(twins))
