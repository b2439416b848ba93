/* Buffered sends and the attached buffer. */
#include "common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

/* Open MPI's allocator rounds blocks up, so the room is generous. */
static Buffer attach_room_for(int messages, int len)
{
    Buffer space = blank(messages * (len + MPI_BSEND_OVERHEAD) + 4 * KIB);
    MPI_Buffer_attach(space.data, space.len);
    return space;
}

static void detach(Buffer space)
{
    void *data;
    int len;
    MPI_Buffer_detach(&data, &len);
    CHECK(data == space.data);
    CHECK_EQ(len, space.len);
    RELEASE(space);
}

static void bsend_payload(int len, uint64_t seed)
{
    Buffer out = filled(len, seed);
    CHECK_EQ(MPI_Bsend(BYTES(out), next, 0, WORLD), MPI_SUCCESS);
    RELEASE(out);
}

static void bsend_beyond_the_buffer_fails_and_sends_nothing(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    Buffer space = attach_room_for(1, MEDIUM), out = filled(LONG, 0);
    CHECK_ERROR(MPI_Bsend(BYTES(out), next, 0, WORLD), MPI_ERR_BUFFER);

    /* MPI lets either the call or its completion report the error. */
    MPI_Request send;
    int error = MPI_Ibsend(BYTES(out), next, 0, WORLD, &send);
    if (error == MPI_SUCCESS)
        error = MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_ERROR(error, MPI_ERR_BUFFER);

    bsend_payload(MEDIUM, rank);
    recv_payload(MEDIUM, prev, prev, 0, WORLD);
    detach(space);
    RELEASE(out);
}

static void detach_waits_until_the_buffer_is_free(void)
{
    enum { MESSAGES = 3 };
    FOR_EACH_SIZE(len) {
        if (rank == 0) {
            Buffer space = attach_room_for(MESSAGES, len);
            for (int i = 0; i < MESSAGES; i++)
                bsend_payload(len, i);
            announce("detaching", len);
            detach(space);
        } else {
            poll_until("detaching", len);
            poll_for(0.02);
            for (int i = 0; i < MESSAGES; i++)
                recv_payload(len, i, 0, 0, WORLD);
        }
    }
}

static void persistent_bsend_restarts_while_earlier_copies_are_in_flight(void)
{
    enum { STARTS = 5 };
    FOR_EACH_SIZE(len) {
        Buffer space = attach_room_for(STARTS, len), out = blank(len);
        MPI_Request send;
        MPI_Bsend_init(BYTES(out), next, 0, WORLD, &send);
        for (int i = 0; i < STARTS; i++) {
            fill(out.data, len, i);
            MPI_Start(&send);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
        }
        MPI_Request_free(&send);
        RELEASE(out);
        MPI_Barrier(WORLD);
        for (int i = 0; i < STARTS; i++)
            recv_payload(len, i, prev, 0, WORLD);
        detach(space);
    }
}

static void buffer_space_is_reused_after_delivery(void)
{
    Buffer space = attach_room_for(4, MEDIUM);
    for (int i = 0; i < 100; i++) {
        bsend_payload(MEDIUM, i);
        recv_payload(MEDIUM, i, prev, 0, WORLD);
        MPI_Barrier(WORLD);
    }
    detach(space);
}

static void bsend_packs_a_derived_datatype(void)
{
    FOR_EACH_SIZE(len) {
        Buffer space = attach_room_for(1, len), out = filled_strided(len, rank);
        MPI_Datatype type = strided_bytes(len);
        MPI_Bsend(out.data, 1, type, next, 0, WORLD);
        MPI_Type_free(&type);
        RELEASE(out);
        recv_payload(len, prev, prev, 0, WORLD);
        detach(space);
    }
}

static void finalize_delivers_what_is_still_buffered(void)
{
    if (rank == 0) {
        attach_room_for(COUNT_OF(SIZES), LONG);
        FOR_EACH_SIZE(len)
            bsend_payload(len, len);
        announce("finalizing", 0);
    } else {
        poll_until("finalizing", 0);
        poll_for(0.05);
        FOR_EACH_SIZE(len)
            recv_payload(len, len, 0, 0, WORLD);
    }
}

/* The sender learns outside MPI that all have been received, and makes no call in between. */
static void room_of_received_messages_is_free_at_once(void)
{
    enum { PIECES = 12 };
    int room = PIECES * (MEDIUM + MPI_BSEND_OVERHEAD);
    Buffer piece = filled(MEDIUM, 1), whole = filled(PIECES * MEDIUM, 2);
    void *attached = malloc(room);
    exchange_with_all(TINY, WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 5; round++) {
        MPI_Buffer_attach(attached, room);
        if (rank == 0) {
            for (int i = 0; i < PIECES; i++)
                CHECK_EQ(MPI_Bsend(BYTES(piece), 1, 0, WORLD), MPI_SUCCESS);
            announce("left", round);
            await("received", round);
            CHECK_EQ(MPI_Bsend(BYTES(whole), 1, 0, WORLD), MPI_SUCCESS);
        } else {
            await("left", round);
            for (int i = 0; i < PIECES; i++)
                recv_payload(MEDIUM, 1, 0, 0, WORLD);
            announce("received", round);
            recv_payload(whole.len, 2, 0, 0, WORLD);
        }
        MPI_Buffer_detach(&attached, &room);
    }
}

static __thread bool is_slow;
static atomic_bool is_giving_back, is_done;

/* Takes the place of Open MPI's, so that one thread loses its core as it gives room back. */
int mca_pml_base_bsend_request_free(void *block)
{
    int (*original)(void *) = dlsym(RTLD_NEXT, __func__);
    if (is_slow) {
        is_giving_back = true;
        usleep(100000);
    }
    return original(block);
}

static void *poll_slowly(void *unused)
{
    for (is_slow = true; !is_done;)
        poll_for(0.001);
    return unused;
}

static void room_that_another_thread_is_giving_back_is_free(void)
{
    Buffer space = attach_room_for(1, LONG), out = filled(LONG, 1);
    if (rank == 0) {
        pthread_t poller;
        CHECK_EQ(MPI_Bsend(BYTES(out), 1, 0, WORLD), MPI_SUCCESS);
        CHECK_EQ(pthread_create(&poller, NULL, poll_slowly, NULL), 0);
        announce("left", 0);
        await("received", 0);
        /* Another PML may not call that routine. */
        for (int nap = 0; nap < 2000 && !is_giving_back; nap++)
            usleep(1000);
        CHECK_EQ(MPI_Bsend(BYTES(out), 1, 0, WORLD), MPI_SUCCESS);
        is_done = true;
        pthread_join(poller, NULL);
    } else {
        await("left", 0);
        recv_payload(LONG, 1, 0, 0, WORLD);
        announce("received", 0);
        recv_payload(LONG, 1, 0, 0, WORLD);
    }
    detach(space);
}

CASES(CASE(room_that_another_thread_is_giving_back_is_free),
      CASE(room_of_received_messages_is_free_at_once), CASE(bsend_beyond_the_buffer_fails_and_sends_nothing),
      CASE(detach_waits_until_the_buffer_is_free),
      CASE(persistent_bsend_restarts_while_earlier_copies_are_in_flight),
      CASE(buffer_space_is_reused_after_delivery), CASE(bsend_packs_a_derived_datatype),
      CASE(finalize_delivers_what_is_still_buffered))
