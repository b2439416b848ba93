/* The part of a collective's request that Open MPI reads and writes. */
#include "coll/parts.h"

#include "ompi/mca/coll/base/coll_base_util.h"

bool rucx_coll_request_fits(size_t bytes) { return OBJ_CLASS(ompi_coll_base_nbc_request_t)->cls_sizeof <= bytes; }

/* MPI allows neither this nor freeing one that is active. */
int rucx_coll_request_cancel(rucx_request request, int is_complete) { return MPI_ERR_REQUEST; }

void rucx_coll_request_construct(rucx_request request, rucx_comm comm, bool is_persistent)
{
    OBJ_CONSTRUCT(request, ompi_coll_base_nbc_request_t);
    OMPI_REQUEST_INIT(request, is_persistent);
    request->req_type = OMPI_REQUEST_COLL;
    request->req_status = ompi_status_empty;
    request->req_mpi_object.comm = comm;
    request->req_start = rucx_coll->restart;
    request->req_free = rucx_coll->request_free;
    request->req_cancel = rucx_coll_request_cancel;
}

void rucx_coll_request_destruct(rucx_request request)
{
    OMPI_REQUEST_FINI(request);
    OBJ_DESTRUCT(request);
}
