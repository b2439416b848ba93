/* The component and module structs, parameters, and the checks on the host. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/message/message.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_request.h"
#include "opal/mca/base/mca_base_var.h"

#include "series.h"
#include "shim.h"

_Static_assert(sizeof(mca_pml_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(MPI_ANY_SOURCE == -1 && MPI_ANY_TAG == -1, "wildcards");
_Static_assert(MPI_ERR_BUFFER == 1 && MPI_ERR_TRUNCATE == 15 && MPI_ERR_OTHER == 16, "errors");
_Static_assert(MPI_ERR_IN_STATUS == 18, "errors");
_Static_assert(MCA_PML_BASE_SEND_SYNCHRONOUS == 0 && MCA_PML_BASE_SEND_BUFFERED == 2, "modes");
_Static_assert(MCA_PML_BASE_SEND_STANDARD == 4, "modes");

static mca_pml_base_module_t module;

/* The host withdraws a closed component's own variables, but not their synonyms. */
static int close_component(void)
{
    const mca_base_var_group_t *group;
    int index = mca_base_var_group_find("ompi", "spml", "rucx");
    if (index < 0 || mca_base_var_group_get(index, &group) != OPAL_SUCCESS)
        return OMPI_SUCCESS;
    const int *synonyms = OPAL_VALUE_ARRAY_GET_BASE(&group->group_vars, int);
    for (size_t at = 0; at < group->group_vars.array_size; at++)
        mca_base_var_deregister(synonyms[at]);
    mca_base_var_group_deregister(index);
    return OMPI_SUCCESS;
}

void rucx_component_fill(mca_pml_base_component_t *component,
                         const struct rucx_component_calls *calls, const int version[3])
{
    *component = (mca_pml_base_component_t){
        .pmlm_version = {
            RUCX_PML_VERSION,
            .mca_component_name = "rucx",
            .mca_component_major_version = version[0],
            .mca_component_minor_version = version[1],
            .mca_component_release_version = version[2],
            .mca_open_component = calls->open,
            .mca_close_component = close_component,
            .mca_register_component_params = calls->register_params,
        },
        .pmlm_init = calls->init,
        .pmlm_finalize = calls->finalize,
    };
}

mca_pml_base_module_t *rucx_module_fill(const struct rucx_pml_calls *calls, bool threads)
{
    module = (mca_pml_base_module_t){
        .pml_add_procs = calls->add_procs,
        .pml_del_procs = calls->del_procs,
        .pml_enable = calls->enable,
        .pml_progress = calls->progress,
        .pml_add_comm = calls->add_comm,
        .pml_del_comm = calls->del_comm,
        .pml_irecv_init = calls->irecv_init,
        .pml_irecv = calls->irecv,
        .pml_recv = calls->recv,
        .pml_isend_init = calls->isend_init,
        .pml_isend = calls->isend,
        .pml_send = calls->send,
        .pml_iprobe = calls->iprobe,
        .pml_probe = calls->probe,
        .pml_improbe = calls->improbe,
        .pml_mprobe = calls->mprobe,
        .pml_imrecv = calls->imrecv,
        .pml_mrecv = calls->mrecv,
        .pml_start = calls->start,
        .pml_dump = calls->dump,
        .pml_max_contextid = INT32_MAX,
        .pml_max_tag = INT32_MAX,
    };
    rucx_series_start(&module, calls, threads);
    return &module;
}

/* Whether another PML, such as pml/monitoring, stands between the program and this one. */
bool rucx_is_wrapped(void) { return mca_pml.pml_isend != module.pml_isend; }

int rucx_isend_by_host(const struct rucx_call *call, ompi_request_t **request)
{
    return mca_pml.pml_isend(call->buffer, call->count, call->datatype, call->peer, call->tag,
                             MCA_PML_BASE_SEND_STANDARD, call->comm, request);
}

/* Open MPI considers only the PMLs in this array, which it frees. */
void rucx_enter_selection(void)
{
    opal_pointer_array_add(&mca_pml_base_pml, strdup("rucx"));
}

int rucx_check_selected(struct ompi_proc_t **procs, size_t count)
{
    return mca_pml_base_pml_check_selected("rucx", procs, count);
}

/* `*storage` holds the default on entry. Returns the variable's index, or an error code. */
int rucx_param_register(const mca_base_component_t *component, const char *name,
                        const char *help, char **storage)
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

/* NULL unless the user has set the variable. */
const char *rucx_param_value(const char *name)
{
    char **value = NULL;
    mca_base_var_source_t source;
    int index = mca_base_var_find("ompi", "pml", "rucx", name);
    if (index < 0 || mca_base_var_get_value(index, &value, &source, NULL) != OPAL_SUCCESS)
        return NULL;
    return source == MCA_BASE_VAR_SOURCE_DEFAULT ? NULL : *value;
}

/* The text of one of the host's own string variables, or NULL. */
const char *rucx_host_param_value(const char *full_name)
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

/* A copy of one of btl/tcp's string variables, or NULL unless the user or the site has set it. Where that
 * component is not loaded, the variable is registered for the moment, so that the host looks it up. */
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

bool rucx_host_flag(const char *full_name)
{
    const bool *value = NULL;
    int index;
    return mca_base_var_find_by_name(full_name, &index) == OPAL_SUCCESS &&
           mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && value && *value;
}

bool rucx_class_size(size_t index, struct rucx_class_size *size)
{
#define CLASS(type) {#type, sizeof(type), OBJ_CLASS(type)->cls_sizeof}
    const struct rucx_class_size classes[] = {
        CLASS(opal_object_t),       CLASS(ompi_request_t),   CLASS(mca_pml_base_request_t),
        CLASS(ompi_communicator_t), CLASS(ompi_group_t),     CLASS(opal_proc_t),
        CLASS(ompi_datatype_t),     CLASS(opal_convertor_t), CLASS(ompi_message_t),
    };
    if (index >= sizeof classes / sizeof *classes)
        return false;
    *size = classes[index];
    return true;
}

void rucx_compiled_series(int series[2])
{
    series[0] = OMPI_MAJOR_VERSION;
    series[1] = OMPI_MINOR_VERSION;
}

/* Writes the host's banner, of at most 256 bytes. */
void rucx_host_banner(char *banner)
{
    _Static_assert(MPI_MAX_LIBRARY_VERSION_STRING <= 256, "banner size");
    int len;
    PMPI_Get_library_version(banner, &len);
}

/* Equal sizes do not prove equal offsets, so known values are read back once the host has set
 * them. Returns the struct in which one is wrong, or NULL. */
const char *rucx_misread_struct(void)
{
    const opal_datatype_t *pair = &ompi_mpi_double_int.dt.super;
    if (ompi_request_empty.req_type != OMPI_REQUEST_NULL || !REQUEST_COMPLETE(&ompi_request_empty) ||
        ompi_request_empty.req_status.MPI_SOURCE != MPI_PROC_NULL ||
        ompi_request_empty.req_mpi_object.comm != MPI_COMM_WORLD)
        return "ompi_request_t";
    if (!rucx_series_reads_communicators())
        return "ompi_communicator_t or ompi_group_t";
    if (pair->size != sizeof(double) + sizeof(int) || pair->ub != 2 * sizeof(double) ||
        strcmp(ompi_mpi_double_int.dt.name, "MPI_DOUBLE_INT") != 0)
        return "ompi_datatype_t";
    return NULL;
}
