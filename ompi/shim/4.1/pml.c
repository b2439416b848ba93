/* The PML's dealings with Open MPI 4.1 in particular. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"

#include "shim.h"

/* MPI_Init itself starts the transports that windows use. */
void rucx_series_start(void *module, const struct rucx_pml_calls *calls, bool threads)
{
    (void)module, (void)calls, (void)threads;
}

bool rucx_series_is_oversubscribed(void) { return rucx_host_flag("mpi_oversubscribe"); }
void rucx_comm_prepare(ompi_communicator_t *comm) { (void)comm; }
uint64_t rucx_comm_context(const ompi_communicator_t *comm) { return comm->c_contextid; }

bool rucx_series_reads_communicators(void)
{
    ompi_communicator_t *self = &ompi_mpi_comm_self.comm, *world = &ompi_mpi_comm_world.comm;
    return self->c_contextid == 1 && world->c_my_rank == (int)OMPI_PROC_MY_NAME->vpid &&
           self->c_local_group == self->c_remote_group && self->c_pml_comm == NULL &&
           self->c_remote_group->grp_proc_count == 1 &&
           ompi_group_get_proc_name(self->c_remote_group, 0).vpid == OMPI_PROC_MY_NAME->vpid;
}
