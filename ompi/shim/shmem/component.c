/* The structs of the four OpenSHMEM components, their start and end, and Open MPI's services. */
#include "shmem/parts.h"

#include "ompi/runtime/mpiruntime.h"
#include "oshmem/info/info.h"
#include "oshmem/runtime/params.h"

_Static_assert(sizeof(mca_spml_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(mca_atomic_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(mca_sshmem_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(mca_scoll_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");

static struct rucx_shmem_components components;
static bool has_recursive_locks;
static void *(*original_pointer)(const void *, int);

static mca_spml_base_module_t *init_spml(int *priority, bool progress_threads, bool always_true)
{
    /* A plug-in, such as a Python extension, may have loaded it privately. */
    rucx_loaded_library(RUCX_LIBOSHMEM, RTLD_GLOBAL);
    /* Open MPI would promise threads although the program has started MPI without them. */
    int *provided = &OSHMEM(oshmem_mpi_thread_provided);
    if (*provided == SHMEM_THREAD_MULTIPLE && !ompi_mpi_thread_multiple)
        *provided = SHMEM_THREAD_SERIALIZED;
    has_recursive_locks = OSHMEM(oshmem_shmem_lock_recursive);
    original_pointer = dlsym(RTLD_DEFAULT, "pshmem_ptr");

    rucx_shmem = components.init(ompi_mpi_thread_multiple);
    rucx_exclude_rivals();
    rucx_share_mpi();
    OSHMEM(oshmem_ctx_default) = rucx_shmem->default_context();
    *priority = RUCX_SHMEM_PRIORITY;
    return rucx_spml_module();
}

static int finalize_spml(void)
{
    if (rucx_shmem)
        components.finalize();
    rucx_shmem = NULL;
    return OSHMEM_SUCCESS;
}

static int start_companion(bool progress_threads, bool threads)
{
    return rucx_shmem ? OSHMEM_SUCCESS : OSHMEM_ERR_NOT_AVAILABLE;
}

void rucx_shmem_fill(const struct rucx_shmem_components *given, const int version[3])
{
#define IDENTITY                                                                                  \
    .mca_component_name = "rucx", .mca_component_major_version = version[0],                      \
    .mca_component_minor_version = version[1], .mca_component_release_version = version[2]
    components = *given;
    *(mca_spml_base_component_t *)given->spml = (mca_spml_base_component_t){
        .spmlm_version = {MCA_SPML_BASE_VERSION_2_0_0, IDENTITY,
                          .mca_register_component_params = given->register_params},
        .spmlm_init = init_spml,
        .spmlm_finalize = finalize_spml,
    };
    *(mca_atomic_base_component_t *)given->atomic = (mca_atomic_base_component_t){
        .atomic_version = {MCA_ATOMIC_BASE_VERSION_2_0_0, IDENTITY},
        .atomic_startup = start_companion,
        .atomic_query = rucx_atomic_query,
    };
    *(mca_sshmem_base_component_t *)given->sshmem = (mca_sshmem_base_component_t){
        .base_version = {MCA_SSHMEM_BASE_VERSION_2_0_0, IDENTITY},
        .runtime_query = rucx_sshmem_query,
    };
    *(mca_scoll_base_component_t *)given->scoll = (mca_scoll_base_component_t){
        .scoll_version = {MCA_SCOLL_BASE_VERSION_2_0_0, IDENTITY},
        .scoll_init = start_companion,
        .scoll_query = rucx_scoll_query,
    };
    rucx_prepare_for_shmem();
}

int rucx_shmem_allgather(const void *own, void *all, int len)
{
    return PMPI_Allgather(own, len, MPI_BYTE, all, len, MPI_BYTE, OSHMEM(oshmem_comm_world));
}

void rucx_shmem_set_heap_size(size_t len)
{
    OSHMEM(oshmem_shmem_info_env).symmetric_heap_size = len;
}

bool rucx_shmem_has_recursive_locks(void) { return has_recursive_locks; }
void *rucx_shmem_pointer(const void *address, int pe) { return original_pointer(address, pe); }
