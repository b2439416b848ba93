/* MPI_Comm_idup leaves the start of its agreement on a context id to a later turn of the progress loop. A constructor
 * that the program calls next may then begin its own first on some ranks and second on others, and the two get each
 * other's ids. So the call takes that turn itself.
 *
 * Releases: 4.1 and 5.0.
 * Test: tests/mpi, `duplicates_may_be_pending_beside_any_collective`. */
#include "shim.h"

#include <pthread.h>
#include <sched.h>

#include "ompi/communicator/communicator.h"
#include "opal/runtime/opal_progress.h"

#include "rucx/imports.h"

/* The calls whose agreements have yet to start. Whichever thread is in the progress loop starts them. */
static struct call {
    rucx_comm parent;
    struct call *next;
} *calls;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static __typeof__(ompi_comm_idup) idup;
static __typeof__(ompi_comm_idup_with_info) idup_with_info;
static __typeof__(ompi_comm_nextcid_nb) start_agreement;

/* Returns whether the parent has one. */
static bool find_call(rucx_comm parent, bool removes)
{
    pthread_mutex_lock(&lock);
    struct call **link = &calls;
    while (*link != NULL && (*link)->parent != parent)
        link = &(*link)->next;
    bool is_found = *link != NULL;
    if (is_found && removes)
        *link = (*link)->next;
    pthread_mutex_unlock(&lock);
    return is_found;
}

static int start_agreement(rucx_comm child, rucx_comm parent, rucx_comm bridge, const void *first, const void *second,
                           bool sends_first, int mode, rucx_request *request)
{
    int code = ompi_comm_nextcid_nb(child, parent, bridge, first, second, sends_first, mode, request);
    find_call(parent, true);
    return code;
}

static int idup(rucx_comm parent, rucx_comm *child, rucx_request *request)
{
    return idup_with_info(parent, NULL, child, request);
}

/* An intercommunicator's agreement starts only after its peers have answered. */
static int idup_with_info(rucx_comm parent, opal_info_t *info, rucx_comm *child, rucx_request *request)
{
    if (OMPI_COMM_IS_INTER(parent))
        return ompi_comm_idup_with_info(parent, info, child, request);
    pthread_mutex_lock(&lock);
    struct call call = {parent, calls};
    calls = &call;
    pthread_mutex_unlock(&lock);
    int code = ompi_comm_idup_with_info(parent, info, child, request);
    for (int turn = 0; code == OMPI_SUCCESS && !REQUEST_COMPLETE(*request) && find_call(parent, false); turn++) {
        if (turn > 0)
            sched_yield();
        opal_progress();
    }
    find_call(parent, true);
    return code;
}

void rucx_order_duplicates(void)
{
    rucx_rebind(RUCX_LIBMPI, "ompi_comm_nextcid_nb", start_agreement);
    rucx_rebind(RUCX_LIBMPI, "ompi_comm_idup", idup);
    rucx_rebind(RUCX_LIBMPI, "ompi_comm_idup_with_info", idup_with_info);
}
