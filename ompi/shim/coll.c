/* The coll component: an allreduce for pairs, and for ranks that share cores. All else falls to Open MPI's components. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_base_functions.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/coll/coll.h"

#include "coll.h"
#include "rucx/process.h"

_Static_assert(sizeof(mca_coll_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");

/* Above coll/tuned, and below the components that wrap others or that a site adds for its hardware. */
enum { PRIORITY = 40 };

/* Open MPI's module is longer in 5.0.11 than in 5.0.7, so only the first fields of that and of a
 * communicator's table are used. */
typedef struct {
    mca_coll_base_module_t super;
    char room_to_grow[256];
    mca_coll_base_module_allreduce_fn_t fallback;
    mca_coll_base_module_t *fallback_module;
} rucx_coll_module_t;

static const struct rucx_coll_calls *calls;

static void construct(rucx_coll_module_t *module) { module->fallback_module = NULL; }

static void destruct(rucx_coll_module_t *module)
{
    if (module->fallback_module != NULL)
        OBJ_RELEASE(module->fallback_module);
}

static OBJ_CLASS_INSTANCE(rucx_coll_module_t, mca_coll_base_module_t, construct, destruct);

/* Debian's op.h includes a header that it does not ship, so the operation's flags cannot be read. */
static bool is_predefined(MPI_Op op)
{
    return op == MPI_SUM || op == MPI_MAX || op == MPI_MIN || op == MPI_PROD || op == MPI_LAND ||
           op == MPI_LOR || op == MPI_LXOR || op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR ||
           op == MPI_MAXLOC || op == MPI_MINLOC;
}

static int allreduce(const void *source, void *target, int count, MPI_Datatype datatype, MPI_Op op,
                     ompi_communicator_t *comm, mca_coll_base_module_t *base)
{
    rucx_coll_module_t *module = (rucx_coll_module_t *)base;
    struct rucx_reduction reduction = {
        .result = {target, count, datatype, comm, comm->c_my_rank, MCA_COLL_BASE_TAG_ALLREDUCE},
        .source = source == MPI_IN_PLACE ? target : source,
        .op = op,
    };
    int code;
    /* With a program's own operation, ranks may describe the same data by different types. */
    if (is_predefined(op) && calls->allreduce(&reduction, &code))
        return code;
    return module->fallback(source, target, count, datatype, op, comm, module->fallback_module);
}

void rucx_reduction_combine(const struct rucx_reduction *reduction, void *left, void *right)
{
    const struct rucx_call *call = &reduction->result;
    mca_coll_base_reduce_local(left, right, call->count, call->datatype, reduction->op, NULL);
}

/* Open MPI enables modules by rising priority, so the table holds the best of the others. */
static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    rucx_coll_module_t *module = (rucx_coll_module_t *)base;
    module->fallback = comm->c_coll->coll_allreduce;
    if (module->fallback == NULL)
        return OMPI_ERR_NOT_FOUND;
    module->fallback_module = comm->c_coll->coll_allreduce_module;
    OBJ_RETAIN(module->fallback_module);
    return OMPI_SUCCESS;
}

/* Every member must answer alike. The launcher gives one verdict for a job's ranks on a host, and
 * `serves` takes only members of one job. */
static mca_coll_base_module_t *query(ompi_communicator_t *comm, int *priority)
{
    bool pays = ompi_comm_size(comm) == 2 || rucx_launcher_is_oversubscribed();
    if (!pays || OMPI_COMM_IS_INTER(comm) || !calls->serves(comm) ||
        ompi_group_have_remote_peers(comm->c_local_group) ||
        rucx_ompi_flag("coll_tuned_use_dynamic_rules"))
        return NULL;
    rucx_coll_module_t *module = OBJ_NEW(rucx_coll_module_t);
    if (module == NULL)
        return NULL;
    module->super.coll_module_enable = enable;
    module->super.coll_allreduce = allreduce;
    *priority = PRIORITY;
    return &module->super;
}

static int start(bool progress_threads, bool threads)
{
    bool fits = OBJ_CLASS(mca_coll_base_module_t)->cls_sizeof <= offsetof(rucx_coll_module_t, fallback);
    return fits && calls->is_wanted() ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE;
}

void rucx_coll_fill(void *component, const struct rucx_coll_calls *given, const int version[3])
{
    calls = given;
    *(mca_coll_base_component_t *)component = (mca_coll_base_component_t){
        .collm_version = {
            RUCX_COLL_VERSION,
            .mca_component_name = "rucx",
            .mca_component_major_version = version[0],
            .mca_component_minor_version = version[1],
            .mca_component_release_version = version[2],
        },
        .collm_init_query = start,
        .collm_comm_query = query,
    };
}
