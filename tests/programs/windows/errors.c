/* Mistakes, lost peers and stalls. */
#include "../hosts/lab.h"
#include "window.h"

#include <signal.h>

/* Mistakes, which rank 0 makes against the last rank */

enum { WINDOW_BYTES = MEDIUM + 5, WORDS = WINDOW_BYTES / 8 };
#define TARGET (size - 1)

static int handled, handled_class;

static void count_error(MPI_Win *window, int *code, ...)
{
    (void)window;
    handled++;
    handled_class = error_class(*code);
}

/* The test looks for one line with these words between this mark and the next. */
static void expect_line(const char *words, int line)
{
    fprintf(stderr, "line %d expects: %s\n", line, words);
    handled = 0;
}

#define REFUSED(call, class, words) \
    (expect_line(words, __LINE__), CHECK_ERROR(call, class), CHECK_EQ(handled, 1), CHECK_EQ(handled_class, class))
#define ACCEPTED(call) CHECK_EQ(call, MPI_SUCCESS)

static int64_t operands[WORDS + 1], results[WORDS + 1];

/* Only its target may know a dynamic window's regions, so the call that completes an access may be
 * the one to refuse it. */
static int or_at_completion(const Window *window, int (*complete)(const Window *), int code)
{
    int later = complete(window);
    if (is_dynamic(window->flavor) && code == MPI_SUCCESS)
        return later;
    ACCEPTED(later);
    return code;
}

static int flush(const Window *window)
{
    return MPI_Win_flush(TARGET, window->handle);
}

static int unlock(const Window *window)
{
    return MPI_Win_unlock(TARGET, window->handle);
}

static int fence(const Window *window)
{
    return MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
}

#define OUT_OF_RANGE(complete, call) REFUSED(or_at_completion(window, complete, call), MPI_ERR_RMA_RANGE, "outside")
#define WORDS_AT(offset, count) AT(*window, TARGET, offset), count, MPI_INT64_T

static MPI_Datatype two_words(int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(2, 1, stride, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    return type;
}

static void access_outside_the_window(const Window *window)
{
    enum { ACROSS_THE_END = WINDOW_BYTES - 7 };
    MPI_Win handle = window->handle;
    MPI_Datatype backwards = two_words(-1), wide = two_words(WORDS);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, handle);
    OUT_OF_RANGE(flush, put_word(window, operands, TARGET, ACROSS_THE_END));
    OUT_OF_RANGE(flush, put_word(window, operands, TARGET, (size_t)1 << 40));
    OUT_OF_RANGE(flush, get_word(window, results, TARGET, WINDOW_BYTES));
    OUT_OF_RANGE(flush, MPI_Put(operands, WORDS + 1, MPI_INT64_T, WORDS_AT(0, WORDS + 1), handle));
    OUT_OF_RANGE(flush, MPI_Get(results, WORDS + 1, MPI_INT64_T, WORDS_AT(0, WORDS + 1), handle));
    OUT_OF_RANGE(flush, MPI_Accumulate(operands, WORDS + 1, MPI_INT64_T, WORDS_AT(0, WORDS + 1), MPI_SUM, handle));
    OUT_OF_RANGE(flush, MPI_Get_accumulate(operands, 1, MPI_INT64_T, results, 1, MPI_INT64_T,
                                           WORDS_AT(ACROSS_THE_END, 1), MPI_SUM, handle));
    OUT_OF_RANGE(flush, MPI_Fetch_and_op(operands, results, MPI_INT64_T, AT(*window, TARGET, WINDOW_BYTES), MPI_SUM,
                                         handle));
    OUT_OF_RANGE(flush, MPI_Compare_and_swap(operands, operands, results, MPI_INT64_T,
                                             AT(*window, TARGET, WINDOW_BYTES), handle));
    OUT_OF_RANGE(flush, MPI_Put(operands, 2, MPI_INT64_T, AT(*window, TARGET, 0), 1, backwards, handle));
    OUT_OF_RANGE(flush, MPI_Accumulate(operands, 2, MPI_INT64_T, AT(*window, TARGET, 0), 1, wide, MPI_SUM, handle));
    OUT_OF_RANGE(unlock, put_word(window, operands, TARGET, WINDOW_BYTES));
    MPI_Type_free(&backwards);
    MPI_Type_free(&wide);
}

