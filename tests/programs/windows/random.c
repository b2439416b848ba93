/* Random legal epochs on random windows, against a serial model. */
#include "../hosts/lab.h"
#include "plots.h"

#include <inttypes.h>

enum { EPOCHS_OF_A_WINDOW = 10, EVERY_TARGET = -1 };

static uint64_t seed;
static int most_bytes;

/* The window under test */

static Window window;
static int window_number, me, members;
/* The window's members, for the test's own barriers. */
static MPI_Comm company;
static Area areas[MOST_MEMBERS * MOST_AREAS];
static int area_count;
static Script script;

static size_t any_length(void)
{
    int bounds[] = {1, 100, 5 * KIB, 5 * KIB, most_bytes / 16, most_bytes / 16};
    int kind = below(&common_dice, COUNT_OF(bounds) + 1);
    return kind < COUNT_OF(bounds) ? below(&common_dice, bounds[kind]) : most_bytes - below(&common_dice, 100);
}

/* The first area of each member is its part of the window. Only a dynamic one has more. */
static void draw_areas(Flavor flavor)
{
    static const int UNITS[] = {1, 1, 2, 3, 4, 8, 8, 24};
    area_count = is_dynamic(flavor) ? members * (1 + below(&common_dice, MOST_AREAS)) : members;
    for (int i = 0; i < area_count; i++) {
        Area *area = &areas[i];
        *area = (Area){.owner = i % members, .len = any_length()};
        if (i >= members)
            area->len = 1 + area->len / 16;
        area->unit = is_dynamic(flavor) ? 1 : UNITS[below(&common_dice, COUNT_OF(UNITS))];
        area->model = malloc(area->len + 1);
        CHECK(area->model != NULL);
        fill(area->model, area->len, common_dice++);
    }
}

static Flavor memory_of_region(int index)
{
    return index / members % 2 ? DYNAMIC : DYNAMIC_ON_ALLOC_MEM;
}

static void open_any_window(Flavor flavor)
{
    int order[MOST_MEMBERS] = {0};
    MPI_Comm parent = flavor == SHARED ? ranks_of_this_host() : WORLD, comm;
    shuffle(&common_dice, order, size);
    MPI_Comm_split(parent, 0, order[rank], &company);
    if (parent != WORLD)
        MPI_Comm_free(&parent);
    MPI_Comm_rank(company, &me);
    MPI_Comm_size(company, &members);
    draw_areas(flavor);

    MPI_Info info;
    MPI_Info_create(&info);
    if (flavor == SHARED && below(&common_dice, 2))
        MPI_Info_set(info, "alloc_shared_noncontig", "true");
    bool mixes_memory = below(&common_dice, 2);
    if (brings_own_memory(flavor) && mixes_memory && me % 2)
        flavor += is_on_alloc_mem(flavor) ? -1 : 1;
    MPI_Comm_dup(company, &comm);
    window = open_window_on(comm, flavor, areas[me].len, areas[me].unit, info);
    MPI_Comm_free(&comm);
    MPI_Info_free(&info);

    for (int i = 0; i < area_count; i++) {
        Area *area = &areas[i];
        if (i == me) {
            area->memory = area->len > 0 ? window.base : NULL;
        } else if (area->owner == me) {
            area->memory = take_memory(memory_of_region(i), area->len);
            MPI_Win_attach(window.handle, area->memory, area->len);
            MPI_Get_address(area->memory, &area->start);
        }
        if (area->memory)
            memcpy(area->memory, area->model, area->len);
        if (i < members)
            area->start = window.starts[i];
        else
            MPI_Bcast(&area->start, 1, MPI_AINT, area->owner, company);
    }
}

static void close_the_window(void)
{
    close_window(&window);
    for (int i = 0; i < area_count; i++) {
        if (i >= members && areas[i].memory)
            return_memory(memory_of_region(i), areas[i].memory, areas[i].len);
        free(areas[i].model);
    }
    MPI_Comm_free(&company);
}

/* What all kinds of epoch share */

/* Who may access whom, by origin and target. */
static bool reaches[MOST_MEMBERS][MOST_MEMBERS];

static void draw_script(bool may_flush)
{
    int odds = below(&common_dice, 3) == 0 ? 2 : 8;
    script.me = me;
    script.may_flush = may_flush;
    script.plot_count = script.access_count = script.drawn = 0;
    for (int target = 0; target < members; target++) {
        int origins[MOST_MEMBERS], count = 0;
        for (int origin = 0; origin < members; origin++)
            if ((reaches[origin][target] = below(&common_dice, odds) != 0))
                origins[count++] = origin;
        for (int i = target; i < area_count; i += members)
            draw_for_area(&script, &areas[i], origins, count);
    }
}

