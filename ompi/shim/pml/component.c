/* The PML's component and module structs. */
#include "shim.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "opal/mca/base/mca_base_var.h"

_Static_assert(sizeof(mca_pml_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");

static struct rucx_component_calls component_calls;
static mca_pml_base_module_t module;

/* Open MPI withdraws a closed component's own variables, but not their synonyms. */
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

static mca_pml_base_module_t *start(int *priority, bool progress_threads, bool threads)
{
    return (mca_pml_base_module_t *)component_calls.init(priority, progress_threads, threads);
}

void rucx_pml_fill(void *component, const struct rucx_component_calls *calls, const int version[3])
{
    component_calls = *calls;
    *(mca_pml_base_component_t *)component = (mca_pml_base_component_t){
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
        .pmlm_init = start,
        .pmlm_finalize = calls->finalize,
    };
}

rucx_module *rucx_module_fill(const struct rucx_pml_calls *calls, bool threads)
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
    rucx_faults_start(&module, calls);
    if (WITH_PML_SESSIONS)
        rucx_sessions_start(&module, threads);
    return (rucx_module *)&module;
}

bool rucx_is_wrapped(void) { return mca_pml.pml_isend != module.pml_isend; }

/* Open MPI considers only the PMLs in this array, which it frees. */
void rucx_enter_selection(void)
{
    opal_pointer_array_add(&mca_pml_base_pml, strdup("rucx"));
}

int rucx_check_selected(struct ompi_proc_t **procs, size_t count)
{
    return mca_pml_base_pml_check_selected("rucx", procs, count);
}

rucx_byte *rucx_attached_allocate(size_t len) { return mca_pml_base_bsend_request_alloc_buf(len); }
void rucx_attached_free(rucx_byte *block) { mca_pml_base_bsend_request_free(block); }
