/* Transfers that must finish without help from the other side. */
#include "stopping.h"

#include <pthread.h>
#include <sys/resource.h>

static const int LONG_SIZES[] = {MEDIUM, LONG, 32 * MIB + 1};

static int pid_of(int owner)
{
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, owner, WORLD);
    return pid;
}

/* A rank that only computes has its progress thread, which would race with the other side for the bytes. */
static void rendezvous_finishes_while_the_sender_is_stopped(void)
{
    int sender = pid_of(0);
    exchange_with_all(TINY, WORLD);
    for (int i = 0; i < COUNT_OF(LONG_SIZES); i++) {
        MPI_Barrier(WORLD);
        if (rank == 0) {
            Transfer send = start_send(LONG_SIZES[i], i, 1, 0, WORLD);
            raise(SIGSTOP);
            finish_send(&send);
        } else if (rank == 1) {
            await_stop(sender);
            recv_payload(LONG_SIZES[i], i, 0, 0, WORLD);
            resume(sender);
        }
    }
}

/* A third rank sees to it that the two never run together. */
static void rendezvous_finishes_after_the_receiver_has_matched_and_stopped(void)
{
    int sender = pid_of(0), receiver = pid_of(1);
    exchange_with_all(TINY, WORLD);
    for (int i = 0; i < COUNT_OF(LONG_SIZES); i++) {
        MPI_Barrier(WORLD);
        if (rank == 0) {
            Transfer send = start_send(LONG_SIZES[i], i, 1, 0, WORLD);
            raise(SIGSTOP);
            finish_send(&send);
            resume(receiver);
        } else if (rank == 1) {
            await_stop(sender);
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
            Transfer recv = start_recv(LONG_SIZES[i], 0, 0, WORLD);
            raise(SIGSTOP);
            finish_recv(&recv, LONG_SIZES[i], i);
        } else if (rank == 2) {
            await_stop(receiver);
            resume(sender);
        }
    }
}

/* The first of them is also the first contact between the two ranks. */
static void completed_sends_arrive_while_the_sender_is_outside_mpi(void)
{
    for (int i = 0; i < 200; i++) {
        int len = SIZES[i % 2];
        if (rank == 0)
            send_payload(len, i, 1, 0, WORLD);
        else
            recv_payload(len, i, 0, 0, WORLD);
        if (i == 0 || i == 199)
            (rank == 0 ? await : announce)("received", i);
    }
}

