/* Cases that must end the job. PE 0 prints what the message has to name, and then makes a mistake. */
#include "common.h"

static long *heap;

static void *named(void *address)
{
    printf("%p\n", address);
    fflush(stdout);
    return address;
}

static int named_number(int number)
{
    printf("%d\n", number);
    fflush(stdout);
    return number;
}

#define MISTAKE(name, call) \
    static void name(void) \
    { \
        heap = place_at(HEAP).base; \
        if (rank == 0) { \
            call; \
            shmem_quiet(); \
            puts("the job went on"); \
        } \
        shmem_barrier_all(); \
    }
