/* Work of Open MPI's other components that moves without the PML, and so wakes no sleeper. */
#include "ompi_config.h"

#include "ompi/request/request.h"
#include "opal/mca/base/mca_base_var.h"

#include "rucx/pml.h"

bool rucx_request_bypasses_pml(rucx_request request)
{
    ompi_request_type_t type = request->req_type;
    return type == OMPI_REQUEST_IO || type == OMPI_REQUEST_GEN || type == OMPI_REQUEST_WIN;
}

static bool is_enabled(const char *coll_component)
{
    const int *value = NULL;
    int index = mca_base_var_find("ompi", "coll", coll_component, "enable");
    return index >= 0 && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && value && *value;
}

/* These two libraries have transports of their own. */
bool rucx_collectives_bypass_pml(void) { return is_enabled("ucc") || is_enabled("hcoll"); }
