/* This process, its peers' addresses, and communicators. */
#include "ompi_config.h"

#include <stdio.h>

#include "ompi/communicator/communicator.h"
#include "ompi/win/win.h"
#include "opal/runtime/opal_progress.h"

#include "series.h"
#include "shim.h"

_Static_assert(OPAL_ERR_TIMEOUT == -15, "errors");

static uint64_t packed(opal_process_name_t name)
{
    return (uint64_t)name.jobid << 32 | name.vpid;
}

uint64_t rucx_own_name(void) { return packed(OPAL_PROC_MY_NAME); }
const char *rucx_host_name(void) { return opal_process_info.nodename; }
int rucx_local_peers(void) { return opal_process_info.num_local_peers; }
int rucx_local_rank(void) { return opal_process_info.my_local_rank; }
bool rucx_has_threads(void) { return opal_using_threads(); }
void rucx_host_progress(void) { opal_progress(); }
void rucx_progress_register(opal_progress_callback_t poll) { opal_progress_register(poll); }
void rucx_progress_unregister(opal_progress_callback_t poll) { opal_progress_unregister(poll); }

/* MPI_WIN_NULL is always in the table. */
bool rucx_has_windows(void)
{
    return ompi_mpi_windows.size - ompi_mpi_windows.number_free > 1;
}

int rucx_address_publish(char *key, void *address, size_t len)
{
    int code;
    OPAL_MODEX_SEND_STRING(code, RUCX_MODEX_SCOPE, key, address, len);
    rucx_series_publish(key, address, len);
    return code;
}

/* The caller frees the bytes. */
int rucx_address_fetch(uint64_t name, const char *key, int seconds, void **bytes, size_t *len)
{
    opal_process_name_t peer = {.jobid = name >> 32, .vpid = (uint32_t)name};
    return rucx_series_fetch(peer, key, seconds, bytes, len);
}

int rucx_comm_rank(const ompi_communicator_t *comm) { return comm->c_my_rank; }
int rucx_comm_peers(const ompi_communicator_t *comm) { return comm->c_remote_group->grp_proc_count; }
void rucx_comm_retain(ompi_communicator_t *comm) { OBJ_RETAIN(comm); }
void rucx_comm_release(ompi_communicator_t *comm) { OBJ_RELEASE(comm); }

/* Writes at most 64 bytes. In 5.0 the field is a pointer, which another thread may replace. */
void rucx_comm_name(ompi_communicator_t *comm, char *name)
{
    OPAL_THREAD_LOCK(&comm->c_lock);
    const char *own = comm->c_name;
    snprintf(name, 64, "%s", own != NULL ? own : "");
    OPAL_THREAD_UNLOCK(&comm->c_lock);
}

bool rucx_comm_is_permanent(const ompi_communicator_t *comm)
{
    return comm == &ompi_mpi_comm_world.comm || comm == &ompi_mpi_comm_self.comm;
}

uint64_t rucx_comm_peer_name(const ompi_communicator_t *comm, int rank)
{
    return packed(ompi_group_get_proc_name(comm->c_remote_group, rank));
}
