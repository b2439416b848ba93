/* Ranks and threads that contend for one location, or for one lock. */
#include "../hosts/lab.h"
#include "window.h"

#include <complex.h>
#include <sched.h>

/* Loads and stores need many rounds to meet, and frames have time for few. */
enum { LEAST_ROUNDS = 40, MOST_ROUNDS = 50 * 1000 };

static bool goes_on(int round, double since)
{
    return round < LEAST_ROUNDS || (round < MOST_ROUNDS && MPI_Wtime() < since + 0.06);
}

static int64_t sum_of_all(int64_t own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT64_T, MPI_SUM, WORLD);
    return own;
}

/* Atomicity */

/* Long accumulates cover the row, and all others only its middle. */
enum { ROW = 40 * 1000, MIDDLE = ROW / 2, OWNER = 0 };
enum { WIDE_AT = 0, ROW_AT = 64, TALLY_BYTES = ROW_AT + 8 * ROW + 64 };

static int64_t ones[ROW];

typedef struct {
    Window window;
    size_t row_at;
    int64_t additions, long_additions, wide_additions;
    /* The values that this rank's additions have found. */
    int64_t *tickets;
    int ticket_count;
} Tally;

static Tally open_tally(Flavor flavor, int misalignment)
{
    for (int i = 0; i < ROW; i++)
        ones[i] = 1;
    Tally tally = {.window = open_window(flavor, rank == OWNER ? TALLY_BYTES : 0), .row_at = ROW_AT + misalignment};
    tally.tickets = malloc(MOST_ROUNDS * sizeof *tally.tickets);
    MPI_Win_lock_all(0, tally.window.handle);
    return tally;
}

static void keep_ticket(Tally *tally, int64_t ticket)
{
    /* One origin's atomic accesses are ordered. */
    CHECK(ticket >= tally->additions);
    CHECK(tally->ticket_count == 0 || ticket > tally->tickets[tally->ticket_count - 1]);
    if (tally->ticket_count < MOST_ROUNDS)
        tally->tickets[tally->ticket_count++] = ticket;
}

/* No processor's atomic instruction covers this element. */
static void add_to_wide_element(Tally *tally)
{
    long double complex step = 1 + I, before;
    MPI_Fetch_and_op(&step, &before, MPI_C_LONG_DOUBLE_COMPLEX, AT(tally->window, OWNER, WIDE_AT), MPI_SUM,
                     tally->window.handle);
    MPI_Win_flush(OWNER, tally->window.handle);
    CHECK(__real__ before == __imag__ before);
    tally->wide_additions++;
}

static void add_one(Tally *tally, int round)
{
    const Window *window = &tally->window;
    size_t middle = tally->row_at + 8 * MIDDLE;
    int64_t found[3], guess, successor;
    MPI_Datatype ends;
    switch (round % 32 == 31 ? -1 : round % 6) {
    case 0:
        keep_ticket(tally, update_word(window, MPI_SUM, 1, OWNER, middle));
        break;
    case 1:
        guess = update_word(window, MPI_NO_OP, 0, OWNER, middle);
        successor = guess + 1;
        MPI_Compare_and_swap(&successor, &guess, found, MPI_INT64_T, AT(*window, OWNER, middle), window->handle);
        MPI_Win_flush(OWNER, window->handle);
        if (found[0] != guess)
            return;
        keep_ticket(tally, guess);
        break;
    case 2:
        MPI_Accumulate(ones, 1, MPI_INT64_T, AT(*window, OWNER, middle), 1, MPI_INT64_T, MPI_SUM, window->handle);
        break;
    case 3:
        MPI_Get_accumulate((int64_t[]){0, 1, 0}, 3, MPI_INT64_T, found, 3, MPI_INT64_T,
                           AT(*window, OWNER, middle - 8), 3, MPI_INT64_T, MPI_SUM, window->handle);
        MPI_Win_flush_local(OWNER, window->handle);
        keep_ticket(tally, found[1]);
        break;
    case 4:
        MPI_Type_vector(2, 1, 5, MPI_INT64_T, &ends);
        MPI_Type_commit(&ends);
        MPI_Accumulate((int64_t[]){1, 0}, 2, MPI_INT64_T, AT(*window, OWNER, middle), 1, ends, MPI_SUM,
                       window->handle);
        MPI_Type_free(&ends);
        MPI_Win_flush_local(OWNER, window->handle);
        break;
    case 5:
        add_to_wide_element(tally);
        return;
    default:
        MPI_Accumulate(ones, ROW, MPI_INT64_T, AT(*window, OWNER, tally->row_at), ROW, MPI_INT64_T, MPI_SUM,
                       window->handle);
        tally->long_additions++;
    }
    tally->additions++;
}

