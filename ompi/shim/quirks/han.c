/* Across hosts, coll/han makes communicators of its own inside the first collective. That crashes if a
 * member has failed. It can also deadlock if threads do it for two communicators from groups: Open MPI
 * orders such work by the parents' indices, which differ from one process to the next.
 *
 * Releases: 5.0.
 * Test: tests/ompi5 on two hosts, `collectives_fail_without_a_member` and
 * `threads_make_communicators_of_one_group`. */
#include "shim.h"

#include "ompi/communicator/communicator.h"

#include "rucx/faults.h"

void rucx_avoid_han(rucx_comm comm)
{
    static const char KEY[] = "ompi_comm_coll_preference";
    if (OMPI_COMM_IS_GLOBAL_INDEX(comm) && rucx_faults() == NULL)
        return;
    if (comm->super.s_info == NULL)
        comm->super.s_info = OBJ_NEW(opal_info_t);
    int len, has_preference;
    opal_info_get_valuelen(comm->super.s_info, KEY, &len, &has_preference);
    if (!has_preference)
        opal_info_set_internal(comm->super.s_info, KEY, "^han");
}
