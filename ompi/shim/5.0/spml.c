/* The SPML's slots for OpenSHMEM 1.5: signals, waits on vectors, and teams. */
#include "shmem_parts.h"

#include "oshmem/op/op.h"

_Static_assert(SHMEM_SIGNAL_SET == 1 && SHMEM_SIGNAL_ADD == 2, "signal operations");
_Static_assert(SHMEM_TEAM_NUM_CONTEXTS == 1 && sizeof(shmem_team_config_t) == sizeof(int), "config");
_Static_assert((int)OSHMEM_OP_AND == RUCX_AND && (int)OSHMEM_OP_OR == RUCX_OR &&
               (int)OSHMEM_OP_XOR == RUCX_XOR && (int)OSHMEM_OP_MAX == RUCX_MAX &&
               (int)OSHMEM_OP_MIN == RUCX_MIN && (int)OSHMEM_OP_SUM == RUCX_SUM &&
               (int)OSHMEM_OP_PROD == RUCX_PRODUCT, "reductions");

#define WATCH(indices, ...)                                                                       \
    rucx_shmem->watch(&(struct rucx_watch){words, count, status, values, indices, comparison,     \
                                           rucx_elements[datatype], __VA_ARGS__})

/* `all` returns a truth value, or nothing if it waits: its callers ignore the register. */
#define WATCHES(verb, suffix, is_vector, blocks)                                                  \
    static int verb##_all##suffix(void *words, int comparison, void *values, size_t count,        \
                                  const int *status, int datatype)                                \
    {                                                                                             \
        return WATCH(NULL, RUCX_ALL, is_vector, blocks);                                          \
    }                                                                                             \
    static size_t verb##_any##suffix(void *words, int comparison, void *values, size_t count,     \
                                     const int *status, int datatype)                             \
    {                                                                                             \
        return WATCH(NULL, RUCX_ANY, is_vector, blocks);                                          \
    }                                                                                             \
    static size_t verb##_some##suffix(void *words, int comparison, void *values, size_t count,    \
                                      size_t *indices, const int *status, int datatype)           \
    {                                                                                             \
        return WATCH(indices, RUCX_SOME, is_vector, blocks);                                      \
    }

WATCHES(wait_until, , false, true)
WATCHES(wait_until, _vector, true, true)
WATCHES(test, , false, false)
WATCHES(test, _vector, true, false)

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

static void fill_teams(mca_spml_base_module_t *module, const struct rucx_team_calls *teams)
{
    HOST(oshmem_team_world) = teams->world;
    HOST(oshmem_team_shared) = teams->shared;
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

struct rucx_element rucx_series_compared(int datatype, int comparison, const void *caller)
{
    (void)comparison, (void)caller;
    return rucx_elements[datatype];
}

void rucx_series_fill_spml(mca_spml_base_module_t *module)
{
    module->spml_put_signal = rucx_shmem->put_signal;
    module->spml_put_signal_nb = rucx_shmem->put_signal_nb;
    module->spml_wait_until_all = (void *)wait_until_all;
    module->spml_wait_until_any = wait_until_any;
    module->spml_wait_until_some = wait_until_some;
    module->spml_wait_until_all_vector = (void *)wait_until_all_vector;
    module->spml_wait_until_any_vector = wait_until_any_vector;
    module->spml_wait_until_some_vector = wait_until_some_vector;
    module->spml_test_all = test_all;
    module->spml_test_any = test_any;
    module->spml_test_some = test_some;
    module->spml_test_all_vector = test_all_vector;
    module->spml_test_any_vector = test_any_vector;
    module->spml_test_some_vector = test_some_vector;
    fill_teams(module, &rucx_shmem->teams);
}
