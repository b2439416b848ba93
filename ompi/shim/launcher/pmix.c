/* A launcher that is reached through PMIx itself. Aborting, fetching an address and staying connected are
 * among the quirks. */
#include "shim.h"

#include "ompi/runtime/params.h"
#include "opal/mca/pmix/pmix-internal.h"

#include "rucx/process.h"

uint32_t rucx_launcher_job_size(void) { return opal_process_info.num_procs; }
bool rucx_launcher_is_oversubscribed(void) { return ompi_mpi_oversubscribed; }
void rucx_launcher_barrier(void) { PMIx_Fence(NULL, 0, NULL, 0); }

static char *text_about(uint64_t name, const char *key)
{
    opal_process_name_t peer = rucx_unpack_name(name);
    char *text = NULL;
    int code;
    OPAL_MODEX_RECV_VALUE_OPTIONAL(code, key, &peer, &text, PMIX_STRING);
    return code == OPAL_SUCCESS ? text : NULL;
}

char *rucx_launcher_host_of(uint64_t name) { return text_about(name, PMIX_HOSTNAME); }
char *rucx_launcher_locality_of(uint64_t name) { return text_about(name, PMIX_LOCALITY_STRING); }

void rucx_launcher_publish(const char *key)
{
    pmix_info_t value;
    PMIX_INFO_LOAD(&value, key, &(bool){true}, PMIX_BOOL);
    PMIx_Publish(&value, 1);
    PMIX_INFO_DESTRUCT(&value);
}

bool rucx_launcher_is_published(const char *key)
{
    pmix_pdata_t question;
    PMIX_PDATA_CONSTRUCT(&question);
    PMIX_LOAD_KEY(question.key, key);
    bool is_found = PMIx_Lookup(&question, 1, NULL, 0) == PMIX_SUCCESS && question.value.type == PMIX_BOOL;
    PMIX_PDATA_DESTRUCT(&question);
    return is_found;
}

int rucx_address_publish(const char *key, const rucx_byte *address, size_t len)
{
    int code;
    OPAL_MODEX_SEND_STRING(code, PMIX_GLOBAL, key, address, len);
    return code;
}