/* A link that gathers sends must not keep one for which the program has no request. */
static void buffered_sends_arrive_while_the_sender_is_outside_mpi(void)
{
    enum { SENDS = 5 };
    static char room[SENDS * (sizeof(int) + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(room, sizeof room);
    exchange_with_all(TINY, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < SENDS; i++) {
        int value = rank == 0 ? i : -1;
        if (rank == 0)
            MPI_Bsend(&value, 1, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
    }
    (rank == 0 ? await : announce)("all buffered", 0);
}

/* The first burst is also the first contact. The others outrun the credit, the ring and the claim slots. */
static void started_sends_arrive_while_the_sender_is_outside_mpi(void)
{
    static const struct { int count, len; bool is_strided; } BURSTS[] = {
        {1, TINY, false},     {2, TINY, false},     {2, 40000, false}, {3000, TINY, false},
        {400, SHORT, false},  {300, MEDIUM, false}, {1, LONG, false},  {2, LONG, true},
    };
    static Transfer sends[3000];
    for (int burst = 0; burst < COUNT_OF(BURSTS); burst++) {
        int count = BURSTS[burst].count, len = BURSTS[burst].len;
        STEP("%d sends of %d bytes", count, len);
        if (rank == 0) {
            bool is_strided = BURSTS[burst].is_strided;
            MPI_Datatype type = is_strided ? strided_bytes(len) : MPI_BYTE;
            for (int i = 0; i < count; i++)
                sends[i].buffer = (is_strided ? filled_strided : filled)(len, i);
            for (int i = 0; i < count; i++)
                MPI_Isend(sends[i].buffer.data, is_strided ? 1 : len, type, 1, 0, WORLD, &sends[i].request);
            announce("left", burst);
            await("received", burst);
            for (int i = 0; i < count; i++)
                finish_send(&sends[i]);
        } else {
            await("left", burst);
            for (int i = 0; i < count; i++)
                recv_payload(len, i, 0, 0, WORLD);
            announce("received", burst);
        }
    }
}

/* The first is also the first contact. The sender blocks in the even rounds, and leaves too in the odd ones. */
static void posted_receives_fill_while_the_receiver_is_outside_mpi(void)
{
    static const struct { int len; bool is_strided; } MESSAGES[] = {
        {LONG, false}, {LONG, false}, {MEDIUM, true}, {LONG, true}, {8 * MIB + 1, false}, {8 * MIB, false},
    };
    for (int i = 0; i < COUNT_OF(MESSAGES); i++) {
        int len = MESSAGES[i].len, stride = MESSAGES[i].is_strided ? 2 : 1;
        STEP("message %d", i);
        if (rank == 0) {
            await("left", i);
            Transfer send = start_send(len, i, 1, 0, WORLD);
            if (i % 2 == 1)
                await("filled", i);
            finish_send(&send);
            announce("sent", i);
            continue;
        }
        Buffer buffer = blank(stride * len);
        MPI_Request request;
        MPI_Irecv(buffer.data, stride == 1 ? len : 1, stride == 1 ? MPI_BYTE : strided_bytes(len), 0, 0, WORLD, &request);
        announce("left", i);
        if (i % 2 == 0)
            await("sent", i);
        /* No program may look at a buffer so early, but nothing else shows that it fills. */
        for (int at = 0, naps = 0; i % 2 == 1 && at < len; at++)
            for (; ((volatile uint8_t *)buffer.data)[stride * at] != payload_byte(at, i); usleep(1000))
                CHECK(++naps < 30000);
        announce("filled", i);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int at = 0; at < len; at++)
            CHECK_EQ(buffer.data[stride * at], payload_byte(at, i));
        RELEASE(buffer);
    }
}

/* The receives are short, but the sender waits for their matches, and then for room in the link. */
static void sends_finish_while_short_receives_wait_outside_mpi(void)
{
    enum { MOST = 40000 };
    static int words[MOST];
    static MPI_Request requests[MOST];
    for (int round = 0; round < 4; round++) {
        int count = round == 3 ? MOST : 2;
        if (rank == 0) {
            await("left", round);
            for (int i = 0; i < count; i++)
                (round == 3 ? MPI_Send : MPI_Ssend)(&i, 1, MPI_INT, 1, 0, WORLD);
            announce("sent", round);
            continue;
        }
        for (int i = 0; i < count; i++)
            MPI_Irecv(&words[i], 1, MPI_INT, round == 1 ? MPI_ANY_SOURCE : 0, 0, WORLD, &requests[i]);
        announce("left", round);
        await("sent", round);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK_EQ(words[i], i);
        poll_for(0.02 * round);
    }
}

/* In a tight loop most polls are only glances. */
static void polls_in_a_tight_loop_move_a_collective(void)
{
    for (int probes = 0; probes < 2; probes++) {
        MPI_Request barrier, receive;
        int is_over = 0, sender = -1;
        MPI_Ibarrier(WORLD, &barrier);
        if (rank == size - 1) {
            usleep(20 * 1000);
            MPI_Wait(&barrier, MPI_STATUS_IGNORE);
            for (int to = 0; to < rank; to++)
                MPI_Send(&rank, 1, MPI_INT, to, 0, WORLD);
            continue;
        }
        while (probes && !is_over)
            MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &is_over, MPI_STATUS_IGNORE);
        MPI_Irecv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &receive);
        for (is_over = 0; !is_over;)
            MPI_Test(&receive, &is_over, MPI_STATUS_IGNORE);
        CHECK_EQ(sender, size - 1);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    }
}

/* A glance would not see a peer that has yet to be let in. */
static void rare_polls_after_a_tight_loop_find_a_new_peer(void)
{
    if (rank == 1) {
        await("slowed", 0);
        send_payload(TINY, 0, 0, 0, WORLD);
        announce("sent", 0);
        return;
    }
    for (int i = 0; i < 10000; i++)
        CHECK(!is_waiting(MPI_ANY_SOURCE, 0, WORLD));
    announce("slowed", 0);
    await("sent", 0);
    for (int polls = 0, is_found = 0; !is_found; polls++) {
        CHECK(polls < 6);
        usleep(20 * 1000);
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &is_found, MPI_STATUS_IGNORE);
    }
    recv_payload(TINY, 0, 1, 0, WORLD);
}

/* The budget holds a few of them. Freeing it lets the next ones follow, although they have no receive yet. */
static void a_backlog_follows_as_the_budget_is_freed(void)
{
    enum { BACKLOG = 1500, UNRECEIVED = 100, LEN = KIB };
    static Transfer sends[BACKLOG];
    for (int i = 0; rank == 0 && i < BACKLOG; i++)
        sends[i] = start_send(LEN, i, 1, 0, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < BACKLOG; i++) {
        if (rank == 1 && i == BACKLOG - UNRECEIVED)
            poll_until("sent", 0);
        if (rank == 0)
            finish_send(&sends[i]);
        else
            recv_payload(LEN, i, 0, 0, WORLD);
    }
    if (rank == 0)
        announce("sent", 0);
}