static void access_outside_an_epoch(const Window *window)
{
    MPI_Win handle = window->handle;
    int self = 0, is_over;
#define UNSYNCHRONISED(call) REFUSED(call, MPI_ERR_RMA_SYNC, "epoch")
    UNSYNCHRONISED(put_word(window, operands, TARGET, 0));
    UNSYNCHRONISED(get_word(window, results, TARGET, 0));
    UNSYNCHRONISED(MPI_Accumulate(operands, 1, MPI_INT64_T, WORDS_AT(0, 1), MPI_SUM, handle));
    UNSYNCHRONISED(MPI_Fetch_and_op(operands, results, MPI_INT64_T, AT(*window, TARGET, 0), MPI_SUM, handle));
    UNSYNCHRONISED(MPI_Win_unlock(TARGET, handle));
    UNSYNCHRONISED(MPI_Win_unlock_all(handle));
    UNSYNCHRONISED(MPI_Win_flush(TARGET, handle));
    UNSYNCHRONISED(MPI_Win_flush_all(handle));
    UNSYNCHRONISED(MPI_Win_flush_local(TARGET, handle));
    UNSYNCHRONISED(MPI_Win_complete(handle));
    UNSYNCHRONISED(MPI_Win_wait(handle));
    UNSYNCHRONISED(MPI_Win_test(handle, &is_over));

    ACCEPTED(MPI_Win_lock(MPI_LOCK_SHARED, self, 0, handle));
    UNSYNCHRONISED(put_word(window, operands, TARGET, 0));
    UNSYNCHRONISED(MPI_Win_lock(MPI_LOCK_SHARED, self, 0, handle));
    UNSYNCHRONISED(MPI_Win_lock_all(0, handle));
    UNSYNCHRONISED(MPI_Win_free(&handle));
    ACCEPTED(MPI_Win_unlock(self, handle));

    ACCEPTED(MPI_Win_lock_all(0, handle));
    UNSYNCHRONISED(MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, handle));
    ACCEPTED(MPI_Win_unlock_all(handle));

    ACCEPTED(post_to(handle, 1, &self, 0));
    ACCEPTED(start_on(handle, 1, &self, 0));
    UNSYNCHRONISED(put_word(window, operands, TARGET, 0));
    UNSYNCHRONISED(MPI_Win_free(&handle));
    ACCEPTED(MPI_Win_complete(handle));
    ACCEPTED(MPI_Win_wait(handle));
}

/* A fence that a lock follows has opened no epoch. */
static void access_after_a_fence_and_a_lock(const Window *window)
{
    MPI_Win_fence(0, window->handle);
    if (rank == 0) {
        ACCEPTED(MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->handle));
        ACCEPTED(MPI_Win_unlock(TARGET, window->handle));
        UNSYNCHRONISED(put_word(window, operands, TARGET, 0));
    }
    MPI_Barrier(WORLD);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
}

static void never_called(void *from, void *into, int *count, MPI_Datatype *type)
{
    FAIL("a user's operation ran on %p and %p, with %d of %p", from, into, *count, (void *)type);
}

static void pass_wrong_arguments(const Window *window)
{
    MPI_Win handle = window->handle;
    MPI_Datatype derived = two_words(1);
    MPI_Op own;
    MPI_Op_create(never_called, true, &own);
    MPI_Win_lock_all(0, handle);
#define START AT(*window, TARGET, 0)
    REFUSED(MPI_Fetch_and_op(operands, results, MPI_DOUBLE, START, MPI_BXOR, handle), MPI_ERR_OP, "");
    REFUSED(MPI_Fetch_and_op(operands, results, MPI_INT, START, own, handle), MPI_ERR_OP, "");
    REFUSED(MPI_Put(operands, 2, MPI_INT64_T, WORDS_AT(0, 1), handle), MPI_ERR_TYPE, "");
    REFUSED(MPI_Get(results, 1, MPI_INT64_T, WORDS_AT(0, 2), handle), MPI_ERR_TYPE, "");
    REFUSED(MPI_Accumulate(operands, 2, MPI_INT64_T, WORDS_AT(0, 1), MPI_SUM, handle), MPI_ERR_TYPE, "");
    REFUSED(MPI_Compare_and_swap(operands, operands, results, MPI_DOUBLE, START, handle), MPI_ERR_TYPE, "");
    REFUSED(MPI_Compare_and_swap(operands, operands, results, derived, START, handle), MPI_ERR_TYPE, "");
    REFUSED(MPI_Win_flush(size, handle), MPI_ERR_RANK, "");
    REFUSED(MPI_Win_flush_local(size, handle), MPI_ERR_RANK, "");
    ACCEPTED(MPI_Win_flush(MPI_PROC_NULL, handle));
    ACCEPTED(MPI_Win_flush_local(MPI_PROC_NULL, handle));
    ACCEPTED(MPI_Win_unlock_all(handle));
    MPI_Op_free(&own);
    MPI_Type_free(&derived);
}

