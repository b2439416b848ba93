/* Communicators that may be made from groups, and then have only a 128-bit id in common. */
#include "shim.h"

#include "ompi/communicator/communicator.h"
#include "ompi/runtime/params.h"

#include "rucx/comm.h"

/* Set in the context of a communicator that was made from groups. */
static const uint64_t FROM_GROUPS = 1ull << 62;

/* The launcher or rucx has numbered one half of such an id. */
uint64_t rucx_comm_context(rucx_comm comm)
{
    ompi_comm_extended_cid_t id = comm->c_contextid;
    if (!OMPI_COMM_IS_GLOBAL_INDEX(comm))
        return id.cid_sub.u64 == 0 && id.cid_base < FROM_GROUPS ? FROM_GROUPS | id.cid_base : UINT64_MAX;
#if OPAL_ENABLE_FT_MPI
    /* Messages for a revoked communicator may still arrive when another has its index. */
    if (ompi_ftmpi_enabled)
        return ((uint64_t)comm->c_epoch << 32 | comm->c_index) % FROM_GROUPS;
#endif
    return comm->c_index;
}

/* With sessions there may never be a world. */
bool rucx_reads_communicators(void)
{
    ompi_communicator_t *null = &ompi_mpi_comm_null.comm;
    return null->c_index == 2 && null->c_my_rank == MPI_PROC_NULL && null->c_pml_comm == NULL &&
           null->c_remote_group == MPI_GROUP_NULL && null->error_handler == MPI_ERRORS_ARE_FATAL &&
           ompi_mpi_group_null.group.grp_my_rank == MPI_PROC_NULL;
}
