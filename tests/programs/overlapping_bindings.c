/* Three ranks, as if the first were bound to two cores and the others to one of them each. */
#include "common.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/proc/proc.h"

static void split_by_core(void)
{
    MPI_Comm comm;
    int members;
    /* This has the group hold the ranks' whole descriptions. */
    CHECK(!ompi_group_have_remote_peers(WORLD->c_local_group));
    for (int peer = 0; peer < size; peer++) {
        opal_hwloc_locality_t *locality = &WORLD->c_local_group->grp_proc_pointers[peer]->super.proc_flags;
        bool shares_core = rank == 0 || peer == 0 || peer == rank;
        *locality = shares_core ? *locality | OPAL_PROC_ON_CORE : *locality & ~OPAL_PROC_ON_CORE;
    }
    MPI_Comm_split_type(WORLD, OMPI_COMM_TYPE_CORE, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_size(comm, &members);
    CHECK_EQ(members, rank == 0 ? 3 : 2);
    MPI_Comm_free(&comm);

    MPI_Comm_dup(WORLD, &comm);
    exchange_every_size(comm);
    MPI_Comm_free(&comm);
}

CASES(CASE(split_by_core))
