/* The members of a communicator that sends and receives do not name. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

/* The size of an intercommunicator's own group, and otherwise 0. */
int rucx_comm_companions(const ompi_communicator_t *comm)
{
    return OMPI_COMM_IS_INTER(comm) ? comm->c_local_group->grp_proc_count : 0;
}

uint64_t rucx_comm_companion_name(const ompi_communicator_t *comm, int rank)
{
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_local_group, rank);
    return (uint64_t)name.jobid << 32 | name.vpid;
}