static void check_that_no_ticket_was_drawn_twice(const Tally *tally, int64_t additions)
{
    uint8_t *drawn = calloc(additions + 1, 1);
    for (int i = 0; i < tally->ticket_count; i++) {
        CHECK(tally->tickets[i] < additions);
        drawn[tally->tickets[i]] = 1;
    }
    MPI_Allreduce(MPI_IN_PLACE, drawn, additions, MPI_UINT8_T, MPI_SUM, WORLD);
    for (int64_t ticket = 0; ticket < additions; ticket++)
        CHECK(drawn[ticket] <= 1);
    free(drawn);
}

static void close_tally(Tally *tally)
{
    MPI_Win_unlock_all(tally->window.handle);
    int64_t additions = sum_of_all(tally->additions), long_additions = sum_of_all(tally->long_additions);
    int64_t wide_additions = sum_of_all(tally->wide_additions);
    if (rank == OWNER) {
        long double complex wide;
        for (int i = 0; i < ROW; i++)
            CHECK_EQ(own_word(&tally->window, tally->row_at + 8 * i), i == MIDDLE ? additions : long_additions);
        memcpy(&wide, tally->window.base + WIDE_AT, sizeof wide);
        CHECK(__real__ wide == wide_additions && __imag__ wide == wide_additions);
    }
    check_that_no_ticket_was_drawn_twice(tally, additions);
    free(tally->tickets);
    close_window(&tally->window);
}

/* The second time, the word in the middle may lie across two cache lines. */
static void no_update_of_one_location_is_lost(void)
{
    FOR_EACH_FLAVOR(flavor) {
        for (int misalignment = 0; misalignment <= 60; misalignment += 60) {
            STEP("%s, %d bytes into a line", FLAVOR_NAMES[flavor], misalignment);
            Tally tally = open_tally(flavor, misalignment);
            double since = MPI_Wtime();
            for (int round = 0; goes_on(round, since); round++)
                add_one(&tally, round + rank);
            close_tally(&tally);
        }
    }
}

/* Argument: the command that causes the fault. */
static void updates_across_a_fault(void)
{
    Tally tally = open_tally(CREATED, 0);
    for (int round = 0, last_rounds = 100; last_rounds > 0; round++) {
        if (rank == size - 1 && round == 64)
            in_background(cause_fault);
        add_one(&tally, round);
        last_rounds -= is_announced("fault", 0);
        /* Its stores would otherwise hold up the frames, and make the row's counts huge. */
        if (rank == OWNER)
            usleep(1000);
    }
    close_tally(&tally);
}

/* Locks */

/* Only a holder of the exclusive lock may see these two differ. */
enum { FIRST = 0, SECOND = 4 * KIB };

static void raise_both_words(const Window *window, int target, bool is_by_stores)
{
    int64_t word;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
    if (is_by_stores) {
        word = own_word(window, FIRST) + 1;
        memcpy(window->base + FIRST, &word, sizeof word);
        sched_yield();
        memcpy(window->base + SECOND, &word, sizeof word);
    } else {
        get_word(window, &word, target, FIRST);
        MPI_Win_flush(target, window->handle);
        word++;
        put_word(window, &word, target, FIRST);
        MPI_Win_flush(target, window->handle);
        put_word(window, &word, target, SECOND);
    }
    MPI_Win_unlock(target, window->handle);
}

/* With no flush, the lock, the accesses and the unlock can travel together. */
static void raise_both_words_blindly(const Window *window, int target)
{
    int64_t one = 1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
    for (size_t at = FIRST; at <= SECOND; at += SECOND)
        MPI_Accumulate(&one, 1, MPI_INT64_T, AT(*window, target, at), 1, MPI_INT64_T, MPI_SUM, window->handle);
    MPI_Win_unlock(target, window->handle);
}

static void compare_both_words(const Window *window, int target, bool locks_all, bool pauses)
{
    int64_t first, second;
    locks_all ? MPI_Win_lock_all(0, window->handle) : MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->handle);
    get_word(window, &first, target, FIRST);
    if (pauses)
        MPI_Win_flush(target, window->handle);
    get_word(window, &second, target, SECOND);
    locks_all ? MPI_Win_unlock_all(window->handle) : MPI_Win_unlock(target, window->handle);
    CHECK_EQ(second, first);
}

/* All ranks hold it at the barrier. */
static void share_a_lock(const Window *window, int target)
{
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->handle);
    update_word(window, MPI_NO_OP, 0, target, FIRST);
    MPI_Barrier(WORLD);
    MPI_Win_unlock(target, window->handle);
}

