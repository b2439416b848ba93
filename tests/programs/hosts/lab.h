/* Faults for jobs under netns-hosts. The ranks cause them, since they know what is in flight. */
#ifndef LAB_H
#define LAB_H

#include "../common.h"

#include <pthread.h>

/* The jobs that meet faults run with peer_timeout=3. */
enum { PEER_TIMEOUT = 3, REPORT_DEADLINE = 2 * PEER_TIMEOUT, SILENCE = 5 * PEER_TIMEOUT };

__attribute__((format(printf, 1, 2))) static inline void shell(const char *format, ...)
{
    char command[400];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    if (system(command) != 0)
        FAIL("`%s` failed", command);
}

static inline void in_background(void *(*run)(void *))
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run, NULL), 0);
    pthread_detach(thread);
}

/* Collective, and outside MPI: ranks that have never spoken stay strangers. */
static inline void meet(const char *name)
{
    announce(name, rank);
    for (int peer = 0; peer < size; peer++)
        await(name, peer);
}

/* Runs the first argument, a shell command, and then announces `fault`. */
static inline void *cause_fault(void *unused)
{
    shell("%s", case_args[0]);
    announce("fault", 0);
    return unused;
}

/* Fails the job unless it has ended, or ranks 0 and 1 have announced `reported`, by the deadline. */
static inline void *cause_fault_and_expect_reports(void *unused)
{
    cause_fault(NULL);
    sleep(REPORT_DEADLINE);
    for (int side = 0; side < 2; side++)
        if (!is_announced("reported", side))
            FAIL("rank %d still waits %d s after the fault", side, REPORT_DEADLINE);
    return unused;
}

static inline void *delay_fault_and_expect_reports(void *unused)
{
    usleep(500 * 1000);
    return cause_fault_and_expect_reports(unused);
}

/* Collective. Ranks 0 and 1 have lost each other when it returns. */
static inline void cut_now(void)
{
    meet("ready");
    if (rank == 0)
        in_background(cause_fault_and_expect_reports);
    await("fault", 0);
}

/* Collective. They lose each other in the middle of what they do next. */
static inline void cut_soon(void)
{
    meet("ready");
    if (rank == 0)
        in_background(delay_fault_and_expect_reports);
}

/* Stays outside MPI for five timeouts. The first argument says whether the process is stopped. */
static inline void fall_silent(void)
{
    if (strcmp(case_args[0], "stopped") == 0)
        shell("kill -STOP $PPID; sleep %d; kill -CONT $PPID", SILENCE);
    else
        sleep(SILENCE);
}

/* What this host has sent on a rail. */
static inline long long rail_bytes(int rail)
{
    char path[80];
    long long bytes;
    snprintf(path, sizeof path, "/sys/class/net/rail%d/statistics/tx_bytes", rail);
    FILE *file = fopen(path, "r");
    CHECK(file != NULL && fscanf(file, "%lld", &bytes) == 1);
    fclose(file);
    return bytes;
}

#endif
