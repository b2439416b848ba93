/* In MPI_Comm_split_type each rank takes for members those that share a core, cache or socket with itself. So where
 * bindings overlap, the ranks disagree about who is in the new communicator, and must not count it by its members.
 * They do agree about its parent, which Open MPI tells no PML.
 *
 * Releases: 4.1 and 5.0.
 * Test: tests/mpi, `ranks_may_disagree_about_who_shares_their_core`. */
#include "shim.h"

#include "ompi/communicator/communicator.h"

#include "rucx/comm.h"
#include "rucx/imports.h"

static uint32_t (*generation_from)(rucx_comm parent);
static __thread struct {
    /* A collective inside the call may split again. */
    int depth;
    rucx_comm child;
    uint32_t generation;
} split;

static __typeof__(ompi_comm_split_type) split_type;
static __typeof__(ompi_comm_activate) activate;

static int split_type(rucx_comm comm, int type, int key, opal_info_t *info, rucx_comm *result)
{
    split.depth++;
    int code = ompi_comm_split_type(comm, type, key, info, result);
    split.depth--;
    return code;
}

/* Every member of the parent gets here, and those of the child go on to the PML's add_comm. */
static int activate(rucx_comm *child, rucx_comm parent, rucx_comm bridge, const void *first, const void *second,
                    bool sends_first, int mode)
{
    if (split.depth > 0 && (mode == OMPI_COMM_CID_INTRA || mode == OMPI_COMM_CID_INTER))
        split.child = *child, split.generation = generation_from(parent);
    int code = ompi_comm_activate(child, parent, bridge, first, second, sends_first, mode);
    split.child = NULL;
    return code;
}

void rucx_watch_splits(uint32_t (*next_generation)(rucx_comm parent))
{
    generation_from = next_generation;
    rucx_rebind(RUCX_LIBMPI, "ompi_comm_split_type", split_type);
    rucx_rebind(RUCX_LIBMPI, "ompi_comm_activate", activate);
}

bool rucx_split_generation(rucx_comm comm, uint32_t *generation)
{
    *generation = split.generation;
    return comm == split.child;
}
