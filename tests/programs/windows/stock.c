/* Open MPI's own one-sided components, beside the PML or on top of it. */
#include "../common.h"

typedef struct {
    long counter;
    uint8_t data[LONG];
} Exposed;

static Exposed exposed;
#define DATA offsetof(Exposed, data)

static MPI_Win expose(void)
{
    MPI_Win window;
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &window);
    return window;
}

static void fences_complete_puts_and_gets(void)
{
    MPI_Win window = expose();
    FOR_EACH_SIZE(len) {
        Buffer out = filled(len, rank + len), in = blank(len);
        MPI_Win_fence(0, window);
        MPI_Put(BYTES(out), next, DATA, len, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK_PAYLOAD(exposed.data, len, prev + len);
        MPI_Get(BYTES(in), next, DATA, len, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK_AND_RELEASE(in, rank + len);
        RELEASE(out);
    }
    MPI_Win_free(&window);
}

static MPI_Group group_of(int member)
{
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

static void post_start_complete_wait_delivers_puts(void)
{
    MPI_Win window = expose();
    MPI_Group origin = group_of(prev), target = group_of(next);
    FOR_EACH_SIZE(len) {
        Buffer out = filled(len, rank + len);
        MPI_Win_post(origin, 0, window);
        MPI_Win_start(target, 0, window);
        MPI_Put(BYTES(out), next, DATA, len, MPI_BYTE, window);
        MPI_Win_complete(window);
        MPI_Win_wait(window);
        CHECK_PAYLOAD(exposed.data, len, prev + len);
        RELEASE(out);
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    MPI_Win_free(&window);
}

static void update_rank_zero(MPI_Win window, int len)
{
    Buffer out = filled(len, rank), in = blank(len);
    long one = 1, before;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(BYTES(out), 0, DATA, len, MPI_BYTE, window);
    MPI_Win_flush(0, window);
    MPI_Get(BYTES(in), 0, DATA, len, MPI_BYTE, window);
    MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    CHECK_AND_RELEASE(in, rank);
    RELEASE(out);
}

static void passive_target_is_served_while_it_blocks(void)
{
    enum { IN_RECV, IN_PROBE, IN_BARRIER, PLACES };
    MPI_Win window = expose();
    for (int place = 0; place < PLACES; place++) {
        STEP("place %d", place);
        if (rank != 0) {
            /* Long enough for the target to fall asleep. */
            usleep(20000);
            FOR_EACH_SIZE(len)
                update_rank_zero(window, len);
            if (place != IN_BARRIER)
                send_payload(TINY, rank, 0, place, WORLD);
        }
        for (int peer = 1; rank == 0 && place != IN_BARRIER && peer < size; peer++) {
            if (place == IN_PROBE)
                MPI_Probe(peer, place, WORLD, MPI_STATUS_IGNORE);
            recv_payload(TINY, peer, peer, place, WORLD);
        }
        MPI_Barrier(WORLD);
    }
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        CHECK_EQ(exposed.counter, PLACES * COUNT_OF(SIZES) * (size - 1));
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

static void shared_window_is_visible_to_neighbours(void)
{
    uint8_t *mine, *theirs;
    MPI_Win window;
    MPI_Aint len;
    int unit;
    MPI_Win_allocate_shared(SHORT, 1, MPI_INFO_NULL, WORLD, &mine, &window);
    MPI_Win_shared_query(window, next, &len, &unit, &theirs);
    fill(mine, SHORT, rank);
    MPI_Win_fence(0, window);
    CHECK_PAYLOAD(theirs, SHORT, next);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void every_kind_of_epoch(void)
{
    fences_complete_puts_and_gets();
    post_start_complete_wait_delivers_puts();
    passive_target_is_served_while_it_blocks();
}

CASES(CASE(every_kind_of_epoch), CASE(shared_window_is_visible_to_neighbours))
