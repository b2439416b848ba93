/* What Open MPI knows of failed processes and revoked communicators. */
#include "shim.h"

#include "ompi/communicator/communicator.h"
#include "ompi/errhandler/errhandler.h"
#include "ompi/mca/bml/base/base.h"
#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"

#include "rucx/faults.h"

#if OPAL_ENABLE_FT_MPI

_Static_assert(MPI_ERR_PROC_FAILED == RUCX_ERR_PROC_FAILED && MPI_ERR_REVOKED == RUCX_ERR_REVOKED &&
               MPI_ERR_PROC_FAILED_PENDING == RUCX_ERR_PROC_FAILED_PENDING, "errors");

/* Open MPI spreads the news over MPI_COMM_WORLD, so only while that exists. */
static void declare_failed(ompi_proc_t *proc)
{
    int state = ompi_mpi_state;
    if (proc != NULL && state < OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT)
        ompi_errhandler_proc_failed_internal(proc, PMIX_ERR_PROC_TERM_WO_SYNC,
                                             state >= OMPI_MPI_STATE_INIT_COMPLETED);
}

static void on_transport_error(mca_btl_base_module_t *btl, int32_t flags, opal_proc_t *proc, char *text)
{
    /* Once this process finalizes, a peer that hangs up has merely been quicker. */
    if (!(flags & MCA_BTL_ERROR_FLAGS_ADD_ACCELERATOR_IPC) && ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_STARTED)
        declare_failed((ompi_proc_t *)proc);
}

static int add_procs(ompi_proc_t **procs, size_t count)
{
    if (count == 0)
        return OMPI_SUCCESS;
    if (mca_bml.bml_add_procs == NULL)
        return OMPI_ERR_UNREACH;
    opal_bitmap_t reached;
    OBJ_CONSTRUCT(&reached, opal_bitmap_t);
    int code = opal_bitmap_init(&reached, (int)count);
    if (code == OMPI_SUCCESS)
        code = mca_bml.bml_add_procs(count, procs, &reached);
    OBJ_DESTRUCT(&reached);
    return code == OMPI_SUCCESS ? mca_bml.bml_register_error(on_transport_error) : code;
}

static void report_failure(uint64_t name)
{
    declare_failed((ompi_proc_t *)ompi_proc_for_name(rucx_unpack_name(name)));
}

static bool revoke_comm(rucx_comm comm, bool collectives_only, rucx_comm *local)
{
    comm->coll_revoked = true;
    if (!collectives_only)
        comm->comm_revoked = true;
    bool has_local = OMPI_COMM_IS_INTER(comm) && comm->c_local_comm != NULL;
    if (has_local)
        *local = comm->c_local_comm;
    return has_local;
}

/* Without fault tolerance Open MPI tells no other rank of a revocation, and ends no pending call.
 * It still refuses this rank's later calls, given the marks that this sets. */
static int mark_revoked(rucx_comm comm, bool collectives_only)
{
    while (revoke_comm(comm, collectives_only, &comm))
        continue;
    return OMPI_SUCCESS;
}

static bool is_revoked(ompi_communicator_t *comm) { return ompi_comm_is_revoked(comm); }

/* A group's entry stays a bare name until its first use, whatever becomes of the process. */
static bool has_failed(ompi_communicator_t *comm, int rank)
{
    opal_process_name_t name = ompi_group_get_proc_name(comm->c_remote_group, rank);
    ompi_proc_t *proc = (ompi_proc_t *)ompi_proc_lookup(name);
    return proc != NULL && !ompi_proc_is_active(proc);
}

static bool is_revocable(int tag) { return !ompi_request_tag_is_ft(tag); }
static bool is_collective(int tag) { return ompi_request_tag_is_collective(tag); }

static int verdict(ompi_communicator_t *comm, int source, int tag)
{
    if (ompi_comm_is_revoked(comm) && is_revocable(tag))
        return MPI_ERR_REVOKED;
    if (ompi_comm_coll_revoked(comm) && is_collective(tag))
        return MPI_ERR_PROC_FAILED;
    if (source == MPI_ANY_SOURCE)
        return ompi_comm_is_any_source_enabled(comm) || !is_revocable(tag) ? MPI_SUCCESS
                                                                           : MPI_ERR_PROC_FAILED_PENDING;
    return MPI_SUCCESS;
}

const struct rucx_fault_calls *rucx_faults(void)
{
    static const struct rucx_fault_calls calls = {
        add_procs, report_failure, revoke_comm, is_revoked, has_failed, verdict,
        ompi_request_is_failed_fn, is_revocable, is_collective,
    };
    return ompi_ftmpi_enabled ? &calls : NULL;
}

void rucx_faults_start(mca_pml_base_module_t *module, const struct rucx_pml_calls *calls)
{
    module->pml_revoke_comm = ompi_ftmpi_enabled ? calls->revoke_comm : mark_revoked;
}

#else

const struct rucx_fault_calls *rucx_faults(void) { return NULL; }
void rucx_faults_start(mca_pml_base_module_t *module, const struct rucx_pml_calls *calls) {}

#endif
