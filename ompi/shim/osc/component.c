/* The osc component and its modules. */
#include "osc/parts.h"

#include <stdatomic.h>

#include "ompi/runtime/mpiruntime.h"

#include "rucx/process.h"

/* Above osc/rdma's 101 in 4.1. */
enum { PRIORITY = 102 };

_Static_assert(sizeof(ompi_osc_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(ompi_osc_base_module_t) <= RUCX_MODULE_BYTES, "module size");

const struct rucx_osc_calls *rucx_osc;
bool rucx_osc_is_running;
static atomic_int own_windows;

/* MPI_WIN_NULL is always in the table. */
static int all_windows(void) { return ompi_mpi_windows.size - ompi_mpi_windows.number_free - 1; }

bool rucx_has_windows(void) { return all_windows() > 0; }
bool rucx_has_foreign_windows(void) { return all_windows() > atomic_load_explicit(&own_windows, memory_order_relaxed); }

static int start(bool progress_threads, bool threads)
{
    rucx_osc_is_running = rucx_osc->is_wanted();
    if (!rucx_osc_is_running)
        return OMPI_ERR_NOT_AVAILABLE;
    rucx_osc_spare_rivals();
    return OMPI_SUCCESS;
}

/* Open MPI's monitoring can count only the accesses of its own components. */
int rucx_osc_priority(void) { return rucx_osc_is_running && !rucx_is_wrapped() ? PRIORITY : -1; }

static int finalize(void)
{
    rucx_osc_is_running = false;
    rucx_osc->finalize();
    return OMPI_SUCCESS;
}

static int query(MPI_Win win, void **base, size_t len, int unit, MPI_Comm comm, opal_info_t *info, int flavor)
{
    return rucx_osc_priority();
}

static int create(MPI_Win win, void **base, size_t len, int unit, MPI_Comm comm, opal_info_t *info, int flavor, int *model)
{
    struct rucx_window_part part = {.flavor = RUCX_DYNAMIC, .len = len, .unit = unit};
    switch (flavor) {
    case MPI_WIN_FLAVOR_CREATE: part.flavor = RUCX_CREATED, part.base = *base; break;
    case MPI_WIN_FLAVOR_ALLOCATE: part.flavor = RUCX_ALLOCATED; break;
    case MPI_WIN_FLAVOR_SHARED: part.flavor = RUCX_SHARED; break;
    }
    int code = rucx_osc->create(win, &part, comm);
    if (code != OMPI_SUCCESS)
        return code;
    if (base != NULL)
        *base = part.base;
    *model = MPI_WIN_UNIFIED;
    own_windows++;
    return OMPI_SUCCESS;
}

static int free_window(MPI_Win win)
{
    bool is_finalizing =
        WITH_PML_SESSIONS ? rucx_sessions_are_over() : ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
    int code = rucx_osc->free(win, is_finalizing);
    own_windows -= code == OMPI_SUCCESS;
    return code;
}

static int accumulate(const void *origin, int count, MPI_Datatype type, int rank, ptrdiff_t at, int target_count,
                      MPI_Datatype target_type, MPI_Op op, MPI_Win win)
{
    return rucx_osc->raccumulate(origin, count, type, rank, at, target_count, target_type, op, win, NULL);
}

/* With MPI_NO_OP the origin's arguments may be anything. */
static int rget_accumulate(const void *origin, int count, MPI_Datatype type, void *result, int result_count,
                           MPI_Datatype result_type, int rank, ptrdiff_t at, int target_count, MPI_Datatype target_type,
                           MPI_Op op, MPI_Win win, MPI_Request *request)
{
    if (op == MPI_NO_OP)
        count = 0, type = MPI_BYTE;
    return rucx_osc->rget_accumulate(origin, count, type, result, result_count, result_type, rank, at, target_count, target_type,
                                     op, win, request);
}

static int get_accumulate(const void *origin, int count, MPI_Datatype type, void *result, int result_count,
                          MPI_Datatype result_type, int rank, ptrdiff_t at, int target_count, MPI_Datatype target_type, MPI_Op op,
                          MPI_Win win)
{
    return rget_accumulate(origin, count, type, result, result_count, result_type, rank, at, target_count, target_type, op, win,
                           NULL);
}

void rucx_window_set_module(rucx_win win, void *module)
{
    win->w_osc_module = module;
    *win->w_osc_module = (ompi_osc_base_module_t){
        .osc_win_shared_query = rucx_osc->shared_query,
        .osc_win_attach = rucx_osc->attach,
        .osc_win_detach = rucx_osc->detach,
        .osc_free = free_window,
        .osc_put = rucx_osc->put,
        .osc_get = rucx_osc->get,
        .osc_accumulate = accumulate,
        .osc_compare_and_swap = rucx_osc->compare_and_swap,
        .osc_fetch_and_op = rucx_osc->fetch_and_op,
        .osc_get_accumulate = get_accumulate,
        .osc_rput = rucx_osc->rput,
        .osc_rget = rucx_osc->rget,
        .osc_raccumulate = rucx_osc->raccumulate,
        .osc_rget_accumulate = rget_accumulate,
        .osc_fence = rucx_osc->fence,
        .osc_start = rucx_osc->start,
        .osc_complete = rucx_osc->complete,
        .osc_post = rucx_osc->post,
        .osc_wait = rucx_osc->wait,
        .osc_test = rucx_osc->test,
        .osc_lock = rucx_osc->lock,
        .osc_unlock = rucx_osc->unlock,
        .osc_lock_all = rucx_osc->lock_all,
        .osc_unlock_all = rucx_osc->unlock_all,
        .osc_sync = rucx_osc->sync,
        .osc_flush = rucx_osc->flush,
        .osc_flush_all = rucx_osc->flush_all,
        .osc_flush_local = rucx_osc->flush_local,
        .osc_flush_local_all = rucx_osc->flush_local_all,
    };
}

void rucx_osc_fill(void *component, const struct rucx_osc_calls *calls, const int version[3])
{
    rucx_osc = calls;
    *(ompi_osc_base_component_t *)component = (ompi_osc_base_component_t){
        .osc_version = {
            OMPI_OSC_BASE_VERSION_3_0_0,
            .mca_component_name = "rucx",
            .mca_component_major_version = version[0],
            .mca_component_minor_version = version[1],
            .mca_component_release_version = version[2],
        },
        .osc_init = start,
        .osc_query = query,
        .osc_select = create,
        .osc_finalize = finalize,
    };
}
