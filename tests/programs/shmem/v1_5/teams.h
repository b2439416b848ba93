/* Making teams, and asking about them. */
#include "common.h"

static int place_of(Team team, int pe)
{
    for (int i = 0; i < team.count; i++)
        if (team.pes[i] == pe)
            return i;
    return -1;
}

static void check_translations(Team from, Team to)
{
    for (int i = -1; i <= from.count; i++) {
        bool is_known = from.me >= 0 && to.me >= 0 && i >= 0 && i < from.count;
        CHECK_EQ(shmem_team_translate_pe(from.handle, i, to.handle),
                 is_known ? place_of(to, from.pes[i]) : -1);
    }
}

/* Collective over the members, who also tell each other who they are. */
static void check_team(Team team)
{
    static int own, all[MAX_PES];
    CHECK_EQ(shmem_team_my_pe(team.handle), team.me);
    CHECK_EQ(shmem_team_n_pes(team.handle), team.me < 0 ? -1 : team.count);
    check_translations(team, world_team());
    check_translations(world_team(), team);
    if (team.me < 0)
        return;
    own = rank;
    shmem_team_sync(team.handle);
    CHECK_EQ(shmem_int_fcollect(team.handle, all, &own, 1), 0);
    CHECK(memcmp(all, team.pes, team.count * sizeof own) == 0);
}

static void predefined_teams(void)
{
    Team shared = shared_team();
    CHECK(SHMEM_TEAM_WORLD != SHMEM_TEAM_INVALID && SHMEM_TEAM_SHARED != SHMEM_TEAM_INVALID);
    check_team(world_team());
    check_team(shared);
    void *heap = place_at(HEAP).base;
    for (int pe = 0; pe < size; pe++)
        CHECK_EQ(shmem_ptr(heap, pe) != NULL, place_of(shared, pe) >= 0);
}

static void every_strided_split(void)
{
    for (int start = 0; start < size; start++)
        for (int stride = -3; stride <= 3; stride++)
            for (int count = 1, last = start; last >= 0 && last < size && (stride || count == 1);
                 count++, last += stride) {
                STEP("start %d, stride %d, size %d", start, stride, count);
                Team team = split(world_team(), start, stride, count);
                check_team(team);
                shmem_team_destroy(team.handle);
            }
}

static void check_grid(Team parent, int width)
{
    int x = parent.me % width, first = parent.me - x, left = parent.count - first;
    Team row = part_of(parent, first, 1, left < width ? left : width);
    Team column = part_of(parent, x, width, (parent.count - x - 1) / width + 1);
    CHECK_EQ(shmem_team_split_2d(parent.handle, width, NULL, 0, &row.handle, NULL, 0, &column.handle), 0);
    check_team(row);
    check_team(column);
    check_translations(row, column);
    shmem_team_destroy(row.handle);
    shmem_team_destroy(column.handle);
}

static void every_grid(void)
{
    for (int width = 1; width <= size + 1; width++) {
        STEP("xrange %d", width);
        check_grid(world_team(), width);
    }
    check_grid(world_team(), INT32_MAX);
}

/* Parents go first, which their children must survive. */
static void splits_of_splits(void)
{
    const Team roots[] = {split(shared_team(), 0, 1, shared_team().count), contrary_team()};
    for (int i = 0; i < COUNT_OF(roots); i++)
        for (Team parent = roots[i]; parent.me >= 0;) {
            check_grid(parent, 2);
            Team child = split(parent, parent.count - 1, -2, (parent.count + 1) / 2);
            check_translations(child, parent);
            shmem_team_destroy(parent.handle);
            check_team(child);
            if (parent.count == 1) {
                shmem_team_destroy(child.handle);
                break;
            }
            parent = child;
        }
}

static int reserved_contexts(shmem_team_t team)
{
    shmem_team_config_t config = {-7};
    CHECK_EQ(shmem_team_get_config(team, 0, &config), 0);
    CHECK_EQ(config.num_contexts, -7);
    CHECK_EQ(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config), 0);
    shmem_team_destroy(team);
    return config.num_contexts;
}

static void teams_keep_their_configuration(void)
{
    const long mask = SHMEM_TEAM_NUM_CONTEXTS;
    const shmem_team_config_t three = {3}, five = {5};
    shmem_team_t a, b;
    CHECK_EQ(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, size, &three, mask, &a), 0);
    CHECK_EQ(shmem_team_split_strided(a, 0, 1, size, &three, 0, &b), 0);
    CHECK_EQ(reserved_contexts(a), 3);
    CHECK_EQ(reserved_contexts(b), 0);
    CHECK_EQ(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, &three, mask, &a, &five, mask, &b), 0);
    CHECK_EQ(reserved_contexts(a), 3);
    CHECK_EQ(reserved_contexts(b), 5);
}

static void bad_splits_and_the_invalid_team_give_errors(void)
{
    const int triplets[][3] = {
        {-1, 1, 1}, {size, 1, 1}, {0, 1, 0}, {0, 1, -1}, {0, 1, size + 1}, {0, size, 2},
        {0, -1, 2}, {0, 0, 2}, {0, 1 << 16, (1 << 16) + 1}, {0, INT32_MIN, INT32_MIN},
    };
    shmem_team_t a, b;
#define FAILS(call, team) (team = SHMEM_TEAM_WORLD, CHECK((call) != 0), CHECK(team == SHMEM_TEAM_INVALID))
    for (int i = 0; i < COUNT_OF(triplets); i++) {
        const int *t = triplets[i];
        STEP("triplet %d", i);
        FAILS(shmem_team_split_strided(SHMEM_TEAM_WORLD, t[0], t[1], t[2], NULL, 0, &a), a);
    }
    FAILS(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &a), a);
    FAILS(shmem_team_split_2d(SHMEM_TEAM_INVALID, 1, NULL, 0, &a, NULL, 0, &b), a);
    FAILS(shmem_team_split_2d(SHMEM_TEAM_WORLD, 0, NULL, 0, &a, NULL, 0, &b), b);
    FAILS(shmem_ctx_get_team(SHMEM_CTX_INVALID, &a), a);
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    CHECK(shmem_team_get_config(SHMEM_TEAM_INVALID, 0, &(shmem_team_config_t){0}) != 0);
    shmem_team_destroy(SHMEM_TEAM_INVALID);
    shmem_ctx_destroy(SHMEM_CTX_INVALID);
    check_team(world_team());
}

static void many_teams_at_once(void)
{
    Team teams[300];
    for (int i = 0; i < COUNT_OF(teams); i++)
        teams[i] = split(world_team(), i % size, 1, size - i % size);
    for (int i = COUNT_OF(teams) - 1; i >= 0; i--) {
        if (i % 7 == 0)
            check_team(teams[i]);
        shmem_team_destroy(teams[i].handle);
    }
}
