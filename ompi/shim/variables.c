/* Performance variables of MPI's tool interface. */
#include "ompi_config.h"

#include "opal/constants.h"
#include "opal/mca/base/mca_base_pvar.h"

#include "rucx/process.h"

static uint64_t (*read_variable)(int index);

static int get_value(const mca_base_pvar_t *variable, void *value, void *object)
{
    (void)object;
    *(unsigned long long *)value = read_variable((int)(intptr_t)variable->ctx);
    return OPAL_SUCCESS;
}

int rucx_variable_register(const void *component, const char *name, const char *help, int kind, int index,
                           uint64_t (*read)(int index))
{
    static const int classes[] = {MCA_BASE_PVAR_CLASS_COUNTER, MCA_BASE_PVAR_CLASS_AGGREGATE,
                                  MCA_BASE_PVAR_CLASS_LEVEL, MCA_BASE_PVAR_CLASS_TIMER};
    read_variable = read;
    return mca_base_component_pvar_register(component, name, help, OPAL_INFO_LVL_4, classes[kind],
                                            MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
                                            MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, get_value,
                                            NULL, NULL, (void *)(intptr_t)index);
}
