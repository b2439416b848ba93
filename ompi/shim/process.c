/* This process, and Open MPI's progress engine. */
#include "shim.h"

#include "ompi/proc/proc.h"
#include "opal/runtime/opal_progress.h"

#include "rucx/process.h"

struct rucx_process rucx_this_process(void)
{
    return (struct rucx_process){rucx_pack_name(OPAL_PROC_MY_NAME), opal_process_info.nodename,
                                 opal_process_info.num_local_peers, opal_process_info.my_local_rank,
                                 opal_using_threads()};
}

/* Open MPI has met every process of the job on this host. */
bool rucx_is_on_this_host(uint64_t name)
{
    const opal_proc_t *known = ompi_proc_lookup(rucx_unpack_name(name));
    return known != NULL && OPAL_PROC_ON_LOCAL_NODE(known->proc_flags);
}

void rucx_progress(void) { opal_progress(); }
void rucx_progress_register(opal_progress_callback_t poll) { opal_progress_register(poll); }
void rucx_progress_unregister(opal_progress_callback_t poll) { opal_progress_unregister(poll); }
