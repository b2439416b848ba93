/* Sharing static data keeps its contents, and costs nothing for the pages that are unused. */
#include "common.h"

enum { HUGE = 512 * MIB, TABLE = 5000 };

long initialised = 1234567;
static long table[TABLE] = {[0] = 1, [TABLE / 2] = 2, [TABLE - 1] = 3};
/* The loader writes this in a PIE. */
long *volatile relocated = &table[TABLE / 2];
uint8_t huge[HUGE];

static const size_t WRITTEN_EARLY[] = {0, 4095, HUGE / 2 + 17, HUGE - 1};

static void write_and_start(void)
{
    for (int i = 0; i < COUNT_OF(WRITTEN_EARLY); i++)
        huge[WRITTEN_EARLY[i]] = i + 1;
    table[1] = 4;
    shmem_init();
}

static void contents_survive_start_up(void)
{
    CHECK(relocated == &table[TABLE / 2]);
    for (int pe = 0; pe < size; pe++) {
        STEP("PE %d", pe);
        long seen[TABLE], expected[TABLE] = {1, 4, [TABLE / 2] = 2, [TABLE - 1] = 3};
        CHECK_EQ(shmem_long_g(&initialised, pe), 1234567);
        shmem_long_get(seen, table, TABLE, pe);
        CHECK(memcmp(seen, expected, sizeof seen) == 0);
        for (int i = 0; i < COUNT_OF(WRITTEN_EARLY); i++)
            CHECK_EQ(shmem_uint8_g(&huge[WRITTEN_EARLY[i]], pe), i + 1);
        CHECK_EQ(shmem_uint8_g(&huge[HUGE / 4], pe), 0);
        shmem_char_g(before_static_end(1), pe);
    }
}

static void every_kind_of_variable_is_symmetric(void)
{
    static long in_a_function;
    check_reachable(&initialised, sizeof initialised);
    check_reachable(&in_a_function, sizeof in_a_function);
    check_reachable(table, sizeof table);
    check_reachable(huge, MEDIUM);
    check_reachable(huge + HUGE - MEDIUM, MEDIUM);
}

static void system_calls_write_where_peers_read(void)
{
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    CHECK_EQ(write(ends[1], &rank, sizeof rank), sizeof rank);
    CHECK_EQ(read(ends[0], huge + HUGE / 8, sizeof rank), sizeof rank);
    shmem_barrier_all();
    int seen;
    shmem_getmem(&seen, huge + HUGE / 8, sizeof seen, next);
    CHECK_EQ(seen, next);
}

/* A pointer is good for its whole variable. The arguments are as for `heap.c`. */
static void pointers_reach_whole_variables(void)
{
    static long small[TABLE];
    for (int i = 0; i < TABLE; i++)
        small[i] = rank * TABLE + i;
    shmem_barrier_all();
    long *middle = shmem_ptr(&small[TABLE / 2], next), *single = shmem_ptr(&initialised, next);
    const char *sharing = case_args[STATIC];
    CHECK_EQ(middle && single, sharing[rank] != '-' && sharing[rank] == sharing[next]);
    for (int i = 0; middle && i < TABLE; i++)
        CHECK_EQ(middle[i - TABLE / 2], next * TABLE + i);
    if (single)
        *single = rank;
    else
        shmem_long_p(&initialised, rank, next);
    shmem_barrier_all();
    CHECK_EQ(initialised, prev);
}

static void unused_pages_take_no_memory(void)
{
    CHECK(committed_bytes() < HUGE / 4);
}

SHMEM_CASES_AFTER(write_and_start(), CASE(contents_survive_start_up),
                  CASE(every_kind_of_variable_is_symmetric),
                  CASE(system_calls_write_where_peers_read), CASE(pointers_reach_whole_variables),
                  CASE(unused_pages_take_no_memory))
