/* After a failure the launcher's last barrier may never end. The survivors have one of their own before it,
 * and rucx closes in order without either.
 *
 * Releases: 5.0.
 * Test: tests/ompi5, `calls_to_a_killed_rank_fail`, whose survivors must finish. */
#include "shim.h"

#include "ompi/runtime/params.h"

#include "rucx/faults.h"

void rucx_skip_last_barrier(void)
{
    if (rucx_faults() != NULL)
        ompi_async_mpi_finalize = true;
}
