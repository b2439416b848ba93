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

#include "series.h"

enum { LONGEST_KEY = 80 };

static bool shares_launcher(opal_process_name_t peer) { return peer.jobid >> 16 == OPAL_PROC_MY_NAME.jobid >> 16; }

static void name_entry(char *entry, const char *key, opal_process_name_t owner)
{
    snprintf(entry, LONGEST_KEY, "%s.%u.%u", key, owner.jobid, owner.vpid);
}

/* The name server drops the entry when the job ends. After a failure peers ask their launchers. */
static void keep_in_name_server(const char *key, const void *address, size_t len)
{
    char entry[LONGEST_KEY];
    name_entry(entry, key, OPAL_PROC_MY_NAME);
    /* A launcher that was killed has left its job's entries. */
    opal_pmix.unpublish((char *[]){entry, NULL}, NULL);

    opal_list_t values;
    OBJ_CONSTRUCT(&values, opal_list_t);
    opal_value_t *value = OBJ_NEW(opal_value_t);
    value->key = strdup(entry);
    opal_value_load(value, &(opal_byte_object_t){.size = len, .bytes = (uint8_t *)address}, OPAL_BYTE_OBJECT);
    opal_list_append(&values, &value->super);
    opal_pmix.publish(&values);
    OPAL_LIST_DESTRUCT(&values);
}

static bool find_in_name_server(opal_process_name_t peer, const char *key, void **bytes, size_t *len)
{
    char entry[LONGEST_KEY];
    name_entry(entry, key, peer);
    opal_list_t wanted, options;
    OBJ_CONSTRUCT(&wanted, opal_list_t);
    OBJ_CONSTRUCT(&options, opal_list_t);
    opal_pmix_pdata_t *found = OBJ_NEW(opal_pmix_pdata_t);
    found->value.key = strdup(entry);
    opal_list_append(&wanted, &found->super);
    bool is_found = opal_pmix.lookup(&wanted, &options) == OPAL_SUCCESS && found->value.type == OPAL_BYTE_OBJECT;
    if (is_found) {
        *bytes = found->value.data.bo.bytes, *len = found->value.data.bo.size;
        found->value.data.bo.bytes = NULL;
    }
    OPAL_LIST_DESTRUCT(&wanted);
    OBJ_DESTRUCT(&options);
    return is_found;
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
    if (!shares_launcher(peer) && find_in_name_server(peer, key, bytes, len))
        return OPAL_SUCCESS;
    int code;
    OPAL_MODEX_RECV_STRING(code, key, &peer, (uint8_t **)bytes, len);
    return code;
}
