/* The SPML's slots that every series has. */
#include "shmem/parts.h"

_Static_assert(SHMEM_CMP_EQ == 0 && SHMEM_CMP_NE == 1 && SHMEM_CMP_GT == 2 && SHMEM_CMP_LE == 3 &&
               SHMEM_CMP_LT == 4 && SHMEM_CMP_GE == 5, "comparisons");

static int send_bytes(void *from, size_t len, int pe, mca_spml_base_put_mode_t mode)
{
    rucx_shmem->send(from, len, pe);
    return OSHMEM_SUCCESS;
}

static int receive_bytes(void *into, size_t len, int pe)
{
    rucx_shmem->receive(into, len, pe);
    return OSHMEM_SUCCESS;
}

static struct rucx_element compared(int datatype, int comparison, const void *caller)
{
    struct rucx_element element = rucx_elements[datatype];
    if (WITH_QUIRKS_UNSIGNED_WAITS && comparison > SHMEM_CMP_NE && rucx_compares_unsigned(datatype, caller))
        element.kind = RUCX_UNSIGNED;
    return element;
}

static int wait_until(void *word, int comparison, void *value, int datatype)
{
    struct rucx_element element = compared(datatype, comparison, __builtin_return_address(0));
    rucx_shmem->wait(word, element, comparison, value);
    return OSHMEM_SUCCESS;
}

static int test_word(void *word, int comparison, void *value, int datatype, int *holds)
{
    struct rucx_element element = compared(datatype, comparison, __builtin_return_address(0));
    *holds = rucx_shmem->test(word, element, comparison, value);
    return OSHMEM_SUCCESS;
}

static int wait_for_handle(void *handle) { return rucx_shmem->quiet(rucx_shmem->default_context()); }

mca_spml_base_module_t *rucx_spml_module(void)
{
    static mca_spml_base_module_t module;
    module = (mca_spml_base_module_t){
        .spml_add_procs = (void *)succeed,
        .spml_del_procs = (void *)succeed,
        .spml_enable = (void *)succeed,
        .spml_ctx_create = rucx_shmem->create_context,
        .spml_ctx_destroy = rucx_shmem->destroy_context,
        .spml_put = rucx_shmem->put,
        .spml_put_nb = rucx_shmem->put_nb,
        .spml_get = rucx_shmem->get,
        .spml_get_nb = rucx_shmem->get_nb,
        .spml_recv = receive_bytes,
        .spml_send = send_bytes,
        .spml_wait = wait_until,
        .spml_wait_nb = wait_for_handle,
        .spml_test = test_word,
        .spml_fence = rucx_shmem->fence,
        .spml_quiet = rucx_shmem->quiet,
        .spml_memuse_hook = rucx_shmem->allocated,
        .spml_put_all_nb = rucx_shmem->put_all_nb,
        .self = &module,
    };
    rucx_segments_fill(&module);
    if (WITH_SHMEM_TEAMS)
        rucx_teams_fill(&module);
    if (WITH_SHMEM_WATCHES)
        rucx_watches_fill(&module);
    if (WITH_QUIRKS_UNSIGNED_WAITS)
        rucx_note_unsigned_routines();
    return &module;
}
