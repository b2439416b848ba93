/* Communicators that may be made from groups, and then have only a 128-bit id in common. */
#include "shim.h"

#include "ompi/communicator/communicator.h"
#include "ompi/runtime/params.h"

#include "rucx/comm.h"

struct rucx_comm_id rucx_comm_identify(rucx_comm comm)
{
    return (struct rucx_comm_id){
        .has_index = OMPI_COMM_IS_GLOBAL_INDEX(comm),
        .index = comm->c_index,
#if OPAL_ENABLE_FT_MPI
        .epoch = ompi_ftmpi_enabled ? comm->c_epoch : 0,
#endif
        .base = comm->c_contextid.cid_base,
        .sub = comm->c_contextid.cid_sub.u64,
    };
}

/* With sessions there may never be a world. */
bool rucx_reads_communicators(void)
{
    ompi_communicator_t *null = &ompi_mpi_comm_null.comm;
    return null->c_index == 2 && null->c_my_rank == MPI_PROC_NULL && null->c_pml_comm == NULL &&
           null->c_remote_group == MPI_GROUP_NULL && null->error_handler == MPI_ERRORS_ARE_FATAL &&
           ompi_mpi_group_null.group.grp_my_rank == MPI_PROC_NULL;
}
