/* The standard's types, and teams beside what they should be. */
#ifndef V1_5_COMMON_H
#define V1_5_COMMON_H

#include "../common.h"

#define WAITED_TYPES(X) \
    X(short, short) X(int, int) X(long, long) X(longlong, long long) X(ushort, unsigned short) \
    X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) X(int32, int32_t) \
    X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define RMA_TYPES(X) \
    WAITED_TYPES(X) X(char, char) X(schar, signed char) X(uchar, unsigned char) X(int8, int8_t) \
    X(int16, int16_t) X(uint8, uint8_t) X(uint16, uint16_t) X(float, float) X(double, double) \
    X(longdouble, long double)

enum { MAX_PES = 32 };

typedef struct {
    shmem_team_t handle;
    /* `me` is -1 on a PE outside the team. */
    int count, me, pes[MAX_PES];
} Team;

static inline Team with_member(Team team, int pe)
{
    if (pe == rank)
        team.me = team.count;
    team.pes[team.count++] = pe;
    return team;
}

static inline Team world_team(void)
{
    CHECK(size <= MAX_PES);
    Team team = {.handle = SHMEM_TEAM_WORLD, .me = -1};
    for (int pe = 0; pe < size; pe++)
        team = with_member(team, pe);
    return team;
}

static inline Team shared_team(void)
{
    const char *labels = case_args[0];
    Team team = {.handle = SHMEM_TEAM_SHARED, .me = -1};
    for (int pe = 0; pe < size; pe++)
        if (pe == rank || (labels[pe] == labels[rank] && labels[pe] != '-'))
            team = with_member(team, pe);
    return team;
}

static inline Team part_of(Team parent, int start, int stride, int count)
{
    Team team = {.me = -1};
    for (int i = 0; i < count; i++)
        team = with_member(team, parent.pes[start + i * stride]);
    return team;
}

static inline Team split(Team parent, int start, int stride, int count)
{
    Team team = part_of(parent, start, stride, count);
    CHECK_EQ(shmem_team_split_strided(parent.handle, start, stride, count, NULL, 0, &team.handle), 0);
    CHECK_EQ(team.handle != SHMEM_TEAM_INVALID, team.me >= 0);
    return team;
}

/* Every PE but the first, backwards: its numbers are as unlike the world's as they can be. */
static inline Team contrary_team(void)
{
    return split(world_team(), size - 1, -1, size > 1 ? size - 1 : 1);
}

/* Only members call `run`. With 8 PEs the teams have 8, 7, 6, 5, 4, 3 and 2 members. */
static inline void on_each_place_and_team(void (*run)(Place, Team))
{
    Team world = world_team();
    const Team teams[] = {
        world,
        shared_team(),
        contrary_team(),
        split(world, 0, 1, (3 * size + 3) / 4),
        split(world, size / 3, 1, (5 * size + 3) / 8),
        split(world, 0, 2, (size + 1) / 2),
        split(world, size - 1, -3, (size + 2) / 3),
        split(world, 0, 4, (size + 3) / 4),
    };
    FOR_EACH_PLACE(place)
        for (int i = 0; i < COUNT_OF(teams); i++) {
            STEP("%s, team %d", place.name, i);
            shmem_barrier_all();
            if (teams[i].me >= 0)
                run(place, teams[i]);
        }
    shmem_barrier_all();
    for (int i = 2; i < COUNT_OF(teams); i++)
        shmem_team_destroy(teams[i].handle);
}

/* For cases that are about types, and not about the shapes of teams. */
static inline void on_each_place_and_a_team(void (*run)(Place, Team))
{
    Team team = split(world_team(), size - 1, -1, size);
    FOR_EACH_PLACE(place) {
        shmem_barrier_all();
        run(place, team);
    }
    shmem_barrier_all();
    shmem_team_destroy(team.handle);
}

#endif
