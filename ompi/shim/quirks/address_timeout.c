/* The launcher may have to ask the peer's host for its address, which never answers for a process that has
 * ended, and it ignores PMIX_TIMEOUT. So the wait is timed here.
 *
 * Releases: 5.0.
 * Test: none forces the timeout. Every job on two hosts fetches its addresses this way. */
#include "shim.h"

#include "opal/mca/pmix/pmix-internal.h"

#include "launcher/question.h"
#include "rucx/process.h"

/* PMIx reads the name and the key until it answers. */
struct lookup {
    struct question question;
    pmix_proc_t peer;
    pmix_key_t key;
};

static void answer(pmix_status_t status, pmix_value_t *value, void *question)
{
    if (status == PMIX_SUCCESS && value != NULL && value->type == PMIX_BYTE_OBJECT)
        give_answer(question, value->data.bo.bytes, value->data.bo.size);
    else
        give_answer(question, NULL, 0);
}

int rucx_address_fetch(uint64_t name, const char *key, int seconds, rucx_byte **bytes, size_t *len)
{
    opal_process_name_t peer = rucx_unpack_name(name);
    struct lookup *lookup = (struct lookup *)new_question(sizeof *lookup);
    if (lookup == NULL)
        return OPAL_ERR_OUT_OF_RESOURCE;
    OPAL_PMIX_CONVERT_NAME(&lookup->peer, &peer);
    PMIX_LOAD_KEY(lookup->key, key);
    pmix_status_t status = PMIx_Get_nb(&lookup->peer, lookup->key, NULL, 0, answer, lookup);
    if (status != PMIX_SUCCESS)
        answer(status, NULL, lookup);

    /* With an asynchronous exchange, a peer that starts late may have published nothing yet. */
    if (!take_answer(&lookup->question, opal_pmix_base_async_modex ? 0 : seconds, bytes, len))
        return OPAL_ERR_TIMEOUT;
    return *bytes != NULL ? OPAL_SUCCESS : OPAL_ERR_NOT_FOUND;
}
