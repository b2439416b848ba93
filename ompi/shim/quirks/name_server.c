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
static bool tell_server(int (*request)(void *, struct question *), void *argument)
{
    static atomic_bool is_gone;
    struct question *question = is_gone ? NULL : new_question(sizeof *question);
    if (question == NULL)
        return false;
    if (request(argument, question) != OPAL_SUCCESS)
        give_answer(question, NULL, 0);
    if (!take_answer(question, PATIENCE_SECONDS, &(void *){NULL}, &(size_t){0}))
        is_gone = true;
    return !is_gone;
}

static void confirm(int status, void *question) { give_answer(question, NULL, 0); }

static int publish(void *values, struct question *question) { return opal_pmix.publish_nb(values, confirm, question); }

static int unpublish(void *entry, struct question *question)
{
    opal_list_t options;
    OBJ_CONSTRUCT(&options, opal_list_t);
    int code = opal_pmix.unpublish_nb((char *[]){entry, NULL}, &options, confirm, question);
    OBJ_DESTRUCT(&options);
    return code;
}

/* The name server drops the entry when the job ends. After a failure peers ask their launchers. */
void rucx_name_server_keep(const char *key, const void *address, size_t len)
{
    if (getenv("OMPI_MCA_pmix_server_uri") == NULL)
        return;
    char entry[LONGEST_KEY];
    name_entry(entry, key, OPAL_PROC_MY_NAME);
    /* A launcher that was killed has left its job's entries. */
    tell_server(unpublish, entry);

    opal_list_t values;
    OBJ_CONSTRUCT(&values, opal_list_t);
    opal_value_t *value = OBJ_NEW(opal_value_t);
    value->key = strdup(entry);
    opal_value_load(value, &(opal_byte_object_t){.size = len, .bytes = (uint8_t *)address}, OPAL_BYTE_OBJECT);
    opal_list_append(&values, &value->super);
    tell_server(publish, &values);
    OPAL_LIST_DESTRUCT(&values);
}

/* Open MPI's nonblocking lookup reports an uninitialised status in place of the answer. So this one blocks,
 * once withdrawing an entry that nobody has shows that the name server still answers. */
void *rucx_name_server_find(opal_process_name_t peer, const char *key, size_t *len)
{
    if (shares_launcher(peer) || !tell_server(unpublish, "rucx.nothing"))
        return NULL;
    char entry[LONGEST_KEY];
    name_entry(entry, key, peer);
    opal_list_t entries, options;
    OBJ_CONSTRUCT(&entries, opal_list_t);
    OBJ_CONSTRUCT(&options, opal_list_t);
    opal_pmix_pdata_t *found = OBJ_NEW(opal_pmix_pdata_t);
    found->value.key = strdup(entry);
    opal_list_append(&entries, &found->super);
    void *bytes = NULL;
    if (opal_pmix.lookup(&entries, &options) == OPAL_SUCCESS && found->value.type == OPAL_BYTE_OBJECT) {
        bytes = found->value.data.bo.bytes, *len = found->value.data.bo.size;
        found->value.data.bo.bytes = NULL;
    }
    OPAL_LIST_DESTRUCT(&entries);
    OBJ_DESTRUCT(&options);
    return bytes;
}
