/* MCA variables: rucx's and Open MPI's own. */
#include "ompi_config.h"

#include <string.h>

#include "opal/constants.h"
#include "opal/mca/base/mca_base_var.h"

#include "rucx/process.h"

int rucx_param_register(const void *component, const char *name, const char *help, char **storage)
{
    int index = mca_base_component_var_register(component, name, help, MCA_BASE_VAR_TYPE_STRING,
                                                NULL, 0, 0, OPAL_INFO_LVL_3,
                                                MCA_BASE_VAR_SCOPE_LOCAL, storage);
    if (index >= 0)
        mca_base_var_register_synonym(index, "ompi", "spml", "rucx", name, 0);
    return index;
}

bool rucx_param_exists(const char *name)
{
    return mca_base_var_find("ompi", "pml", "rucx", name) >= 0;
}

const char *rucx_param_value(const char *name)
{
    char **value = NULL;
    mca_base_var_source_t source;
    int index = mca_base_var_find("ompi", "pml", "rucx", name);
    if (index < 0 || mca_base_var_get_value(index, &value, &source, NULL) != OPAL_SUCCESS)
        return NULL;
    return source == MCA_BASE_VAR_SOURCE_DEFAULT ? NULL : *value;
}

const char *rucx_ompi_text(const char *full_name)
{
    char **value = NULL;
    int index;
    if (mca_base_var_find_by_name(full_name, &index) != OPAL_SUCCESS ||
        mca_base_var_get_value(index, &value, NULL, NULL) != OPAL_SUCCESS)
        return NULL;
    return value ? *value : NULL;
}

static char *given_text(int index)
{
    char **value = NULL;
    mca_base_var_source_t source;
    bool is_given = mca_base_var_get_value(index, &value, &source, NULL) == OPAL_SUCCESS &&
                    source != MCA_BASE_VAR_SOURCE_DEFAULT && value != NULL && *value != NULL;
    return is_given ? strdup(*value) : NULL;
}

/* Where btl/tcp is not loaded, the variable is registered for the moment, so that Open MPI looks it up. */
char *rucx_btl_tcp_setting(const char *full_name)
{
    static char *storage;
    int index;
    if (mca_base_var_find_by_name(full_name, &index) == OPAL_SUCCESS)
        return given_text(index);
    storage = NULL;
    index = mca_base_var_register("opal", "btl", "tcp", full_name + strlen("btl_tcp_"), NULL,
                                  MCA_BASE_VAR_TYPE_STRING, NULL, 0, MCA_BASE_VAR_FLAG_DWG, OPAL_INFO_LVL_1,
                                  MCA_BASE_VAR_SCOPE_READONLY, &storage);
    if (index < 0)
        return NULL;
    char *text = given_text(index);
    mca_base_var_deregister(index);
    return text;
}

bool rucx_ompi_flag(const char *full_name)
{
    const bool *value = NULL;
    int index;
    return mca_base_var_find_by_name(full_name, &index) == OPAL_SUCCESS &&
           mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && value && *value;
}
