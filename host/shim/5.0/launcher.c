/* Keeping the connection to the launcher from one session to the next.
 *
 * PMIx 5.0's server can take an orderly disconnection for a loss: if it sees the socket close before
 * it has noted the farewell, or while another process has opened the next fence. Later fences then
 * complete without that process, and the job hangs. A connection that stays open is never miscounted. */
#include "ompi_config.h"

#include <stdlib.h>
#include <unistd.h>

#include "ompi/proc/proc.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/util/proc.h"

#include "series.h"
#include "shim.h"

/* Open MPI starts and ends under its own lock, and a program may not exit while it does either. */
static pid_t keeper;
static unsigned references;
static bool has_exit_handler;

/* A forked child inherits this handler, but the connection is its parent's. */
static void disconnect(void)
{
    has_exit_handler = false;
    if (keeper != getpid())
        return;
    keeper = 0;
    /* Open MPI takes over a reference that it finds at its start, so fewer may be left than were taken. */
    for (; references > 0 && PMIx_Initialized(); references--)
        PMIx_Finalize(NULL, 0);
}

static bool is_in_mpi_finalize(void)
{
    return ompi_mpi_state > OMPI_MPI_STATE_NOT_INITIALIZED && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_COMPLETED;
}

void rucx_launcher_keep(void)
{
    /* Few programs start again after MPI_Finalize, and many leave without running exit handlers. */
    if (opal_process_info.is_singleton || is_in_mpi_finalize())
        return;
    has_exit_handler = has_exit_handler || atexit(disconnect) == 0;
    if (has_exit_handler && PMIx_Init(NULL, NULL, 0) == PMIX_SUCCESS) {
        references++;
        keeper = getpid();
    }
}

void rucx_launcher_hand_back(void) { keeper = 0; }

/* A kept connection has cached what the peers published in their last life, such as btl/tcp's ports.
 * PMIX_GET_REFRESH_CACHE does not renew that, but asking for a key that is not cached does. For other
 * hosts the launcher's own copy is as old, and an asynchronous start promises no new one yet. */
void rucx_launcher_refresh(const char *key_of_this_life)
{
    enum { PATIENCE_SECONDS = 10 };
    if (references == 0 || opal_pmix_base_async_modex)
        return;
    size_t count = 0;
    ompi_proc_t **procs = ompi_proc_get_allocated(&count);
    for (size_t at = 0; procs != NULL && at < count; at++) {
        if (procs[at] == ompi_proc_local() || !OPAL_PROC_ON_LOCAL_NODE(procs[at]->super.proc_flags))
            continue;
        void *bytes = NULL;
        size_t len;
        rucx_series_fetch(procs[at]->super.proc_name, key_of_this_life, PATIENCE_SECONDS, &bytes, &len);
        free(bytes);
    }
    free(procs);
}
