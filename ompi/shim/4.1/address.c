/* The exchange of addresses on Open MPI 4.1.
 *
 * A job's number comes from its launcher's process id, so a later client of one server may have an
 * earlier one's names. The server's launcher then goes on giving out the earlier addresses. Jobs that
 * can meet other launchers' therefore keep theirs in the name server too. */
#include "ompi_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/util/proc.h"

#include "question.h"
#include "series.h"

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
    (void)status;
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
static void keep_in_name_server(const char *key, const void *address, size_t len)
{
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

static void *find_in_name_server(opal_process_name_t peer, const char *key, size_t *len)
{
    char entry[LONGEST_KEY];
    name_entry(entry, key, peer);
    struct question *question = ask();
    return question ? await_answer(question, opal_pmix.lookup_nb((char *[]){entry, NULL}, NULL, answer, question), len) : NULL;
}

void rucx_series_publish(const char *key, const void *address, size_t len)
{
    if (getenv("OMPI_MCA_pmix_server_uri") != NULL)
        keep_in_name_server(key, address, len);
}

/* MPI_Init has brought every address to this host, so there is no wait to limit. */
int rucx_series_fetch(opal_process_name_t peer, const char *key, int seconds, void **bytes, size_t *len)
{
    (void)seconds;
    if (!shares_launcher(peer) && (*bytes = find_in_name_server(peer, key, len)) != NULL)
        return OPAL_SUCCESS;
    int code;
    OPAL_MODEX_RECV_STRING(code, key, &peer, (uint8_t **)bytes, len);
    return code;
}
