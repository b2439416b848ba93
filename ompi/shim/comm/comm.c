/* Communicators, but for their ids. */
#include "shim.h"

#include <stdio.h>

#include "ompi/communicator/communicator.h"

#include "rucx/comm.h"

static ompi_group_t *group(rucx_comm comm, bool is_remote)
{
    return is_remote ? comm->c_remote_group : comm->c_local_group;
}

void *rucx_comm_self(void) { return MPI_COMM_SELF; }
int rucx_comm_rank(rucx_comm comm) { return comm->c_my_rank; }
int rucx_comm_size(rucx_comm comm, bool is_remote) { return group(comm, is_remote)->grp_proc_count; }
bool rucx_comm_is_inter(rucx_comm comm) { return OMPI_COMM_IS_INTER(comm); }
bool rucx_comm_is_permanent(rucx_comm comm) { return comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF; }
void rucx_comm_retain(rucx_comm comm) { OBJ_RETAIN(comm); }
void rucx_comm_release(rucx_comm comm) { OBJ_RELEASE(comm); }

uint64_t rucx_comm_member(rucx_comm comm, bool is_remote, int rank)
{
    return rucx_pack_name(ompi_group_get_proc_name(group(comm, is_remote), rank));
}

void rucx_comm_prepare(rucx_comm comm)
{
    if (WITH_QUIRKS_HAN)
        rucx_avoid_han(comm);
}

/* In 5.0 the field is a pointer, which another thread may replace. */
void rucx_comm_name(rucx_comm comm, char name[RUCX_COMM_NAME_BYTES])
{
    OPAL_THREAD_LOCK(&comm->c_lock);
    const char *own = comm->c_name;
    snprintf(name, RUCX_COMM_NAME_BYTES, "%s", own != NULL ? own : "");
    OPAL_THREAD_UNLOCK(&comm->c_lock);
}