static void misuse_regions(const Window *window)
{
    MPI_Win handle = window->handle;
    uint8_t *base = window->base, *part;
    MPI_Aint len;
    int unit;
    if (!is_dynamic(window->flavor)) {
        REFUSED(MPI_Win_attach(handle, results, sizeof results), MPI_ERR_RMA_FLAVOR, "");
        return;
    }
    REFUSED(MPI_Win_shared_query(handle, 0, &len, &unit, &part), MPI_ERR_RMA_FLAVOR, "");
    REFUSED(MPI_Win_attach(handle, base - 8, 9), MPI_ERR_RMA_ATTACH, "overlaps");
    REFUSED(MPI_Win_attach(handle, base + WINDOW_BYTES - 1, 8), MPI_ERR_RMA_ATTACH, "overlaps");
    REFUSED(MPI_Win_attach(handle, base - 8, WINDOW_BYTES + 16), MPI_ERR_RMA_ATTACH, "overlaps");
    REFUSED(MPI_Win_detach(handle, base + 8), MPI_ERR_RMA_RANGE, "");
    ACCEPTED(MPI_Win_attach(handle, base - 8, 8));
    ACCEPTED(MPI_Win_detach(handle, base - 8));
    REFUSED(MPI_Win_detach(handle, base - 8), MPI_ERR_RMA_RANGE, "");
}

/* Collective. */
static void access_outside_the_window_between_fences(const Window *window)
{
    ACCEPTED(MPI_Win_fence(0, window->handle));
    if (rank == 0) {
        OUT_OF_RANGE(fence, put_word(window, operands, TARGET, WINDOW_BYTES));
        UNSYNCHRONISED(put_word(window, operands, TARGET, 0));
    } else {
        ACCEPTED(fence(window));
    }
}

/* Collective. The origin has used the region before. */
static void access_a_detached_region(const Window *window)
{
    if (rank == TARGET)
        ACCEPTED(MPI_Win_detach(window->handle, window->base));
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->handle);
        OUT_OF_RANGE(unlock, put_word(window, operands, TARGET, 0));
    }
    MPI_Barrier(WORLD);
    if (rank == TARGET)
        ACCEPTED(MPI_Win_attach(window->handle, window->base, window->len));
}

/* Collective. */
static void read_the_last_word(const Window *window)
{
    int64_t word;
    ACCEPTED(MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window->handle));
    ACCEPTED(get_word(window, &word, TARGET, WINDOW_BYTES - sizeof word));
    ACCEPTED(unlock(window));
    CHECK_UNTOUCHED((uint8_t *)&word, sizeof word);
    MPI_Barrier(WORLD);
}

static void mistakes_are_refused_and_change_nothing(void)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(count_error, &handler);
    memset(operands, 1, sizeof operands);
    memset(results, UNTOUCHED, sizeof results);
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window(flavor, WINDOW_BYTES);
        MPI_Win_set_errhandler(window.handle, handler);
        memset(window.base, UNTOUCHED, window.len);
        MPI_Barrier(WORLD);
        if (rank == 0) {
            access_outside_an_epoch(&window);
            access_outside_the_window(&window);
            pass_wrong_arguments(&window);
            misuse_regions(&window);
        }
        MPI_Barrier(WORLD);
        access_after_a_fence_and_a_lock(&window);
        access_outside_the_window_between_fences(&window);
        MPI_Barrier(WORLD);
        read_the_last_word(&window);
        if (is_dynamic(flavor))
            access_a_detached_region(&window);
        CHECK_UNTOUCHED(window.base, window.len);
        CHECK_UNTOUCHED((uint8_t *)results, sizeof results);
        pass_a_word_round(&window, flavor);
        close_window(&window);
    }
    MPI_Errhandler_free(&handler);
}

/* A window's handler starts as the fatal one, whatever its communicator has. */
static void a_mistake_ends_the_job(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    Window window = open_window(ALLOCATED, TINY);
    MPI_Win_lock_all(0, window.handle);
    if (rank == 0) {
        put_word(&window, operands, TARGET, TINY);
        FAIL("the call returned");
    }
    MPI_Barrier(WORLD);
}

/* Lost peers */

enum { ORIGIN, VICTIM, OWNER };

/* A window is used once after the loss, since an error may leave it in any state. */
typedef enum { HELD_FROM_ORIGIN, HELD_FROM_OWNER, FENCED, FLUSHED, UNLOCKED, USES } Use;

static const Flavor LOSING_FLAVORS[] = {CREATED, ALLOCATED};

/* Any of these calls may be the one that takes the lock. */
static int read_under_lock(const Window *window, int target)
{
    static int64_t word;
    int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
    if (code == MPI_SUCCESS)
        code = get_word(window, &word, target, 0);
    return code == MPI_SUCCESS ? MPI_Win_unlock(target, window->handle) : code;
}