/* Lists this member's targets or origins, in any order. */
static int list_partners(int *list, bool wants_targets)
{
    int order[MOST_MEMBERS] = {0}, count = 0;
    shuffle(&own_dice, order, members);
    for (int i = 0; i < members; i++)
        if (wants_targets ? reaches[me][order[i]] : reaches[order[i]][me])
            list[count++] = order[i];
    return count;
}

/* Plain stores by the owners, which the next accesses must see. */
static void store_locally(void)
{
    for (Area *area = areas; area < areas + area_count; area++) {
        size_t from = below(&common_dice, area->len + 1), len = area->len - from < 200 ? area->len - from : 200;
        fill(area->model + from, len, common_dice++);
        if (area->memory)
            memcpy(area->memory + from, area->model + from, len);
    }
}

static void check_own_memory(void)
{
    for (int i = 0; i < script.plot_count; i++)
        clear_padding(&script.plots[i]);
    for (int i = 0; i < area_count; i++)
        check_area(&script, &areas[i]);
}

static void retire_accesses_to(int target)
{
    for (Access *access = script.accesses; access < script.accesses + script.access_count; access++)
        if (access->is_pending && (target == EVERY_TARGET || access->target == target))
            retire(access);
}

static void flush(int target, bool is_local)
{
    if (below(&own_dice, 3) == 0) {
        (is_local ? MPI_Win_flush_local_all : MPI_Win_flush_all)(window.handle);
        retire_accesses_to(EVERY_TARGET);
    } else {
        (is_local ? MPI_Win_flush_local : MPI_Win_flush)(target, window.handle);
        retire_accesses_to(target);
    }
}

static void issue_in_passive_epoch(Access *access)
{
    if (access->follows_flush)
        flush(access->target, false);
    issue(access, window.handle, !takes_one_element(access->call) && below(&own_dice, 3) == 0);
    int sequel = below(&own_dice, 12);
    if (sequel < 2) {
        flush(access->target, sequel == 0);
    } else if (sequel == 2) {
        MPI_Win_sync(window.handle);
    } else if (sequel < 8 && access->request != MPI_REQUEST_NULL) {
        for (int is_done = sequel % 2; !is_done;)
            MPI_Test(&access->request, &is_done, MPI_STATUS_IGNORE);
        MPI_Wait(&access->request, MPI_STATUS_IGNORE);
        retire(access);
    }
}

/* Those to different targets are interleaved. */
static void issue_accesses_to(int only_target)
{
    int cursors[MOST_MEMBERS] = {0}, left = 0;
    for (int i = 0; i < script.access_count; i++)
        left += only_target == EVERY_TARGET || script.accesses[i].target == only_target;
    while (left > 0) {
        int target = only_target == EVERY_TARGET ? below(&own_dice, members) : only_target;
        int *cursor = &cursors[target];
        while (*cursor < script.access_count && script.accesses[*cursor].target != target)
            ++*cursor;
        if (*cursor == script.access_count)
            continue;
        Access *access = &script.accesses[(*cursor)++];
        if (script.may_flush)
            issue_in_passive_epoch(access);
        else
            issue(access, window.handle, false);
        left--;
    }
}

/* The kinds of epoch. Those with an active target have no barrier, which could hide a fault. */

static int maybe(uint64_t *dice, int assertion)
{
    return below(dice, 2) ? assertion : 0;
}

static bool is_own_memory_left_alone(void)
{
    for (int origin = 0; origin < members; origin++)
        if (reaches[origin][me])
            return false;
    return true;
}

/* A fence in the middle ends one epoch and begins the next, whose accesses may conflict with its. */
static void run_fence_epochs(void)
{
    store_locally();
    draw_script(false);
    int assertions = maybe(&common_dice, MPI_MODE_NOPRECEDE);
    MPI_Win_fence(assertions | (is_own_memory_left_alone() ? MPI_MODE_NOPUT : 0), window.handle);
    for (bool goes_on = true; goes_on;) {
        issue_accesses_to(EVERY_TARGET);
        goes_on = below(&common_dice, 2);
        for (int i = 0; i < script.plot_count; i++)
            goes_on &= !has_loose_padding(&script.plots[i]);
        assertions = goes_on ? 0 : maybe(&common_dice, MPI_MODE_NOSUCCEED);
        MPI_Win_fence(assertions | maybe(&own_dice, MPI_MODE_NOSTORE), window.handle);
        retire_accesses_to(EVERY_TARGET);
        if (goes_on)
            draw_script(false);
    }
    check_own_memory();
}

