/* Contexts of teams. */
#include "common.h"

static shmem_team_t team_of(shmem_ctx_t ctx)
{
    shmem_team_t team;
    CHECK_EQ(shmem_ctx_get_team(ctx, &team), 0);
    return team;
}

/* Each kind of access goes to the next member, and tells or learns a number of the world. */
static void access_through(Place place, Team team)
{
    struct {
        long name, put, deferred, strided[3], signalled, added, swapped[3];
        uint64_t signal;
        int narrow;
        uint8_t block[MEDIUM];
    } *data = place.base;
    int to = (team.me + 1) % team.count;
    long own = rank + 1, writer = team.pes[(team.me + team.count - 1) % team.count] + 1;
    long target = team.pes[to] + 1, got, fetched[2];
    shmem_ctx_t ctx;
    CHECK_EQ(shmem_team_create_ctx(team.handle, team.me % 2 ? SHMEM_CTX_PRIVATE : 0, &ctx), 0);
    CHECK(team_of(ctx) == team.handle);
    memset(data, 0, sizeof *data);
    data->name = data->swapped[0] = data->swapped[1] = data->swapped[2] = own;
    shmem_sync(team.handle);

    Buffer out = filled(MEDIUM, own), in = blank(MEDIUM);
    shmem_ctx_long_p(ctx, &data->put, own, to);
    shmem_ctx_int_p(ctx, &data->narrow, own, to);
    shmem_ctx_long_put_nbi(ctx, &data->deferred, &own, 1, to);
    shmem_ctx_long_iput(ctx, data->strided, (long[]){own, own}, 2, 1, 2, to);
    shmem_ctx_putmem(ctx, data->block, out.data, MEDIUM, to);
    shmem_ctx_long_put_signal(ctx, &data->signalled, &own, 1, &data->signal, own, SHMEM_SIGNAL_ADD, to);
    shmem_ctx_long_atomic_add(ctx, &data->added, own, to);
    CHECK_EQ(shmem_ctx_long_g(ctx, &data->name, to), target);
    CHECK_EQ(shmem_ctx_long_atomic_swap(ctx, &data->swapped[0], own, to), target);
    CHECK_EQ(shmem_ctx_long_atomic_compare_swap(ctx, &data->swapped[1], target, own, to), target);
    shmem_ctx_long_atomic_compare_swap_nbi(ctx, &fetched[0], &data->swapped[2], target, own, to);
    shmem_ctx_long_atomic_fetch_nbi(ctx, &fetched[1], &data->name, to);
    shmem_ctx_long_get_nbi(ctx, &got, &data->name, 1, to);
    shmem_ctx_quiet(ctx);
    CHECK(got == target && fetched[0] == target && fetched[1] == target);
    shmem_ctx_getmem(ctx, in.data, data->block, MEDIUM, to);
    CHECK_AND_RELEASE(in, own);
    RELEASE(out);

    shmem_sync(team.handle);
    const long written[] = {
        data->put, data->narrow, data->deferred, data->strided[0], data->strided[2], data->signalled,
        data->signal, data->added, data->swapped[0], data->swapped[1], data->swapped[2],
    };
    for (int i = 0; i < COUNT_OF(written); i++)
        CHECK_EQ(written[i], writer);
    CHECK_PAYLOAD(data->block, MEDIUM, writer);
    shmem_ctx_destroy(ctx);
}

static void contexts_number_pes_as_their_team(void)
{
    shmem_ctx_t own = new_context(0);
    CHECK(team_of(SHMEM_CTX_DEFAULT) == SHMEM_TEAM_WORLD && team_of(own) == SHMEM_TEAM_WORLD);
    on_each_place_and_team(access_through);
    shmem_ctx_destroy(own);
}

static void destroying_a_team_completes_its_contexts(void)
{
    FOR_EACH_PLACE(place) {
        reset(place.base, 0, LONG);
        Team team = split(world_team(), 0, 1, size);
        shmem_ctx_t ctx, survivor = new_context(0);
        CHECK_EQ(shmem_team_create_ctx(team.handle, 0, &ctx), 0);
        Buffer out = filled(LONG, rank);
        shmem_ctx_putmem_nbi(ctx, place.base, out.data, LONG, next);
        shmem_team_destroy(team.handle);
        RELEASE(out);
        shmem_team_sync(SHMEM_TEAM_WORLD);
        CHECK_PAYLOAD(place.base, LONG, prev);
        CHECK_EQ(shmem_ctx_uint8_g(survivor, place.base, next), payload_byte(0, rank));
        shmem_ctx_destroy(survivor);
    }
}