static void hold_the_lock_of(const Window *window, int target)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->handle);
    update_word(window, MPI_SUM, 1, target, 0);
}

static void open_windows_to_lose(Window windows[][USES])
{
    for (int i = 0; i < COUNT_OF(LOSING_FLAVORS); i++) {
        for (Use use = 0; use < USES; use++) {
            Window *window = &windows[i][use];
            *window = open_window(LOSING_FLAVORS[i], TINY);
            if (rank == VICTIM && use <= HELD_FROM_OWNER)
                hold_the_lock_of(window, OWNER);
            if (rank == ORIGIN && use == FLUSHED)
                hold_the_lock_of(window, VICTIM);
            if (use == FENCED)
                MPI_Win_fence(0, window->handle);
            MPI_Win_set_errhandler(window->handle, MPI_ERRORS_RETURN);
        }
    }
    MPI_Barrier(WORLD);
}

/* The first call is the one that has to notice the loss. */
static void fail_for_want_of_the_victim(Window windows[][USES], bool shares_memory)
{
    for (int i = COUNT_OF(LOSING_FLAVORS) - 1; i >= 0; i--) {
        const Window *set = windows[i];
        STEP("%s", FLAVOR_NAMES[LOSING_FLAVORS[i]]);
        CHECK(read_under_lock(&set[rank == ORIGIN ? HELD_FROM_ORIGIN : HELD_FROM_OWNER], OWNER) != MPI_SUCCESS);
        CHECK(MPI_Win_fence(0, set[FENCED].handle) != MPI_SUCCESS);
        /* Loads and stores do not need the process whose memory it was. */
        if (rank != ORIGIN || (shares_memory && LOSING_FLAVORS[i] == ALLOCATED))
            continue;
        CHECK(put_word(&set[FLUSHED], operands, VICTIM, 0) != MPI_SUCCESS ||
              MPI_Win_flush(VICTIM, set[FLUSHED].handle) != MPI_SUCCESS);
        CHECK(read_under_lock(&set[UNLOCKED], VICTIM) != MPI_SUCCESS);
    }
    puts("the calls failed");
    fflush(stdout);
    announce("failed", rank);
}

static void await_both_survivors(void)
{
    await("failed", ORIGIN);
    await("failed", OWNER);
}

/* mpirun's exit status says nothing once a rank has died, and MPI_Finalize would wait for it. */
static void a_peer_is_killed(void)
{
    Window windows[COUNT_OF(LOSING_FLAVORS)][USES];
    open_windows_to_lose(windows);
    meet("ready");
    if (rank == VICTIM)
        raise(SIGKILL);
    fail_for_want_of_the_victim(windows, true);
    await_both_survivors();
    _exit(0);
}

/* Argument: the command that cuts the victim off. MPI_Finalize finds the windows open. */
static void a_peer_is_cut_off(void)
{
    Window windows[COUNT_OF(LOSING_FLAVORS)][USES];
    open_windows_to_lose(windows);
    meet("ready");
    if (rank == ORIGIN)
        cause_fault(NULL);
    await("fault", 0);
    if (rank != VICTIM)
        fail_for_want_of_the_victim(windows, false);
    await_both_survivors();
}

/* Stalls */

/* Rank 0 holds two of rank 1's locks, and stays outside MPI until the test has read the reports. */
static void a_holder_stays_away(void)
{
    enum { HOLDER, FENCER, FIRST_WAITER };
    Window halo = open_window(ALLOCATED, TINY), locked[] = {open_window(CREATED, TINY), open_window(ALLOCATED, TINY)};
    MPI_Win_set_name(halo.handle, "halo");
    MPI_Win_set_name(locked[0].handle, "ledger");
    MPI_Win_set_name(locked[1].handle, "queue");
    for (int i = 0; rank == HOLDER && i < COUNT_OF(locked); i++)
        hold_the_lock_of(&locked[i], FENCER);
    MPI_Barrier(WORLD);
    if (rank == HOLDER) {
        await("reported", 0);
        for (int i = 0; i < COUNT_OF(locked); i++)
            MPI_Win_unlock(FENCER, locked[i].handle);
    } else if (rank >= FIRST_WAITER) {
        read_under_lock(&locked[rank - FIRST_WAITER], FENCER);
    }
    pass_a_word_round(&halo, 0);
    close_window(&halo);
    for (int i = 0; i < COUNT_OF(locked); i++)
        close_window(&locked[i]);
}

CASES(CASE(mistakes_are_refused_and_change_nothing), CASE(a_mistake_ends_the_job), CASE(a_peer_is_killed),
      CASE(a_peer_is_cut_off), CASE(a_holder_stays_away))
