/* Which receive gets which message. */
#include "common.h"

/* Mostly short, with longer ones in between for the short ones to overtake if they could. */
static int mixed_length(int i)
{
    static const int lengths[] = {TINY, MEDIUM, 0, SHORT, 40, 20 * KIB, TINY, 300, 1};
    return i % 64 == 5 ? LONG : lengths[i % COUNT_OF(lengths)];
}

enum { MESSAGES = 300, TAGS = 7 };

typedef struct {
    int source, tag;
    /* The message that MPI's rules give to this receive. */
    int message;
} Selector;

/* With one sender the outcome does not depend on timing: each receive, in order of posting, gets
 * the earliest message that it matches and that no earlier receive took. */
static void draw_selectors(unsigned *random, const int *tags, Selector *selectors)
{
    bool taken[MESSAGES] = {false};
    for (int i = 0; i < MESSAGES; i++) {
        int some = rand_r(random) % MESSAGES, first = 0;
        while (taken[some])
            some = (some + 1) % MESSAGES;
        int tag = rand_r(random) % 3 ? tags[some] : MPI_ANY_TAG;
        while (taken[first] || (tag != MPI_ANY_TAG && tags[first] != tag))
            first++;
        taken[first] = true;
        selectors[i] = (Selector){rand_r(random) % 3 ? prev : MPI_ANY_SOURCE, tag, first};
    }
}

