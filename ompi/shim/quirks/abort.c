/* PRRTE 3.0's daemon never reports its ranks as ended, and mpirun hangs, if the order to kill finds
 * a rank that has aborted and closed its output but is not yet reaped. A rank that exits at once is
 * briefly in that state, and another host's abort can bring the order just then.
 *
 * Releases: 5.0.
 * Test: tests/ompi5, `a_refusal_on_another_host_ends_the_job`. */
#include "ompi_config.h"

#include <unistd.h>

#include "opal/mca/pmix/pmix-internal.h"

#include "rucx/process.h"

enum { FAILURE_STATUS = 1, KILL_WAIT_SECONDS = 5 };

void rucx_abort_job(void)
{
    /* The daemon gives each rank a terminal. A rank that holds it is safe until it is killed; one
     * whose output goes elsewhere is safest if it is gone before the order comes. */
    if (PMIx_Abort(FAILURE_STATUS, NULL, NULL, 0) == PMIX_SUCCESS && isatty(STDOUT_FILENO)) {
        /* A signal that the program handles cuts a sleep short. */
        for (int tenths = 0; tenths < 10 * KILL_WAIT_SECONDS; tenths++)
            usleep(100 * 1000);
    }
    _exit(FAILURE_STATUS);
}
