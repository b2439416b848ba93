/* The SPML's slots for the teams of OpenSHMEM 1.5. */
#include "shmem/parts.h"

#include "oshmem/op/op.h"

_Static_assert((int)OSHMEM_OP_AND == RUCX_AND && (int)OSHMEM_OP_OR == RUCX_OR &&
               (int)OSHMEM_OP_XOR == RUCX_XOR && (int)OSHMEM_OP_MAX == RUCX_MAX &&
               (int)OSHMEM_OP_MIN == RUCX_MIN && (int)OSHMEM_OP_SUM == RUCX_SUM &&
               (int)OSHMEM_OP_PROD == RUCX_PRODUCT, "reductions");

static int strided_all_to_all(shmem_team_t team, void *target, const void *source,
                              ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count,
                              int datatype)
{
    rucx_shmem->teams.all_to_all(team, target, source, target_stride, source_stride, count,
                                 rucx_elements[datatype]);
    return OSHMEM_SUCCESS;
}

static int all_to_all(shmem_team_t team, void *target, const void *source, size_t count,
                      int datatype)
{
    return strided_all_to_all(team, target, source, 1, 1, count, datatype);
}

static int broadcast(shmem_team_t team, void *target, const void *source, size_t count, int root,
                     int datatype)
{
    rucx_shmem->teams.broadcast(team, target, source, count, rucx_elements[datatype], root);
    return OSHMEM_SUCCESS;
}

static int collect(shmem_team_t team, void *target, const void *source, size_t count, int datatype)
{
    rucx_shmem->teams.collect(team, target, source, count, rucx_elements[datatype], false);
    return OSHMEM_SUCCESS;
}

static int fixed_collect(shmem_team_t team, void *target, const void *source, size_t count,
                         int datatype)
{
    rucx_shmem->teams.collect(team, target, source, count, rucx_elements[datatype], true);
    return OSHMEM_SUCCESS;
}

static int reduce(shmem_team_t team, void *target, const void *source, size_t count, int operation,
                  int datatype)
{
    rucx_shmem->teams.reduce(team, target, source, count, rucx_elements[datatype], operation);
    return OSHMEM_SUCCESS;
}

void rucx_teams_fill(mca_spml_base_module_t *module)
{
    const struct rucx_team_calls *teams = &rucx_shmem->teams;
    OSHMEM(oshmem_team_world) = teams->world;
    OSHMEM(oshmem_team_shared) = teams->shared;
    module->spml_team_my_pe = teams->my_pe;
    module->spml_team_n_pes = teams->n_pes;
    module->spml_team_get_config = teams->get_config;
    module->spml_team_translate_pe = teams->translate_pe;
    module->spml_team_split_strided = teams->split_strided;
    module->spml_team_split_2d = teams->split_2d;
    module->spml_team_create_ctx = teams->create_context;
    module->spml_team_get = teams->of_context;
    module->spml_team_destroy = teams->destroy;
    module->spml_team_sync = teams->sync;
    module->spml_team_alltoall = all_to_all;
    module->spml_team_alltoalls = strided_all_to_all;
    module->spml_team_broadcast = broadcast;
    module->spml_team_collect = collect;
    module->spml_team_fcollect = fixed_collect;
    module->spml_team_reduce = reduce;
}