static void an_exclusive_lock_excludes_all_others(void)
{
    int target = size - 1;
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, SECOND + sizeof(int64_t));
        int64_t raised = 0;
        share_a_lock(&window, target);
        double since = MPI_Wtime();
        for (int round = 0; goes_on(round, since); round++) {
            int kind = (round + rank) % 7;
            raised += kind < 3;
            if (kind < 2)
                raise_both_words(&window, target, rank == target && kind == 1);
            else if (kind == 2)
                raise_both_words_blindly(&window, target);
            else
                compare_both_words(&window, target, kind < 5, kind % 2);
        }
        raised = sum_of_all(raised);
        if (rank == target)
            CHECK(own_word(&window, FIRST) == raised && own_word(&window, SECOND) == raised);
        close_window(&window);
    }
}

/* Threads */

enum { THREADS = 3, THREAD_ROUNDS = 12, COUNTER_AT = 0, SLICES_AT = 64 };

typedef struct {
    pthread_t thread;
    int index;
    const Window *common;
    MPI_Comm comm;
} Worker;

static void use_the_common_window(const Worker *worker, int round)
{
    const Window *window = worker->common;
    int len = SIZES[round % 3], seed = (rank * THREADS + worker->index) * THREAD_ROUNDS + round;
    size_t slice = SLICES_AT + (size_t)worker->index * MEDIUM;
    Buffer out = filled(len, seed), in = blank(len);
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_contiguous(len, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Put(BYTES(out), AT(*window, next, slice), 1, type, window->handle);
    MPI_Type_free(&type);
    round % 2 ? MPI_Win_flush(next, window->handle) : MPI_Win_flush_all(window->handle);
    RELEASE(out);
    MPI_Rget(BYTES(in), AT(*window, next, slice), len, MPI_BYTE, window->handle, &request);
    for (int i = 0; i < 5; i++)
        update_word(window, MPI_SUM, 1, 0, COUNTER_AT);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_AND_RELEASE(in, seed);
}

static void *work(void *argument)
{
    const Worker *worker = argument;
    STEP("%s, thread %d", FLAVOR_NAMES[worker->common->flavor], worker->index);
    Window own = open_window_on(worker->comm, worker->common->flavor, SECOND + sizeof(int64_t), 1, MPI_INFO_NULL);
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        use_the_common_window(worker, round);
        raise_both_words(&own, 0, false);
    }
    MPI_Barrier(worker->comm);
    CHECK_EQ(own_word(&own, SECOND), rank == 0 ? size * THREAD_ROUNDS : 0);
    pass_a_word_round(&own, 100 * worker->index);
    close_window(&own);
    return NULL;
}

static void threads_share_a_window_and_make_their_own(void)
{
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i].index = i;
        MPI_Comm_dup(WORLD, &workers[i].comm);
    }
    FOR_EACH_FLAVOR(flavor) {
        Window common = open_window(flavor, SLICES_AT + THREADS * MEDIUM);
        MPI_Win_lock_all(0, common.handle);
        for (int i = 0; i < THREADS; i++) {
            workers[i].common = &common;
            CHECK_EQ(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
        }
        for (int i = 0; i < THREADS; i++)
            pthread_join(workers[i].thread, NULL);
        MPI_Barrier(WORLD);
        CHECK_EQ(update_word(&common, MPI_NO_OP, 0, 0, COUNTER_AT), 5 * THREAD_ROUNDS * THREADS * size);
        MPI_Win_unlock_all(common.handle);
        close_window(&common);
    }
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&workers[i].comm);
}

/* Rank 0 writes the inner window while it holds the lock of the outer one, so whoever has taken both sees that. */
static void locks_of_two_windows_are_taken_in_order(void)
{
    FOR_EACH_FLAVOR(flavor) {
        int64_t word = 7, seen = 0;
        Window outer = open_window(flavor, sizeof word), inner = open_window(flavor, sizeof word);
        memset(inner.base, 0, sizeof word);
        if (rank == 0)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, outer.handle);
        MPI_Barrier(WORLD);
        if (rank == 0)
            usleep(100 * 1000);
        else
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, outer.handle);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, inner.handle);
        if (rank == 0)
            put_word(&inner, &word, 0, 0);
        else
            get_word(&inner, &seen, 0, 0);
        MPI_Win_unlock(0, inner.handle);
        MPI_Win_unlock(0, outer.handle);
        CHECK(rank == 0 || seen == word);
        MPI_Barrier(WORLD);
        close_window(&inner);
        close_window(&outer);
    }
}

CASES(CASE(locks_of_two_windows_are_taken_in_order), CASE(no_update_of_one_location_is_lost), CASE(updates_across_a_fault),
      CASE(an_exclusive_lock_excludes_all_others), CASE(threads_share_a_window_and_make_their_own))