static void run_post_and_start_epoch(void)
{
    int partners[MOST_MEMBERS], no_check = below(&common_dice, 4) == 0 ? MPI_MODE_NOCHECK : 0;
    store_locally();
    draw_script(false);
    int no_put = is_own_memory_left_alone() ? MPI_MODE_NOPUT : 0;
    post_to(window.handle, list_partners(partners, false), partners, no_check | no_put);
    if (no_check)
        MPI_Barrier(company);
    start_on(window.handle, list_partners(partners, true), partners, no_check);
    issue_accesses_to(EVERY_TARGET);
    MPI_Win_complete(window.handle);
    retire_accesses_to(EVERY_TARGET);
    if (below(&own_dice, 2))
        MPI_Win_wait(window.handle);
    else
        for (int is_over = false; !is_over;)
            MPI_Win_test(window.handle, &is_over);
    check_own_memory();
}

static void under_own_lock(void (*work)(void))
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, window.handle);
    work();
    MPI_Win_unlock(me, window.handle);
}

/* Whoever takes exclusive locks holds one at a time, since several could deadlock. */
static void run_passive_epochs(void)
{
    bool has_exclusive_locks = below(&common_dice, 2);
    int no_check = has_exclusive_locks ? 0 : maybe(&own_dice, MPI_MODE_NOCHECK), targets[MOST_MEMBERS];
    under_own_lock(store_locally);
    draw_script(true);
    int count = list_partners(targets, true);
    MPI_Barrier(company);
    if (below(&own_dice, 3) == 0) {
        MPI_Win_lock_all(no_check, window.handle);
        issue_accesses_to(EVERY_TARGET);
        MPI_Win_unlock_all(window.handle);
        retire_accesses_to(EVERY_TARGET);
    } else if (has_exclusive_locks) {
        for (int i = 0; i < count; i++) {
            MPI_Win_lock(below(&own_dice, 3) ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, targets[i], 0, window.handle);
            issue_accesses_to(targets[i]);
            MPI_Win_unlock(targets[i], window.handle);
            retire_accesses_to(targets[i]);
        }
    } else {
        for (int i = 0; i < count; i++)
            MPI_Win_lock(MPI_LOCK_SHARED, targets[i], no_check, window.handle);
        issue_accesses_to(EVERY_TARGET);
        for (int i = 0; i < count; i++) {
            MPI_Win_unlock(targets[i], window.handle);
            retire_accesses_to(targets[i]);
        }
    }
    MPI_Barrier(company);
    under_own_lock(check_own_memory);
}

static void test_a_window(Flavor flavor)
{
    static const struct { const char *name; void (*run)(void); } KINDS[] = {
        {"fence", run_fence_epochs},
        {"post and start", run_post_and_start_epoch},
        {"locks", run_passive_epochs},
        {"locks", run_passive_epochs},
    };
    common_dice = mix(seed, ++window_number);
    own_dice = mix(common_dice, rank);
    STEP("seed %" PRIu64 ", window %d (%s)", seed, window_number, FLAVOR_NAMES[flavor]);
    /* For a job that hangs, or that an error handler ends. */
    if (rank == 0 && puts(step_text))
        fflush(stdout);
    open_any_window(flavor);
    for (int epoch = 0; epoch < EPOCHS_OF_A_WINDOW; epoch++) {
        int kind = below(&common_dice, COUNT_OF(KINDS));
        STEP("seed %" PRIu64 ", window %d (%s), epoch %d (%s), member %d", seed, window_number,
             FLAVOR_NAMES[flavor], epoch, KINDS[kind].name, me);
        KINDS[kind].run();
    }
    close_the_window();
}

static void begin(const char *seed_text, const char *most_kib)
{
    CHECK(size <= MOST_MEMBERS);
    seed = strtoull(seed_text, NULL, 0);
    most_bytes = atoi(most_kib) * KIB;
    define_record();
}

/* Arguments: the seed, the most KiB of a member, and the number of windows. */
static void epochs_agree_with_a_serial_model(void)
{
    begin(case_args[0], case_args[1]);
    for (int i = 0; i < atoi(case_args[2]); i++)
        test_a_window(i % FLAVORS);
    MPI_Type_free(&elements[0].handle);
}

/* Arguments: the command that causes the fault, the seed, and the most KiB of a member. */
static void epochs_across_a_fault(void)
{
    static const Flavor ACROSS_HOSTS[] = {CREATED, ALLOCATED, DYNAMIC};
    begin(case_args[1], case_args[2]);
    for (int i = 0, last_windows = 3; last_windows > 0; i++) {
        if (rank == 0 && i == 1)
            in_background(cause_fault);
        test_a_window(ACROSS_HOSTS[i % COUNT_OF(ACROSS_HOSTS)]);
        last_windows -= is_announced("fault", 0);
        MPI_Bcast(&last_windows, 1, MPI_INT, 0, WORLD);
    }
    MPI_Type_free(&elements[0].handle);
}

CASES(CASE(epochs_agree_with_a_serial_model), CASE(epochs_across_a_fault))
