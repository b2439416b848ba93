/* The PML's dealings with Open MPI 5.0 in particular. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/runtime/params.h"

#include "faults.h"
#include "series.h"
#include "shim.h"

/* Set in the context of a communicator that was made from groups. */
static const uint64_t FROM_GROUPS = 1ull << 62;

void rucx_series_start(void *module, const struct rucx_pml_calls *calls, bool threads)
{
    mca_pml_base_module_t *pml = module;
    pml->pml_flags = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
#if OPAL_ENABLE_FT_MPI
    pml->pml_revoke_comm = ompi_ftmpi_enabled ? calls->revoke_comm : rucx_mark_revoked;
#else
    (void)calls;
#endif
    /* Windows, revocations and agreements travel over the host's own transports. */
    mca_bml_base_init(OPAL_ENABLE_PROGRESS_THREADS, threads);
}

void rucx_series_enable(void)
{
    rucx_cure_partitions();
#if OPAL_ENABLE_FT_MPI
    /* After a failure the launcher's last barrier may never end. The survivors have one of their own
     * before it, and rucx closes in order without either. */
    if (ompi_ftmpi_enabled)
        ompi_async_mpi_finalize = true;
#endif
}

bool rucx_series_is_oversubscribed(void) { return ompi_mpi_oversubscribed; }

/* Across hosts, coll/han makes communicators of its own inside the first collective. That crashes if a
 * member has failed. It can also deadlock if threads do it for two communicators from groups: the host
 * orders such work by the parents' indices, which differ from one process to the next. */
void rucx_comm_prepare(ompi_communicator_t *comm)
{
    static const char KEY[] = "ompi_comm_coll_preference";
    if (OMPI_COMM_IS_GLOBAL_INDEX(comm) && rucx_fault_calls() == NULL)
        return;
    if (comm->super.s_info == NULL)
        comm->super.s_info = OBJ_NEW(opal_info_t);
    int len, has_preference;
    opal_info_get_valuelen(comm->super.s_info, KEY, &len, &has_preference);
    if (!has_preference)
        opal_info_set_internal(comm->super.s_info, KEY, "^han");
}

/* The members of a communicator that was made from groups share only its 128-bit id, of which the
 * launcher or rucx has numbered one half. UINT64_MAX stands for an id that does not fit. */
uint64_t rucx_comm_context(const ompi_communicator_t *comm)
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
bool rucx_series_reads_communicators(void)
{
    ompi_communicator_t *null = &ompi_mpi_comm_null.comm;
    return null->c_index == 2 && null->c_my_rank == MPI_PROC_NULL && null->c_pml_comm == NULL &&
           null->c_remote_group == MPI_GROUP_NULL && null->error_handler == MPI_ERRORS_ARE_FATAL &&
           ompi_mpi_group_null.group.grp_my_rank == MPI_PROC_NULL;
}
