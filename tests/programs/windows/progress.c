/* Epochs that must end without help from their target, and waits that must not starve others. */
#include "window.h"

#include <sched.h>
#include <sys/resource.h>
#include <time.h>

enum { FLAG_AT = 0, COUNTER_AT = 8, DATA_AT = 64, WINDOW_BYTES = DATA_AT + LONG };

static void access_in_every_way(const Window *window, int target, int len)
{
    Buffer out = filled(len, len), in = blank(len), zeros = blank(len / 2);
    MPI_Datatype strided = strided_bytes(len / 2);
    MPI_Put(BYTES(out), AT(*window, target, DATA_AT), len, MPI_BYTE, window->handle);
    MPI_Win_flush(target, window->handle);
    memset(zeros.data, 0, zeros.len);
    MPI_Accumulate(BYTES(zeros), AT(*window, target, DATA_AT), 1, strided, MPI_BXOR, window->handle);
    int64_t before = update_word(window, MPI_SUM, 1, target, COUNTER_AT), compared = before + 1, found;
    MPI_Compare_and_swap(&before, &compared, &found, MPI_INT64_T, AT(*window, target, COUNTER_AT), window->handle);
    MPI_Get(BYTES(in), AT(*window, target, DATA_AT), len, MPI_BYTE, window->handle);
    MPI_Win_flush_local(target, window->handle);
    CHECK_EQ(found, compared);
    CHECK_AND_RELEASE(in, len);
    RELEASE(zeros);
    RELEASE(out);
    MPI_Type_free(&strided);
}

/* The last rank makes no call until rank 0 has ended whole epochs and then set its flag. */
static void epochs_end_while_their_target_computes(void)
{
    int target = size - 1;
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, WINDOW_BYTES);
        if (rank == 0) {
            await("computing", flavor);
            FOR_EACH_SIZE(len) {
                if (len == SHORT)
                    MPI_Win_lock_all(0, window.handle);
                else
                    MPI_Win_lock(len == MEDIUM ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window.handle);
                access_in_every_way(&window, target, len);
                len == SHORT ? MPI_Win_unlock_all(window.handle) : MPI_Win_unlock(target, window.handle);
            }
            int64_t set = 1;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.handle);
            put_word(&window, &set, target, FLAG_AT);
            MPI_Win_unlock(target, window.handle);
            announce("unlocked", flavor);
        } else if (rank == target) {
            announce("computing", flavor);
            while (own_word(&window, FLAG_AT) == 0 || !is_announced("unlocked", flavor))
                sched_yield();
            CHECK_PAYLOAD(window.base + DATA_AT, LONG, LONG);
        }
        close_window(&window);
    }
}

typedef enum { BY_SYNC, BY_FETCH, BY_GET, WAYS_TO_POLL } Polling;

static int64_t poll_flag(const Window *window, Polling polling)
{
    int64_t flag;
    if (polling == BY_FETCH)
        return update_word(window, MPI_NO_OP, 0, rank, FLAG_AT);
    if (polling == BY_SYNC) {
        MPI_Win_sync(window->handle);
        return own_word(window, FLAG_AT);
    }
    get_word(window, &flag, rank, FLAG_AT);
    MPI_Win_flush_local(rank, window->handle);
    return flag;
}

/* Before it passes the token on, each rank sends a long message, which must arrive while the next polls. */
static void polling_sees_a_put_and_moves_messages(void)
{
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, DATA_AT + SHORT);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window.handle);
        for (int lap = 1; lap <= WAYS_TO_POLL; lap++) {
            Transfer recv = start_recv(MEDIUM, prev, 0, WORLD);
            for (int turn = 0; turn < 2; turn++) {
                if ((turn == 0) == (rank == 0)) {
                    Buffer out = filled(SHORT, lap);
                    send_payload(MEDIUM, lap, next, 0, WORLD);
                    MPI_Put(BYTES(out), AT(window, next, DATA_AT), SHORT, MPI_BYTE, window.handle);
                    MPI_Win_flush(next, window.handle);
                    update_word(&window, MPI_REPLACE, lap, next, FLAG_AT);
                    RELEASE(out);
                } else {
                    while (poll_flag(&window, lap - 1) != lap)
                        sched_yield();
                    MPI_Win_sync(window.handle);
                    CHECK_PAYLOAD(window.base + DATA_AT, SHORT, lap);
                }
            }
            finish_recv(&recv, MEDIUM, lap);
        }
        MPI_Win_unlock_all(window.handle);
        close_window(&window);
    }
}

