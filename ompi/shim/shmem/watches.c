/* The SPML's slots for the signals of OpenSHMEM 1.5, and its waits and tests on arrays. */
#include "shmem/parts.h"

#define WATCH(indices, ...)                                                                       \
    rucx_shmem->watch(&(struct rucx_watch){words, count, status, values, indices, comparison,     \
                                           rucx_elements[datatype], __VA_ARGS__})

/* `all` returns a truth value, or nothing if it waits. */
#define WATCHES(verb, suffix, is_vector, blocks, ALL, RETURN)                                     \
    static ALL verb##_all##suffix(void *words, int comparison, void *values, size_t count,        \
                                  const int *status, int datatype)                                \
    {                                                                                             \
        RETURN WATCH(NULL, RUCX_ALL, is_vector, blocks);                                          \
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

WATCHES(wait_until, , false, true, void, )
WATCHES(wait_until, _vector, true, true, void, )
WATCHES(test, , false, false, int, return)
WATCHES(test, _vector, true, false, int, return)

void rucx_watches_fill(mca_spml_base_module_t *module)
{
    module->spml_put_signal = rucx_shmem->put_signal;
    module->spml_put_signal_nb = rucx_shmem->put_signal_nb;
    module->spml_wait_until_all = wait_until_all;
    module->spml_wait_until_any = wait_until_any;
    module->spml_wait_until_some = wait_until_some;
    module->spml_wait_until_all_vector = wait_until_all_vector;
    module->spml_wait_until_any_vector = wait_until_any_vector;
    module->spml_wait_until_some_vector = wait_until_some_vector;
    module->spml_test_all = test_all;
    module->spml_test_any = test_any;
    module->spml_test_some = test_some;
    module->spml_test_all_vector = test_all_vector;
    module->spml_test_any_vector = test_any_vector;
    module->spml_test_some_vector = test_some_vector;
}
