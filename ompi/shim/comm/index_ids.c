/* Communicators whose members all know them by one index. */
#include "shim.h"

#include "ompi/communicator/communicator.h"

#include "rucx/comm.h"

struct rucx_comm_id rucx_comm_identify(rucx_comm comm)
{
    return (struct rucx_comm_id){.has_index = true, .index = comm->c_contextid};
}

bool rucx_reads_communicators(void)
{
    ompi_communicator_t *self = &ompi_mpi_comm_self.comm, *world = &ompi_mpi_comm_world.comm;
    return self->c_contextid == 1 && world->c_my_rank == (int)OMPI_PROC_MY_NAME->vpid &&
           self->c_local_group == self->c_remote_group && self->c_pml_comm == NULL &&
           self->c_remote_group->grp_proc_count == 1 &&
           ompi_group_get_proc_name(self->c_remote_group, 0).vpid == OMPI_PROC_MY_NAME->vpid;
}
