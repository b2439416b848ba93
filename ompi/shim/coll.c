/* The coll component. Whatever it lacks or declines falls to Open MPI's components. */
#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_base_functions.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/pml/pml.h"

#include "rucx/coll.h"

_Static_assert(sizeof(mca_coll_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");

/* The routines that rucx serves, as Open MPI's table names them. Each has a function of that name below. */
#define ROUTINES(X) X(allreduce)

/* Open MPI's module is longer in 5.0.11 than in 5.0.7, so only the first fields of that and of a
 * communicator's table are used. */
typedef struct {
    mca_coll_base_module_t super;
    char room_to_grow[256];
    /* The slots that this module has replaced. */
    mca_coll_base_comm_coll_t fallback;
} rucx_coll_module_t;

static const struct rucx_coll_calls *calls;

/* Gives Rust's `code`, or else makes the call with the other arguments on the component before this one. */
#define OR_FALLBACK(code, module, routine, ...)                                                \
    ((code) != RUCX_DECLINED ? (code)                                                          \
                             : ((rucx_coll_module_t *)(module))->fallback.coll_##routine(      \
                                   __VA_ARGS__, ((rucx_coll_module_t *)(module))->fallback.coll_##routine##_module))

static int allreduce(const void *source, void *target, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                     mca_coll_base_module_t *module)
{
    int code = calls->allreduce(source == MPI_IN_PLACE ? target : source, target, count, datatype, op, comm,
                                MCA_COLL_BASE_TAG_ALLREDUCE);
    return OR_FALLBACK(code, module, allreduce, source, target, count, datatype, op, comm);
}

static void construct(rucx_coll_module_t *module) { module->fallback = (mca_coll_base_comm_coll_t){0}; }

static void destruct(rucx_coll_module_t *module)
{
#define RELEASE(routine)                                  \
    if (module->fallback.coll_##routine##_module != NULL) \
        OBJ_RELEASE(module->fallback.coll_##routine##_module);
    ROUTINES(RELEASE)
}

static OBJ_CLASS_INSTANCE(rucx_coll_module_t, mca_coll_base_module_t, construct, destruct);

/* Open MPI enables modules by rising priority, so the table holds the best of the others. */
static int enable(mca_coll_base_module_t *base, MPI_Comm comm)
{
    rucx_coll_module_t *module = (rucx_coll_module_t *)base;
#define KEEP(routine)                                                                 \
    if (comm->c_coll->coll_##routine == NULL)                                         \
        return OMPI_ERR_NOT_FOUND;                                                    \
    module->fallback.coll_##routine = comm->c_coll->coll_##routine;                   \
    module->fallback.coll_##routine##_module = comm->c_coll->coll_##routine##_module; \
    OBJ_RETAIN(module->fallback.coll_##routine##_module);
    ROUTINES(KEEP)
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t *query(MPI_Comm comm, int *priority)
{
    rucx_coll_module_t *module = calls->serves(comm) ? OBJ_NEW(rucx_coll_module_t) : NULL;
    if (module == NULL)
        return NULL;
    module->super.coll_module_enable = enable;
#define OFFER(routine) module->super.coll_##routine = routine;
    ROUTINES(OFFER)
    *priority = calls->priority;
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

/* Debian's op.h includes a header that it does not ship, so the operation's flags cannot be read. */
bool rucx_op_is_predefined(rucx_op op)
{
    /* The usual ones come first. As one expression, all would be compared on every call. */
    static const rucx_op ALL[] = {MPI_SUM,  MPI_MAX,  MPI_MIN, MPI_PROD, MPI_LAND,   MPI_LOR,
                                  MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    for (size_t at = 0; at < sizeof ALL / sizeof *ALL; at++)
        if (op == ALL[at])
            return true;
    return false;
}

void rucx_op_reduce(rucx_op op, const rucx_byte *from, rucx_byte *into, size_t count, rucx_datatype datatype)
{
    mca_coll_base_reduce_local(from, into, count, datatype, op, NULL);
}

int rucx_wrapper_isend(const rucx_byte *bytes, size_t len, int peer, int tag, rucx_comm comm, rucx_request *request)
{
    return mca_pml.pml_isend(bytes, len, MPI_BYTE, peer, tag, MCA_PML_BASE_SEND_STANDARD, comm, request);
}

int rucx_wrapper_wait(rucx_request *request) { return ompi_request_wait(request, MPI_STATUS_IGNORE); }
