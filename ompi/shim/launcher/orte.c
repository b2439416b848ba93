/* ORTE as the launcher. It has no sessions, so a process connects to it once. */
#include "shim.h"

#include "ompi/mca/rte/rte.h"
#include "opal/mca/pmix/pmix.h"

#include "rucx/process.h"

void rucx_abort_job(void) { ompi_rte_abort(1, NULL); }
void rucx_launcher_keep(void) {}
void rucx_launcher_hand_back(void) {}
void rucx_launcher_refresh(const char *key_of_this_life) {}
uint32_t rucx_launcher_job_size(void) { return ompi_process_info.num_procs; }
bool rucx_launcher_is_oversubscribed(void) { return rucx_ompi_flag("mpi_oversubscribe"); }
void rucx_launcher_barrier(void) { opal_pmix.fence(NULL, false); }

static char *text_about(uint64_t name, const char *key)
{
    opal_process_name_t peer = rucx_unpack_name(name);
    char *text = NULL;
    int code;
    OPAL_MODEX_RECV_VALUE_OPTIONAL(code, key, &peer, &text, OPAL_STRING);
    return code == OPAL_SUCCESS ? text : NULL;
}

char *rucx_launcher_host_of(uint64_t name) { return text_about(name, OPAL_PMIX_HOSTNAME); }
char *rucx_launcher_locality_of(uint64_t name) { return text_about(name, OPAL_PMIX_LOCALITY_STRING); }

void rucx_launcher_publish(const char *key)
{
    opal_list_t values;
    OBJ_CONSTRUCT(&values, opal_list_t);
    opal_value_t *value = OBJ_NEW(opal_value_t);
    value->key = strdup(key);
    value->type = OPAL_BOOL;
    value->data.flag = true;
    opal_list_append(&values, &value->super);
    if (opal_pmix.publish != NULL)
        opal_pmix.publish(&values);
    OPAL_LIST_DESTRUCT(&values);
}

bool rucx_launcher_is_published(const char *key)
{
    opal_list_t questions, options;
    OBJ_CONSTRUCT(&questions, opal_list_t);
    OBJ_CONSTRUCT(&options, opal_list_t);
    opal_pmix_pdata_t *question = OBJ_NEW(opal_pmix_pdata_t);
    question->value.key = strdup(key);
    opal_list_append(&questions, &question->super);
    bool is_found = opal_pmix.lookup != NULL && opal_pmix.lookup(&questions, &options) == OPAL_SUCCESS &&
                    question->value.type == OPAL_BOOL;
    OPAL_LIST_DESTRUCT(&questions);
    OBJ_DESTRUCT(&options);
    return is_found;
}

int rucx_address_publish(const char *key, const rucx_byte *address, size_t len)
{
    int code;
    OPAL_MODEX_SEND_STRING(code, OPAL_PMIX_GLOBAL, (char *)key, address, len);
    rucx_name_server_keep(key, address, len);
    return code;
}

/* MPI_Init has brought every address to this host, so there is no wait to limit. */
int rucx_address_fetch(uint64_t name, const char *key, int seconds, rucx_byte **bytes, size_t *len)
{
    opal_process_name_t peer = rucx_unpack_name(name);
    int code = OPAL_SUCCESS;
    if ((*bytes = rucx_name_server_find(peer, key, len)) == NULL)
        OPAL_MODEX_RECV_STRING(code, key, &peer, (uint8_t **)bytes, len);
    return code;
}
