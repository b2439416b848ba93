/* The range of tags and the number of communicators. */
#include "common.h"

#include <limits.h>

static void every_tag_up_to_int_max_is_distinct(void)
{
    int *bound, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK(found);
    CHECK_EQ(*bound, INT_MAX);

    /* Cut to fewer bits, these would collide with each other or with a negative tag. */
    const int tags[] = {0, 1 << 16, (1 << 23) - 1, 1 << 23, 1 << 24, 1 << 30, INT_MAX - 1, INT_MAX};
    FOR_EACH_SIZE(len) {
        MPI_Request barrier;
        MPI_Ibarrier(WORLD, &barrier);
        Transfer sends[COUNT_OF(tags)];
        for (int i = 0; i < COUNT_OF(tags); i++)
            sends[i] = start_send(len, i, next, tags[i], WORLD);
        for (int i = COUNT_OF(tags) - 1; i >= 0; i -= 2)
            recv_payload(len, i, prev, tags[i], WORLD);
        for (int i = 0; i < COUNT_OF(tags); i += 2) {
            MPI_Status status;
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
            CHECK_STATUS(status, prev, tags[i], len);
            Transfer recv = start_recv(len, prev, MPI_ANY_TAG, WORLD);
            CHECK_EQ(finish_recv(&recv, len, i).MPI_TAG, tags[i]);
        }
        for (int i = 0; i < COUNT_OF(tags); i++)
            finish_send(&sends[i]);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    }
}

/* Argument: how many. Every one holds a message at once, so two that shared an id would mix. */
static void live_communicators(void)
{
    int count = atoi(case_args[0]);
    MPI_Comm *comms = malloc(count * sizeof *comms);
    Transfer *sends = malloc(count * sizeof *sends);
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < count; i++)
        sends[i] = start_send(TINY, i, next, 0, comms[i]);
    for (int i = count - 1; i >= 0; i--)
        recv_payload(TINY, i, prev, 0, comms[i]);
    exchange_every_size(comms[count - 1]);
    for (int i = 0; i < count; i++) {
        finish_send(&sends[i]);
        MPI_Comm_free(&comms[i]);
    }
    free(sends);
    free(comms);
}

CASES(CASE(every_tag_up_to_int_max_is_distinct), CASE(live_communicators))
