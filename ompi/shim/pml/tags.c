/* What the negative tags mean. They differ between series. */
#include "ompi_config.h"

#include <limits.h>
#include <stddef.h>

#include "ompi/mca/coll/base/coll_tags.h"

#include "rucx/pml.h"

const char *rucx_collective_of(int tag)
{
    switch (tag) {
    case MCA_COLL_BASE_TAG_ALLGATHER: return "allgather";
    case MCA_COLL_BASE_TAG_ALLGATHERV: return "allgatherv";
    case MCA_COLL_BASE_TAG_ALLREDUCE: return "allreduce";
    case MCA_COLL_BASE_TAG_ALLTOALL: return "alltoall";
    case MCA_COLL_BASE_TAG_ALLTOALLV: return "alltoallv";
    case MCA_COLL_BASE_TAG_ALLTOALLW: return "alltoallw";
    case MCA_COLL_BASE_TAG_BARRIER: return "barrier";
    case MCA_COLL_BASE_TAG_BCAST: return "bcast";
    case MCA_COLL_BASE_TAG_EXSCAN: return "exscan";
    case MCA_COLL_BASE_TAG_GATHER: return "gather";
    case MCA_COLL_BASE_TAG_GATHERV: return "gatherv";
    case MCA_COLL_BASE_TAG_REDUCE: return "reduce";
    case MCA_COLL_BASE_TAG_REDUCE_SCATTER: return "reduce_scatter";
    case MCA_COLL_BASE_TAG_REDUCE_SCATTER_BLOCK: return "reduce_scatter_block";
    case MCA_COLL_BASE_TAG_SCAN: return "scan";
    case MCA_COLL_BASE_TAG_SCATTER: return "scatter";
    case MCA_COLL_BASE_TAG_SCATTERV: return "scatterv";
    }
    if (tag <= MCA_COLL_BASE_TAG_NONBLOCKING_BASE && tag >= MCA_COLL_BASE_TAG_NONBLOCKING_END)
        return "nonblocking";
    if (tag <= MCA_COLL_BASE_TAG_NEIGHBOR_BASE && tag >= MCA_COLL_BASE_TAG_NEIGHBOR_END)
        return "neighbor";
    return NULL;
}
