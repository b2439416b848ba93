/* Telling a GPU's memory from main memory by Open MPI's accelerator framework. */
#include "ompi_config.h"

#include <string.h>

#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/accelerator/base/base.h"

#include "rucx/datatype.h"

const char *rucx_device_kind(void)
{
    const char *name = opal_accelerator_base_selected_component.base_version.mca_component_name;
    return opal_accelerator.check_addr == NULL || strcmp(name, "null") == 0 ? NULL : name;
}

bool rucx_is_on_device(const void *address)
{
    int device;
    uint64_t flags = 0;
    return opal_accelerator.check_addr(address, &device, &flags) > 0 && !(flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY);
}
