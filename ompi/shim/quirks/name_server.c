/* A job's number comes from its launcher's process id, so a later client of one server may have an
 * earlier one's names. The server's launcher then goes on giving out the earlier addresses. Jobs that
 * can meet other launchers' therefore keep theirs in the name server too.
 *
 * Releases: 4.1.
 * Test: tests/mpi, `a_client_may_have_the_name_of_an_earlier_one`. */
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/pmix/pmix.h"

#include "launcher/question.h"

enum { LONGEST_KEY = 80, PATIENCE_SECONDS = 5 };

static bool shares_launcher(opal_process_name_t peer) { return peer.jobid >> 16 == OPAL_PROC_MY_NAME.jobid >> 16; }

static void name_entry(char *entry, const char *key, opal_process_name_t owner)
{
    snprintf(entry, LONGEST_KEY, "%s.%u.%u", key, owner.jobid, owner.vpid);
}

/* The launcher waits for ever for a name server that has ended. It is asked no more after that. */
static atomic_bool is_server_gone;

static struct question *ask(void) { return is_server_gone ? NULL : new_question(sizeof(struct question)); }

static void confirm(int status, void *question)
{
    give_answer(question, NULL, 0);
}

static void answer(int status, opal_list_t *entries, void *question)
{
    bool has_entry = status == OPAL_SUCCESS && entries != NULL && !opal_list_is_empty(entries);
    const opal_value_t *value = has_entry ? &((opal_pmix_pdata_t *)opal_list_get_first(entries))->value : NULL;
    if (value != NULL && value->type == OPAL_BYTE_OBJECT)
        give_answer(question, value->data.bo.bytes, value->data.bo.size);
    else
        confirm(status, question);
}

/* `status` is that of asking. Returns the bytes of the answer, if it has any and comes in time. */
static void *await_answer(struct question *question, int status, size_t *len)
{
    void *bytes = NULL;
    if (status != OPAL_SUCCESS)
        confirm(status, question);
    if (!take_answer(question, PATIENCE_SECONDS, &bytes, len))
        is_server_gone = true;
    return bytes;
}

/* The name server drops the entry when the job ends. After a failure peers ask their launchers. */
void rucx_name_server_keep(const char *key, const void *address, size_t len)
{
    if (getenv("OMPI_MCA_pmix_server_uri") == NULL)
        return;
    char entry[LONGEST_KEY];
    name_entry(entry, key, OPAL_PROC_MY_NAME);
    opal_list_t values;
    OBJ_CONSTRUCT(&values, opal_list_t);
    /* A launcher that was killed has left its job's entries. */
    struct question *question = ask();
    if (question != NULL)
        await_answer(question, opal_pmix.unpublish_nb((char *[]){entry, NULL}, &values, confirm, question), &(size_t){0});

    opal_value_t *value = OBJ_NEW(opal_value_t);
    value->key = strdup(entry);
    opal_value_load(value, &(opal_byte_object_t){.size = len, .bytes = (uint8_t *)address}, OPAL_BYTE_OBJECT);
    opal_list_append(&values, &value->super);
    if ((question = ask()) != NULL)
        await_answer(question, opal_pmix.publish_nb(&values, confirm, question), &(size_t){0});
    OPAL_LIST_DESTRUCT(&values);
}

void *rucx_name_server_find(opal_process_name_t peer, const char *key, size_t *len)
{
    char entry[LONGEST_KEY];
    name_entry(entry, key, peer);
    struct question *question = shares_launcher(peer) ? NULL : ask();
    return question ? await_answer(question, opal_pmix.lookup_nb((char *[]){entry, NULL}, NULL, answer, question), len) : NULL;
}
