/* The neighbours of a process in its communicator's topology. */
#include "coll/parts.h"

bool rucx_coll_is_cartesian(rucx_comm comm) { return OMPI_COMM_IS_CART(comm); }

static size_t of_cartesian(rucx_comm comm, int *ranks, size_t room)
{
    int dimensions = 0;
    PMPI_Cartdim_get(comm, &dimensions);
    for (int at = 0; at < dimensions && 2 * (size_t)dimensions <= room; at++) {
        int *pair = &ranks[2 * at];
        PMPI_Cart_shift(comm, at, 1, &pair[0], &pair[1]);
    }
    return 2 * dimensions;
}

static size_t of_graph(rucx_comm comm, int *ranks, size_t room)
{
    int count = 0;
    PMPI_Graph_neighbors_count(comm, comm->c_my_rank, &count);
    if (count > 0 && (size_t)count <= room)
        PMPI_Graph_neighbors(comm, comm->c_my_rank, count, ranks);
    return count;
}

static size_t of_distributed_graph(rucx_comm comm, bool are_sources, int *ranks, size_t room)
{
    int sources = 0, destinations = 0, is_weighted, unused;
    PMPI_Dist_graph_neighbors_count(comm, &sources, &destinations, &is_weighted);
    /* The compiler would take the constant for an array of no elements. */
    int *volatile no_weights = MPI_UNWEIGHTED;
    int count = are_sources ? sources : destinations;
    if (count > 0 && (size_t)count <= room && are_sources)
        PMPI_Dist_graph_neighbors(comm, count, ranks, no_weights, 0, &unused, no_weights);
    else if (count > 0 && (size_t)count <= room)
        PMPI_Dist_graph_neighbors(comm, 0, &unused, no_weights, count, ranks, no_weights);
    return count;
}

size_t rucx_coll_neighbors(rucx_comm comm, bool are_sources, int *ranks, size_t room)
{
    _Static_assert(MPI_PROC_NULL < 0, "none");
    if (OMPI_COMM_IS_CART(comm))
        return of_cartesian(comm, ranks, room);
    if (OMPI_COMM_IS_GRAPH(comm))
        return of_graph(comm, ranks, room);
    return OMPI_COMM_IS_DIST_GRAPH(comm) ? of_distributed_graph(comm, are_sources, ranks, room) : 0;
}
