/* What a window needs of Open MPI: its name, groups, requests, and the collectives of its making. */
#include "osc/parts.h"

#include <stdio.h>

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/request/request.h"

void rucx_window_name(rucx_win win, char name[RUCX_WINDOW_NAME_BYTES])
{
    OPAL_THREAD_LOCK(&win->w_lock);
    snprintf(name, RUCX_WINDOW_NAME_BYTES, "%s", win->w_name);
    OPAL_THREAD_UNLOCK(&win->w_lock);
}

int rucx_window_agree(rucx_comm comm, int64_t *numbers, int count)
{
    return PMPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_INT64_T, MPI_MAX, comm);
}

int rucx_window_gather(rucx_comm comm, uint64_t own, uint64_t *all)
{
    return PMPI_Allgather(&own, 1, MPI_UINT64_T, all, 1, MPI_UINT64_T, comm);
}

int rucx_window_broadcast(rucx_comm comm, rucx_byte *bytes, int len) { return PMPI_Bcast(bytes, len, MPI_BYTE, 0, comm); }

int rucx_window_request_cancel(rucx_request request, int is_complete) { return MPI_ERR_REQUEST; }

void rucx_window_request_construct(rucx_request request, rucx_win win)
{
    OBJ_CONSTRUCT(request, ompi_request_t);
    OMPI_REQUEST_INIT(request, false);
    request->req_type = OMPI_REQUEST_WIN;
    request->req_status = ompi_status_empty;
    request->req_mpi_object.win = win;
    request->req_free = rucx_osc->request_free;
    request->req_cancel = rucx_window_request_cancel;
}

int rucx_processes_count(rucx_processes group) { return group->grp_proc_count; }
uint64_t rucx_processes_member(rucx_processes group, int rank) { return rucx_pack_name(ompi_group_get_proc_name(group, rank)); }

void *rucx_datatype_basis(rucx_datatype datatype)
{
    return ompi_datatype_is_predefined(datatype) ? datatype : ompi_datatype_get_single_predefined_type_from_args(datatype);
}

bool rucx_op_replaces(rucx_op op) { return op == MPI_REPLACE; }
bool rucx_op_does_nothing(rucx_op op) { return op == MPI_NO_OP; }
