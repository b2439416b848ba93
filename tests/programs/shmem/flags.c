/* A PE that watches a flag never sees it half written. */
#include "common.h"

enum { ROUNDS = 400 };

/* Each put changes every byte. The watcher makes no call, so that it looks as often as it can. */
#define CHECK_FLAG(name, type) \
    do { \
        type *flag = shmem_calloc(1, sizeof *flag); \
        for (int round = 0; round < ROUNDS; round++) { \
            STEP(#name ", round %d", round); \
            type before = round % 2 ? -1 : 0, seen; \
            shmem_barrier_all(); \
            if (rank == 0) { \
                shmem_##name##_p(flag, ~before, 1); \
                continue; \
            } \
            do \
                seen = *(volatile type *)flag; \
            while (seen == before); \
            CHECK_EQ(seen, (type)~before); \
        } \
    } while (0)

static void flags_arrive_whole(void)
{
    CHECK_FLAG(short, short);
    CHECK_FLAG(int, int);
    CHECK_FLAG(long, long);
}

SHMEM_CASES(CASE(flags_arrive_whole))
