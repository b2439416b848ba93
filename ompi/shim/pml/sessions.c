/* What a PML does for the series that have sessions. */
#include "shim.h"

#include "ompi/instance/instance.h"
#include "ompi/mca/bml/base/base.h"

void rucx_sessions_start(mca_pml_base_module_t *module, bool threads)
{
    module->pml_flags = MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID;
    /* Revocations, agreements and other components' windows travel over Open MPI's
     * own transports, which it leaves to the PML to start. */
    mca_bml_base_init(OPAL_ENABLE_PROGRESS_THREADS, threads);
}

bool rucx_sessions_are_over(void) { return ompi_instance_count == 0; }
