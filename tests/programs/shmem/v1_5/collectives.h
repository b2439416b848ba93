/* The collectives of teams that only move data. */
#include "common.h"

typedef int Gather(shmem_team_t, void *, const void *, size_t);

/* All types' routines are called alike. */
typedef struct {
    const char *name;
    size_t width;
    int (*broadcast)(shmem_team_t, void *, const void *, size_t, int);
    Gather *collect, *fcollect, *alltoall;
    int (*alltoalls)(shmem_team_t, void *, const void *, ptrdiff_t, ptrdiff_t, size_t);
} Mover;

#define MOVER(name, type) \
    {#name, sizeof(type), (void *)shmem_##name##_broadcast, (void *)shmem_##name##_collect, \
     (void *)shmem_##name##_fcollect, (void *)shmem_##name##_alltoall, \
     (void *)shmem_##name##_alltoalls},
static const Mover movers[] = {
    {"mem", 1, shmem_broadcastmem, shmem_collectmem, shmem_fcollectmem, shmem_alltoallmem,
     shmem_alltoallsmem},
    RMA_TYPES(MOVER)
};

typedef struct {
    uint8_t source[PLACE_BYTES / 2], dest[PLACE_BYTES / 2];
} Halves;

static void prepare_halves(Halves *halves, Team team, size_t source_len, size_t dest_len)
{
    fill(halves->source, source_len, rank);
    memset(halves->dest, UNTOUCHED, dest_len + GUARD);
    shmem_team_sync(team.handle);
}

static void check_broadcast(Halves *halves, Team team, const Mover *type, size_t count, int root)
{
    size_t len = count * type->width;
    prepare_halves(halves, team, len, len);
    CHECK_EQ(type->broadcast(team.handle, halves->dest, halves->source, count, root), 0);
    CHECK_PAYLOAD(halves->dest, len, team.pes[root]);
    CHECK_UNTOUCHED(halves->dest + len, GUARD);
    CHECK_PAYLOAD(halves->source, len, rank);
}

/* Without `is_fixed`, the members give all of the count, none of it and half of it in turn. */
static void check_collect(Halves *halves, Team team, const Mover *type, size_t count, bool is_fixed)
{
    size_t counts[MAX_PES], total = 0;
    for (int i = 0; i < team.count; i++)
        total += counts[i] = is_fixed || i % 3 == 0 ? count : i % 3 == 1 ? 0 : count / 2;
    prepare_halves(halves, team, counts[team.me] * type->width, total * type->width);
    Gather *collect = is_fixed ? type->fcollect : type->collect;
    CHECK_EQ(collect(team.handle, halves->dest, halves->source, counts[team.me]), 0);
    uint8_t *part = halves->dest;
    for (int i = 0; i < team.count; part += counts[i++] * type->width)
        CHECK_PAYLOAD(part, counts[i] * type->width, team.pes[i]);
    CHECK_UNTOUCHED(part, GUARD);
}

/* Strides of 0 stand for the routine without any. */
static void check_alltoall(Halves *halves, Team team, const Mover *type, size_t count, int to, int from)
{
    size_t width = type->width, all = count * team.count;
    size_t to_step = (to ? to : 1) * width, from_step = (from ? from : 1) * width;
    prepare_halves(halves, team, all * from_step, all * to_step);
    CHECK_EQ(to ? type->alltoalls(team.handle, halves->dest, halves->source, to, from, count)
                : type->alltoall(team.handle, halves->dest, halves->source, count), 0);
    for (size_t i = 0; i < all; i++) {
        const uint8_t *element = halves->dest + i * to_step;
        size_t origin = (team.me * count + i % count) * from_step;
        for (size_t byte = 0; byte < width; byte++)
            CHECK_EQ(element[byte], payload_byte(origin + byte, team.pes[i / count]));
        CHECK_UNTOUCHED(element + width, to_step - width);
    }
    CHECK_UNTOUCHED(halves->dest + all * to_step, GUARD);
}

static void check_mover(Halves *halves, Team team, const Mover *type, size_t count)
{
    check_broadcast(halves, team, type, count, (type - movers + count) % team.count);
    check_collect(halves, team, type, count, false);
    check_collect(halves, team, type, count, true);
    check_alltoall(halves, team, type, count, 0, 0);
    if (count <= SHORT)
        check_alltoall(halves, team, type, count, 2, 3);
}

static void move_every_type(Place place, Team team)
{
    for (int i = 0; i < COUNT_OF(movers); i++) {
        STEP("%s, %s", place.name, movers[i].name);
        check_mover(place.base, team, &movers[i], 37);
    }
}

static void move_every_length(Place place, Team team)
{
    const size_t counts[] = {0, 1, 256, 257, MEDIUM};
    for (int i = 0; i < COUNT_OF(counts); i++)
        check_mover(place.base, team, movers, counts[i]);
    check_alltoall(place.base, team, movers, 5, 1, 1);
    check_alltoall(place.base, team, movers, 5, 1, 4);
    for (int root = 0; root < team.count; root++)
        check_broadcast(place.base, team, movers, SHORT, root);
    check_broadcast(place.base, team, movers, 300 * KIB + 1, team.count * 2 / 3);

    static const long constant = 4711;
    long *word = place.base;
    CHECK_EQ(shmem_long_broadcast(team.handle, word, &constant, 1, 0), 0);
    *word += team.me;
    CHECK_EQ(shmem_long_broadcast(team.handle, word, word, 1, team.count - 1), 0);
    CHECK_EQ(*word, constant + team.count - 1);
}

static void collectives_of_every_type(void) { on_each_place_and_a_team(move_every_type); }
static void collectives_of_every_length(void) { on_each_place_and_team(move_every_length); }

/* Each member in turn comes late. */
static void sync_on(Place place, Team team)
{
    long *round = place.base;
    for (int late = 0; late < team.count; late++) {
        *round = -1;
        shmem_team_sync(team.handle);
        if (late == team.me)
            usleep(500);
        *round = late;
        shmem_team_sync(team.handle);
        CHECK_EQ(shmem_long_g(round, team.pes[late]), late);
        shmem_team_sync(team.handle);
    }
}

static void sync_waits_for_every_member(void) { on_each_place_and_team(sync_on); }
