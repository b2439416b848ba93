/* What a window says about itself. */
#include "window.h"

static void *attribute(const Window *window, int key)
{
    void *value;
    int is_set;
    MPI_Win_get_attr(window->handle, key, &value, &is_set);
    CHECK(is_set);
    return value;
}

static void check_attributes(void)
{
    static const int FLAVOR_CODES[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_CREATE,  MPI_WIN_FLAVOR_ALLOCATE,
                                       MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_DYNAMIC};
    FOR_EACH_FLAVOR(flavor) {
        Window window = open_window_on(WORLD, flavor, 100 + rank, 2 + rank, MPI_INFO_NULL);
        bool is_empty = is_dynamic(flavor);
        CHECK(attribute(&window, MPI_WIN_BASE) == (is_empty ? MPI_BOTTOM : window.base));
        CHECK_EQ(*(MPI_Aint *)attribute(&window, MPI_WIN_SIZE), is_empty ? 0 : 100 + rank);
        CHECK_EQ(*(int *)attribute(&window, MPI_WIN_DISP_UNIT), is_empty ? 1 : 2 + rank);
        CHECK_EQ(*(int *)attribute(&window, MPI_WIN_CREATE_FLAVOR), FLAVOR_CODES[flavor]);
        CHECK_EQ(*(int *)attribute(&window, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
        close_window(&window);
    }
}

static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static void check_hint(const Window *window, const char *key, const char *expected)
{
    char value[80];
    int is_set;
    MPI_Info info;
    MPI_Win_get_info(window->handle, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &is_set);
    MPI_Info_free(&info);
    if (!is_set || strcmp(value, expected) != 0)
        FAIL("%s is %s, expected %s", key, is_set ? value : "not set", expected);
}

static void check_hints(void)
{
    static const struct { const char *key, *standard, *other; } HINTS[] = {
        {"no_locks", "false", "true"},
        {"accumulate_ordering", "rar,raw,war,waw", "none"},
        {"accumulate_ops", "same_op_no_op", "same_op"},
        {"same_size", "false", "true"},
        {"same_disp_unit", "false", "true"},
        {"alloc_shared_noncontig", "false", "true"},
    };
    FOR_EACH_FLAVOR(flavor) {
        int count = COUNT_OF(HINTS) - (flavor != SHARED);
        MPI_Info info = info_with("no_such_hint", "true");
        for (int i = 0; i < count; i++)
            MPI_Info_set(info, HINTS[i].key, HINTS[i].other);
        Window plain = open_window(flavor, TINY), hinted = open_window_on(WORLD, flavor, TINY, 1, info);
        MPI_Info_free(&info);
        for (int i = 0; i < count; i++) {
            check_hint(&plain, HINTS[i].key, HINTS[i].standard);
            check_hint(&hinted, HINTS[i].key, HINTS[i].other);
        }
        /* A window may ignore it. */
        info = info_with("accumulate_ordering", "none");
        MPI_Win_set_info(plain.handle, info);
        MPI_Info_free(&info);
        pass_a_word_round(&plain, 1);
        pass_a_word_round(&hinted, 2);
        close_window(&plain);
        close_window(&hinted);
    }
}

static void check_alignment(void)
{
    static const char *const ALIGNMENTS[] = {"64", "4096", "1048576"};
    MPI_Comm host = ranks_of_this_host();
    for (int i = 0; i < COUNT_OF(ALIGNMENTS); i++) {
        MPI_Info info = info_with("mpi_minimum_memory_alignment", ALIGNMENTS[i]);
        /* Otherwise the parts could not have padding between them. */
        MPI_Info_set(info, "alloc_shared_noncontig", "true");
        for (Flavor flavor = ALLOCATED; flavor <= SHARED; flavor++) {
            STEP("%s, aligned to %s", FLAVOR_NAMES[flavor], ALIGNMENTS[i]);
            Window window = open_window_on(flavor == SHARED ? host : WORLD, flavor, 9 + rank, 1, info);
            CHECK_EQ((uintptr_t)window.base % atoi(ALIGNMENTS[i]), 0);
            pass_a_word_round(&window, i);
            close_window(&window);
        }
        MPI_Info_free(&info);
    }
    MPI_Comm_free(&host);
}

/* The first member has nothing, and so has every third after it. */
static MPI_Aint length_of_part(int member)
{
    return member % 3 == 0 ? 0 : SHORT + member;
}

static void check_parts_of_a_shared_window(bool is_contiguous)
{
    MPI_Comm host = ranks_of_this_host();
    MPI_Info info = info_with("alloc_shared_noncontig", is_contiguous ? "false" : "true");
    MPI_Aint len;
    int me, members, unit;
    uint8_t *part, *first = NULL, *end = NULL;
    MPI_Comm_rank(host, &me);
    MPI_Comm_size(host, &members);
    Window window = open_window_on(host, SHARED, length_of_part(me), 1 + me, info);
    fill(window.base, window.len, me);
    MPI_Win_fence(0, window.handle);
    for (int member = 0; member < members; member++) {
        STEP("part %d, %s", member, is_contiguous ? "contiguous" : "apart");
        MPI_Win_shared_query(window.handle, member, &len, &unit, &part);
        CHECK_EQ(len, length_of_part(member));
        if (len == 0)
            continue;
        CHECK_EQ(unit, 1 + member);
        CHECK(member != me || part == window.base);
        CHECK(!is_contiguous || end == NULL || part == end);
        CHECK_PAYLOAD(part, len, member);
        first = first ? first : part;
        end = part + len;
    }
    STEP("MPI_PROC_NULL");
    MPI_Win_shared_query(window.handle, MPI_PROC_NULL, &len, &unit, &part);
    CHECK_EQ(len, first ? length_of_part(1) : 0);
    CHECK(first == NULL || (part == first && unit == 2));
    close_window(&window);

    window = open_window_on(host, SHARED, 0, 1, info);
    MPI_Win_shared_query(window.handle, MPI_PROC_NULL, &len, &unit, &part);
    CHECK_EQ(len, 0);
    close_window(&window);
    MPI_Info_free(&info);
    MPI_Comm_free(&host);
}

static void windows_describe_themselves(void)
{
    check_attributes();
    check_parts_of_a_shared_window(true);
    check_parts_of_a_shared_window(false);
    check_hints();
    check_alignment();
}

CASES(CASE(windows_describe_themselves))
