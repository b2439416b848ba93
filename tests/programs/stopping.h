/* A rank that is stopped can make no call, not even from another thread. */
#ifndef STOPPING_H
#define STOPPING_H

#include "common.h"

#include <signal.h>

static inline bool is_stopped(int pid)
{
    char path[40], state;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file != NULL && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static inline void await_stop(int pid)
{
    while (!is_stopped(pid))
        usleep(1000);
}

static inline void stop(int pid)
{
    CHECK_EQ(kill(pid, SIGSTOP), 0);
    await_stop(pid);
}

static inline void resume(int pid)
{
    CHECK(is_stopped(pid));
    CHECK_EQ(kill(pid, SIGCONT), 0);
}

#endif
