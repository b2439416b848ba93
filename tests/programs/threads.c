/* MPI_THREAD_MULTIPLE. */
#include "common.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, MESSAGES = 400 };

typedef struct {
    void (*body)(int thread);
    int index;
    pthread_t handle;
} Thread;

static void *thread_main(void *argument)
{
    Thread *thread = argument;
    thread->body(thread->index);
    return NULL;
}

static void run_threads(int count, void (*body)(int thread))
{
    int level;
    MPI_Query_thread(&level);
    CHECK_EQ(level, MPI_THREAD_MULTIPLE);
    Thread threads[count];
    for (int i = 0; i < count; i++) {
        threads[i] = (Thread){.body = body, .index = i};
        CHECK_EQ(pthread_create(&threads[i].handle, NULL, thread_main, &threads[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i].handle, NULL);
}

static int length_of(int message)
{
    return message % 100 == 50 ? LONG : message % 20 == 7 ? MEDIUM : SIZES[message % 2];
}

/* Even threads send and odd ones receive, so that blocking calls overlap in every process. */
static void stream(int thread, int tag, MPI_Comm comm)
{
    for (int i = 0; i < MESSAGES; i++) {
        STEP("thread %d, message %d", thread, i);
        int len = length_of(i), seed = thread / 2 * MESSAGES + i;
        if (thread % 2 == 0 && i % 3) {
            send_payload(len, seed, next, tag, comm);
        } else if (thread % 2 == 0) {
            Transfer send = start_send(len, seed, next, tag, comm);
            finish_send(&send);
        } else if (i % 5) {
            recv_payload(len, seed, prev, tag, comm);
        } else {
            Transfer recv = start_recv(len, MPI_ANY_SOURCE, tag, comm);
            finish_recv(&recv, len, seed);
        }
    }
}

static void stream_on_own_tag(int thread)
{
    stream(thread, thread / 2, WORLD);
}

static void threads_sharing_a_communicator_keep_their_order(void)
{
    run_threads(2 * THREADS, stream_on_own_tag);
}

static MPI_Comm comms[THREADS];

static void run_with_communicators(int count, void (*body)(int thread))
{
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    run_threads(count, body);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

static void stream_on_own_communicator(int thread)
{
    stream(thread, 0, comms[thread / 2]);
}

static void threads_on_separate_communicators_keep_their_order(void)
{
    run_with_communicators(2 * THREADS, stream_on_own_communicator);
}

static void create_use_and_free(int thread)
{
    for (int round = 0; round < 6; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(comms[thread], &comm);
        int sum;
        MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(sum, thread * size);
        exchange_with_all(SIZES[round % COUNT_OF(SIZES)], comm);
        MPI_Comm_free(&comm);
    }
}

static void threads_make_communicators_and_run_collectives_at_once(void)
{
    run_with_communicators(THREADS, create_use_and_free);
}

/* Nothing arrives from outside the process, so only another thread can end a wait. */
static void pass_token_between_threads(int thread)
{
    for (int lap = 0; lap < 24; lap++) {
        int len = SIZES[lap % COUNT_OF(SIZES)], onward = (thread + 1) % THREADS;
        Buffer token = filled(len, lap);
        if (thread == 0) {
            usleep(lap % 5 * 2000);
            MPI_Ssend(BYTES(token), rank, onward, WORLD);
        }
        if (lap % 3 == 0) {
            Transfer recv = start_recv(len, rank, thread, WORLD);
            finish_recv(&recv, len, lap);
        } else {
            if (lap % 3 == 1)
                MPI_Probe(rank, thread, WORLD, MPI_STATUS_IGNORE);
            recv_payload(len, lap, rank, thread, WORLD);
        }
        if (thread != 0)
            MPI_Send(BYTES(token), rank, onward, WORLD);
        RELEASE(token);
    }
}

static void blocked_threads_are_woken_by_each_others_self_sends(void)
{
    run_threads(THREADS, pass_token_between_threads);
}

static atomic_int deliveries[MESSAGES];

/* Thread 0 sends numbered messages, then one with the tag MESSAGES to stop each other thread. */
static void share_out_by_matched_probe(int thread)
{
    if (thread == 0) {
        for (int i = 0; i < MESSAGES + THREADS; i++)
            send_payload(length_of(i), i, next, i < MESSAGES ? i : MESSAGES, WORLD);
        return;
    }
    for (int last = -1; last < MESSAGES;) {
        MPI_Message message;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        CHECK(status.MPI_TAG > last);
        last = status.MPI_TAG;
        Buffer in = blank(received_bytes(&status));
        MPI_Mrecv(BYTES(in), &message, MPI_STATUS_IGNORE);
        if (last < MESSAGES) {
            CHECK_EQ(in.len, length_of(last));
            CHECK_PAYLOAD(in.data, in.len, last);
            deliveries[last]++;
        }
        RELEASE(in);
    }
}

static void matched_probes_give_each_message_to_one_thread(void)
{
    run_threads(1 + THREADS, share_out_by_matched_probe);
    for (int i = 0; i < MESSAGES; i++)
        CHECK_EQ(deliveries[i], 1);
}

static MPI_Request never_matched;

static void wait_or_cancel(int thread)
{
    if (thread == 0) {
        MPI_Request request = never_matched;
        MPI_Status status;
        int cancelled;
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    } else {
        exchange_every_size(WORLD);
        usleep(20000);
        MPI_Cancel(&never_matched);
    }
}

static void cancel_wakes_the_thread_that_waits(void)
{
    MPI_Irecv(NULL, 0, MPI_BYTE, prev, 1, WORLD, &never_matched);
    run_threads(2, wait_or_cancel);
}

static MPI_Datatype shared_types[COUNT_OF(SIZES)];

static void send_shared_types(int thread)
{
    for (int i = 0; i < COUNT_OF(SIZES); i++) {
        int len = SIZES[i];
        Buffer out = filled_strided(len, thread);
        Transfer recv = start_recv(len, prev, thread, WORLD);
        MPI_Send(out.data, 1, shared_types[i], next, thread, WORLD);
        finish_recv(&recv, len, thread);
        RELEASE(out);
    }
}

static void threads_race_to_the_first_use_of_a_datatype(void)
{
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < COUNT_OF(SIZES); i++)
            shared_types[i] = strided_bytes(SIZES[i]);
        run_threads(THREADS, send_shared_types);
        for (int i = 0; i < COUNT_OF(SIZES); i++)
            MPI_Type_free(&shared_types[i]);
    }
}

enum { POLLED = 100, BUSY_TAG = 2 };

/* Thread 0 makes blocking calls. Thread 1 only polls, and for two things in turn. */
static void work_or_poll(int thread)
{
    for (int i = 0; i < POLLED; i++) {
        int len = i % 50 < 2 ? LONG : TINY;
        if (thread == 0) {
            for (int trip = 0; trip < 200; trip++)
                MPI_Sendrecv(NULL, 0, MPI_BYTE, rank, BUSY_TAG, NULL, 0, MPI_BYTE, rank, BUSY_TAG, WORLD, MPI_STATUS_IGNORE);
            Transfer send = start_send(len, i, next, i % 2, WORLD);
            finish_send(&send);
        } else if (i % 2) {
            Transfer recv = start_recv(len, prev, 1, WORLD);
            for (int is_done = 0; !is_done;)
                MPI_Test(&recv.request, &is_done, MPI_STATUS_IGNORE);
            CHECK_AND_RELEASE(recv.buffer, i);
        } else {
            do
                CHECK(!is_waiting(prev, BUSY_TAG + 1, WORLD));
            while (!is_waiting(prev, 0, WORLD));
            recv_payload(len, i, prev, 0, WORLD);
        }
    }
}

static void a_thread_that_polls_beside_one_at_work_gets_its_messages(void)
{
    run_threads(2, work_or_poll);
}

CASES(CASE(threads_sharing_a_communicator_keep_their_order),
      CASE(threads_on_separate_communicators_keep_their_order),
      CASE(threads_make_communicators_and_run_collectives_at_once),
      CASE(blocked_threads_are_woken_by_each_others_self_sends),
      CASE(matched_probes_give_each_message_to_one_thread),
      CASE(a_thread_that_polls_beside_one_at_work_gets_its_messages),
      CASE(cancel_wakes_the_thread_that_waits), CASE(threads_race_to_the_first_use_of_a_datatype))