static long sleeps_of(int who)
{
    struct rusage usage;
    CHECK_EQ(getrusage(who, &usage), 0);
    return usage.ru_nvcsw;
}

/* The launcher's threads may wake now and then. */
static void no_thread_wakes_once_all_that_was_started_has_ended(void)
{
    exchange_every_size(WORLD);
    MPI_Barrier(WORLD);
    usleep(50 * 1000);
    long before = sleeps_of(RUSAGE_SELF) - sleeps_of(RUSAGE_THREAD);
    for (int i = 0; i < 100; i++) {
        usleep(2000);
        poll_for(0.0001);
    }
    CHECK(sleeps_of(RUSAGE_SELF) - sleeps_of(RUSAGE_THREAD) - before < 20);
}

static void one_test_completes_all_that_is_ready(void)
{
    enum { SENDS = 300 };
    MPI_Request requests[SENDS];
    int indices[SENDS], calls = 0;
    exchange_with_all(TINY, WORLD);
    if (rank == 0) {
        for (int i = 0; i < SENDS; i++)
            MPI_Issend(NULL, 0, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        send_payload(TINY, 0, 1, 1, WORLD);
        usleep(10 * 1000);
        announce("left", 0);
        await("received", 0);
        for (int ended = 0, count; ended < SENDS; ended += count, calls++, usleep(5000))
            MPI_Testsome(SENDS, requests, &count, indices, MPI_STATUSES_IGNORE);
        /* Open MPI may look at the requests before it polls. */
        CHECK(calls <= 3);
    } else {
        recv_payload(TINY, 0, 0, 1, WORLD);
        await("left", 0);
        for (int i = 0; i < SENDS; i++)
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        announce("received", 0);
    }
}

static int report_nothing(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int free_nothing(void *state)
{
    return report_nothing(state, NULL);
}

static int cancel_nothing(void *state, int is_complete)
{
    (void)is_complete;
    return free_nothing(state);
}

static void *complete_later(void *request)
{
    usleep(200 * 1000);
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

/* Nothing would wake the sleeper. A yield does not count as a sleep. */
static void wait_does_not_sleep_on_a_request_that_no_message_ends(void)
{
    MPI_Request request, copy;
    pthread_t thread;
    exchange_with_all(TINY, WORLD);
    MPI_Grequest_start(report_nothing, free_nothing, cancel_nothing, NULL, &request);
    copy = request;
    CHECK_EQ(pthread_create(&thread, NULL, complete_later, &copy), 0);
    long before = sleeps_of(RUSAGE_THREAD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sleeps_of(RUSAGE_THREAD) - before < 10);
    pthread_join(thread, NULL);
}

/* Arguments: messages, bytes. No rank receives before all its blocking sends have returned. */
static void head_to_head(void)
{
    int messages = atoi(case_args[0]), len = atoi(case_args[1]);
    /* More rounds than the budget could pay for if it were never refunded. */
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < messages; i++)
            send_payload(len, i, next, 0, WORLD);
        for (int i = 0; i < messages; i++)
            recv_payload(len, i, prev, 0, WORLD);
        MPI_Barrier(WORLD);
    }
}

static void awaited_message_passes_a_backlog_beyond_the_budget(void)
{
    enum { BACKLOG = 10000, LEN = 2 * KIB };
    static Transfer sends[BACKLOG];
    for (int i = 0; i < BACKLOG; i++)
        sends[i] = start_send(LEN, i, next, 0, WORLD);
    exchange_every_size(WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; i < BACKLOG; i++)
        recv_payload(LEN, i, prev, 0, WORLD);
    for (int i = 0; i < BACKLOG; i++)
        finish_send(&sends[i]);
}

CASES(CASE(rendezvous_finishes_while_the_sender_is_stopped),
      CASE(rendezvous_finishes_after_the_receiver_has_matched_and_stopped),
      CASE(completed_sends_arrive_while_the_sender_is_outside_mpi), CASE(head_to_head),
      CASE(started_sends_arrive_while_the_sender_is_outside_mpi), CASE(one_test_completes_all_that_is_ready),
      CASE(no_thread_wakes_once_all_that_was_started_has_ended),
      CASE(wait_does_not_sleep_on_a_request_that_no_message_ends),
      CASE(buffered_sends_arrive_while_the_sender_is_outside_mpi),
      CASE(posted_receives_fill_while_the_receiver_is_outside_mpi), CASE(polls_in_a_tight_loop_move_a_collective),
      CASE(rare_polls_after_a_tight_loop_find_a_new_peer), CASE(sends_finish_while_short_receives_wait_outside_mpi),
      CASE(a_backlog_follows_as_the_budget_is_freed), CASE(awaited_message_passes_a_backlog_beyond_the_budget))