static void hold_exclusively(const Window *window, int target)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
    /* A lock need not be taken before it is used. */
    update_word(window, MPI_SUM, 1, target, COUNTER_AT);
}

/* The holder gives the lock up only once the waiter has received its message. */
static void a_wait_for_a_lock_moves_messages(void)
{
    int waiter = size - 1;
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, DATA_AT);
        if (rank == 0)
            hold_exclusively(&window, waiter);
        MPI_Barrier(WORLD);
        if (rank == 0) {
            send_payload(LONG, flavor, waiter, 0, WORLD);
            update_word(&window, MPI_SUM, 1, waiter, COUNTER_AT);
            MPI_Win_unlock(waiter, window.handle);
        } else if (rank == waiter) {
            Transfer recv = start_recv(LONG, 0, 0, WORLD);
            MPI_Win_lock(MPI_LOCK_SHARED, waiter, 0, window.handle);
            CHECK_EQ(own_word(&window, COUNTER_AT), 2);
            MPI_Win_unlock(waiter, window.handle);
            finish_recv(&recv, LONG, flavor);
        }
        close_window(&window);
    }
}

static void waits_starve_nobody(void)
{
    polling_sees_a_put_and_moves_messages();
    a_wait_for_a_lock_moves_messages();
}

/* Sleeping */

enum { LATE, IN_RECV, IN_FENCE, IN_WAIT, IN_LOCK_BY_FRAMES, IN_MAPPED_LOCK, ROLES };

static double own_processor_seconds(void)
{
    struct timespec time;
    CHECK_EQ(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time), 0);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* A yield does not count. */
static long own_sleeps(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

/* The late rank ends the wait that the other one begins. */
static void meet_in(int role, const Window *window)
{
    bool is_late = rank == LATE;
    int other = is_late;
    if (role == IN_RECV) {
        is_late ? send_payload(TINY, 0, role, 0, WORLD) : recv_payload(TINY, 0, LATE, 0, WORLD);
    } else if (role == IN_FENCE) {
        pass_a_word_round(window, 1);
    } else if (role == IN_WAIT) {
        (is_late ? start_on : post_to)(window->handle, 1, &other, 0);
        (is_late ? MPI_Win_complete : MPI_Win_wait)(window->handle);
    } else {
        if (!is_late)
            hold_exclusively(window, LATE);
        MPI_Win_unlock(LATE, window->handle);
    }
}

/* Each role has a window with the late rank. A busy machine can only make this lenient. */
static void blocked_ranks_sleep(void)
{
    Window windows[ROLES];
    CHECK_EQ(size, ROLES);
    for (int role = IN_RECV; role < ROLES; role++) {
        MPI_Comm pair;
        MPI_Comm_split(WORLD, rank == LATE || rank == role ? 0 : MPI_UNDEFINED, rank, &pair);
        if (pair == MPI_COMM_NULL)
            continue;
        windows[role] = open_window_on(pair, role == IN_LOCK_BY_FRAMES ? CREATED : ALLOCATED, DATA_AT, 1, MPI_INFO_NULL);
        MPI_Comm_free(&pair);
        pass_a_word_round(&windows[role], 0);
        if (rank == LATE && role >= IN_LOCK_BY_FRAMES)
            hold_exclusively(&windows[role], LATE);
    }
    MPI_Barrier(WORLD);
    if (rank == LATE) {
        for (int role = IN_RECV; role < ROLES; role++)
            await("waiting", role);
        usleep(600 * 1000);
        for (int role = IN_RECV; role < ROLES; role++)
            meet_in(role, &windows[role]);
    } else {
        double since = MPI_Wtime(), used = own_processor_seconds();
        long sleeps = own_sleeps();
        announce("waiting", rank);
        meet_in(rank, &windows[rank]);
        double waited = MPI_Wtime() - since;
        used = own_processor_seconds() - used;
        sleeps = own_sleeps() - sleeps;
        if (sleeps == 0 || used > waited / 4)
            FAIL("it slept %ld times, and ran for %.3f of %.3f s", sleeps, used, waited);
    }
    for (int role = IN_RECV; role < ROLES; role++)
        if (rank == LATE || rank == role)
            close_window(&windows[role]);
}

CASES(CASE(epochs_end_while_their_target_computes), CASE(waits_starve_nobody), CASE(blocked_ranks_sleep))