static void match_after_posting(int posted_early, unsigned random)
{
    int tags[MESSAGES];
    Selector selectors[MESSAGES];
    Transfer sends[MESSAGES], recvs[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        tags[i] = rand_r(&random) % TAGS;
    draw_selectors(&random, tags, selectors);

    for (int i = 0; i <= MESSAGES; i++) {
        if (i == posted_early) {
            MPI_Barrier(WORLD);
            for (int sent = 0; sent < MESSAGES; sent++)
                sends[sent] = start_send(mixed_length(sent), sent, next, tags[sent], WORLD);
            MPI_Barrier(WORLD);
        }
        if (i < MESSAGES)
            recvs[i] = start_recv(mixed_length(selectors[i].message) + 1, selectors[i].source,
                                  selectors[i].tag, WORLD);
    }
    for (int i = 0; i < MESSAGES; i++) {
        int message = selectors[i].message;
        STEP("%d posted early, receive %d, message %d", posted_early, i, message);
        MPI_Status status = finish_recv(&recvs[i], mixed_length(message), message);
        CHECK_STATUS(status, prev, tags[message], mixed_length(message));
    }
    for (int i = 0; i < MESSAGES; i++)
        finish_send(&sends[i]);
}

static void wildcard_and_named_receives_match_in_order(void)
{
    for (int posted_early = 0; posted_early <= MESSAGES; posted_early += MESSAGES / 3)
        match_after_posting(posted_early, posted_early + 1);
}

static void any_source_keeps_the_order_of_each_sender(void)
{
    if (rank != 0) {
        for (int i = 0; i < MESSAGES; i++)
            send_payload(mixed_length(i), rank * MESSAGES + i, 0, i, WORLD);
        return;
    }
    int received[size];
    memset(received, 0, sizeof received);
    Buffer in = blank(LONG);
    for (int total = 0; total < (size - 1) * MESSAGES; total++) {
        MPI_Status status;
        MPI_Recv(BYTES(in), MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        int from = status.MPI_SOURCE;
        CHECK(from > 0 && from < size);
        int i = received[from]++;
        CHECK_STATUS(status, from, i, mixed_length(i));
        CHECK_PAYLOAD(in.data, mixed_length(i), from * MESSAGES + i);
    }
    RELEASE(in);
}

static void blocking_send_does_not_overtake_queued_sends(void)
{
    Transfer recvs[MESSAGES], sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        recvs[i] = start_recv(mixed_length(i), prev, 0, WORLD);
    for (int i = 0; i < MESSAGES; i++) {
        if (i % 10 == 9)
            send_payload(mixed_length(i), i, next, 0, WORLD);
        else
            sends[i] = start_send(mixed_length(i), i, next, 0, WORLD);
    }
    for (int i = 0; i < MESSAGES; i++) {
        STEP("message %d", i);
        finish_recv(&recvs[i], mixed_length(i), i);
        if (i % 10 != 9)
            finish_send(&sends[i]);
    }
}

static void blocking_receive_does_not_overtake_a_posted_one(void)
{
    FOR_EACH_SIZE(len) {
        Transfer posted = start_recv(len, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
        MPI_Barrier(WORLD);
        Transfer first = start_send(len, 1, next, 0, WORLD);
        Transfer second = start_send(len, 2, next, 0, WORLD);
        recv_payload(len, 2, prev, 0, WORLD);
        finish_recv(&posted, len, 1);
        finish_send(&first);
        finish_send(&second);
    }
}

static void thousands_of_tags_are_received_in_reverse(void)
{
    enum { MANY = 5000 };
    static Transfer sends[MANY];
    for (int tag = 0; tag < MANY; tag++)
        sends[tag] = start_send(tag % 1000 ? 100 : LONG, tag, next, tag, WORLD);
    for (int tag = MANY - 1; tag >= 0; tag--)
        recv_payload(tag % 1000 ? 100 : LONG, tag, prev, tag, WORLD);
    for (int tag = 0; tag < MANY; tag++)
        finish_send(&sends[tag]);
}

static void communicators_keep_their_messages_apart(void)
{
    MPI_Comm copy, reversed;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    FOR_EACH_SIZE(len) {
        Transfer stray = start_recv(len, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
        Transfer on_copy = start_send(len, 1, next, 0, copy);
        Transfer on_reversed = start_send(len, 2, size - 1 - next, 0, reversed);
        Transfer on_self = start_send(len, 3, 0, 0, MPI_COMM_SELF);
        recv_payload(len, 3, 0, 0, MPI_COMM_SELF);
        recv_payload(len, 2, size - 1 - prev, 0, reversed);
        recv_payload(len, 1, prev, 0, copy);
        CHECK(!is_complete(stray.request));
        MPI_Barrier(WORLD);
        send_payload(len, 4, next, 0, WORLD);
        finish_recv(&stray, len, 4);
        finish_send(&on_copy);
        finish_send(&on_reversed);
        finish_send(&on_self);
    }
    MPI_Comm_free(&copy);
    MPI_Comm_free(&reversed);
}

static void any_tag_never_matches_the_traffic_of_collectives(void)
{
    FOR_EACH_SIZE(len) {
        Buffer data = rank == 0 ? filled(len, 0) : blank(len);
        MPI_Request broadcast;
        if (rank == 0) {
            MPI_Ibcast(BYTES(data), 0, WORLD, &broadcast);
            announce("broadcast", len);
        }
        /* The broadcast gets to wait, unexpected, at the root's children. */
        poll_until("broadcast", len);
        poll_for(0.005);

        int found;
        MPI_Message message;
        CHECK(!is_waiting(0, MPI_ANY_TAG, WORLD));
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &message, MPI_STATUS_IGNORE);
        CHECK(!found);
        Transfer wildcard = start_recv(len, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
        if (rank != 0)
            MPI_Ibcast(BYTES(data), 0, WORLD, &broadcast);
        MPI_Wait(&broadcast, MPI_STATUS_IGNORE);
        MPI_Bcast(BYTES(data), size - 1, WORLD);
        CHECK(!is_complete(wildcard.request));
        MPI_Barrier(WORLD);

        send_payload(len, 1, next, 0, WORLD);
        finish_recv(&wildcard, len, 1);
        CHECK_AND_RELEASE(data, 0);
        MPI_Barrier(WORLD);
    }
}

CASES(CASE(wildcard_and_named_receives_match_in_order),
      CASE(any_source_keeps_the_order_of_each_sender),
      CASE(blocking_send_does_not_overtake_queued_sends),
      CASE(blocking_receive_does_not_overtake_a_posted_one),
      CASE(thousands_of_tags_are_received_in_reverse),
      CASE(communicators_keep_their_messages_apart),
      CASE(any_tag_never_matches_the_traffic_of_collectives))
