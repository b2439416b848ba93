/* The four OpenSHMEM components: spml, atomic, sshmem and scoll. */
#define _GNU_SOURCE
#include "oshmem_config.h"

#include <dlfcn.h>

#include "ompi/runtime/mpiruntime.h"
#include "oshmem/info/info.h"
#include "oshmem/mca/atomic/atomic.h"
#include "oshmem/mca/memheap/base/base.h"
#include "oshmem/mca/scoll/base/base.h"
#include "oshmem/mca/spml/base/base.h"
#include "oshmem/mca/sshmem/sshmem.h"
#include "oshmem/runtime/runtime.h"

#include "shmem_shim.h"

_Static_assert(sizeof(mca_spml_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(mca_atomic_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(mca_sshmem_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(sizeof(mca_scoll_base_component_t) <= RUCX_COMPONENT_BYTES, "component size");
_Static_assert(SHMEM_CMP_EQ == 0 && SHMEM_CMP_NE == 1 && SHMEM_CMP_GT == 2 && SHMEM_CMP_LE == 3 &&
               SHMEM_CMP_LT == 4 && SHMEM_CMP_GE == 5, "comparisons");
_Static_assert(sizeof(opal_vpid_t) == sizeof(uint32_t), "members");

#ifndef MCA_MEMHEAP_MAX_SEGMENTS
#define MCA_MEMHEAP_MAX_SEGMENTS 4
#define TABLE_GROWS 1
#endif

/* A variable of liboshmem, which a plain MPI program does not load. */
#define HOST(name) (*(__typeof__(&name))dlsym(RTLD_DEFAULT, #name))

/* Above every stock component's, and the most that the host accepts. */
enum { PRIORITY = 100 };

static struct rucx_shmem_components components;
/* Null unless rucx is the SPML, which is how its companions know to step aside. */
static const struct rucx_shmem_calls *calls;
static size_t registered;
static map_segment_t own_heap;
static struct rucx_segment symmetric[MCA_MEMHEAP_MAX_SEGMENTS];
static mca_memheap_base_is_memheap_addr_fn_t hosts_is_symmetric;
static long **world_sync;
static bool *has_aborted;
static int *is_in_global_exit;

/* All contexts share the engine, so a handle only has to be unlike the others. */
static int create_context(long options, shmem_ctx_t *context)
{
    (void)options;
    *context = malloc(1);
    return *context ? OSHMEM_SUCCESS : OSHMEM_ERR_OUT_OF_RESOURCE;
}

static char default_context;

static void destroy_context(shmem_ctx_t context)
{
    ((mca_spml_base_module_quiet_fn_t)calls->quiet)(context);
    if (context != (shmem_ctx_t)&default_context)
        free(context);
}

static int succeed(void) { return OSHMEM_SUCCESS; }
static void ignore(void) {}

static map_segment_t described(struct rucx_segment range, segment_type_t type)
{
    return (map_segment_t){
        .super = {range.start, (char *)range.start + range.len},
        .seg_size = range.len,
        .type = type,
    };
}

/* rucx exchanges its own keys. The host's only have to send shmem_ptr on to `pointer`. */
static sshmem_mkey_t blank_key = {.va_base = &blank_key, .u.key = MAP_SEGMENT_SHM_INVALID};

static int get_blank_key(shmem_ctx_t context, int pe, uint32_t segment, sshmem_mkey_t *key)
{
    (void)context, (void)pe, (void)segment;
    *key = blank_key;
    return OSHMEM_SUCCESS;
}

/* The host takes every anonymous mapping below the executable's end for static data. With
 * `ulimit -s unlimited` those are dozens, unlike on each PE, and may crowd out the real one. So the
 * table is written anew while the host works on its first entry, and reads its length afresh. */
static void connect_segments(mca_memheap_map_t *map)
{
    map_segment_t *first = &map->mem_segs[HEAP_SEG_INDEX];
    if (own_heap.super.va_base) {
        own_heap.mkeys_cache = first->mkeys_cache;
        *first = own_heap;
    }
    symmetric[0] = (struct rucx_segment){first->super.va_base, first->seg_size};
    map->n_segments = 1 + calls->find_static_data(symmetric + 1, MCA_MEMHEAP_MAX_SEGMENTS - 1);
    for (int at = 1; at < map->n_segments; at++)
        map->mem_segs[at] = described(symmetric[at], MAP_SEGMENT_STATIC);
    const oshmem_group_t *all = HOST(oshmem_group_all);
    calls->connect(symmetric, map->n_segments, all->my_pe, all->proc_count);
}

/* The host asks this before every access. Its own way of answering takes as long as a put. */
static int is_symmetric(const void *address)
{
    const struct rucx_segment *heap = &symmetric[0], *data = &symmetric[1];
    bool is_usual = ((uintptr_t)address - (uintptr_t)heap->start < heap->len) |
                    ((uintptr_t)address - (uintptr_t)data->start < data->len);
    return OPAL_LIKELY(is_usual) ? 1 : hosts_is_symmetric(address);
}

static sshmem_mkey_t *register_segment(void *start, size_t len, uint64_t id, int *count)
{
    (void)start, (void)len, (void)id;
    if (registered++ == 0)
        connect_segments(&HOST(mca_memheap_base_map));
    *count = 1;
    return &blank_key;
}

static int deregister_segment(sshmem_mkey_t *key)
{
    (void)key;
    if (--registered == 0)
        calls->disconnect();
    return OSHMEM_SUCCESS;
}

static void *pointer(const void *address, sshmem_mkey_t *key, int pe)
{
    (void)key;
    return calls->pointer(address, pe);
}

static int send_bytes(void *from, size_t len, int pe, mca_spml_base_put_mode_t mode)
{
    (void)mode;
    calls->send(from, len, pe);
    return OSHMEM_SUCCESS;
}

static int receive_bytes(void *into, size_t len, int pe)
{
    calls->receive(into, len, pe);
    return OSHMEM_SUCCESS;
}

static size_t width_of(int datatype)
{
    switch (datatype) {
    case SHMEM_SHORT: return sizeof(short);
    case SHMEM_INT: case SHMEM_INT32_T: case SHMEM_FINT4: return sizeof(int32_t);
    case SHMEM_FINT: return sizeof(ompi_fortran_integer_t);
    default: return sizeof(int64_t);
    }
}

static int64_t widened(const void *value, size_t width)
{
    return width == 2 ? *(const int16_t *)value : width == 4 ? *(const int32_t *)value
                                                             : *(const int64_t *)value;
}

static int wait_until(void *word, int comparison, void *value, int datatype)
{
    size_t width = width_of(datatype);
    calls->wait(word, width, comparison, widened(value, width));
    return OSHMEM_SUCCESS;
}

static int test_word(void *word, int comparison, void *value, int datatype, int *holds)
{
    size_t width = width_of(datatype);
    *holds = calls->test(word, width, comparison, widened(value, width));
    return OSHMEM_SUCCESS;
}

static mca_spml_base_module_t *init_spml(int *priority, bool progress_threads, bool always_true)
{
    (void)progress_threads, (void)always_true;
    static mca_spml_base_module_t module;
    /* The host would promise threads although the program has started MPI without them. */
    int *provided = &HOST(oshmem_mpi_thread_provided);
    if (*provided == SHMEM_THREAD_MULTIPLE && !ompi_mpi_thread_multiple)
        *provided = SHMEM_THREAD_SERIALIZED;
    /* Later releases of the series default to locks that can fail to exclude. */
    int *queue_locks = dlsym(RTLD_DEFAULT, "oshmem_shmem_enable_mcs_locks");
    if (queue_locks)
        *queue_locks = 0;
    world_sync = &HOST(mca_scoll_sync_array);
    has_aborted = &HOST(oshmem_shmem_aborted);
    is_in_global_exit = dlsym(RTLD_DEFAULT, "oshmem_shmem_inglobalexit");
    HOST(oshmem_ctx_default) = (shmem_ctx_t)&default_context;

    calls = components.init(ompi_mpi_thread_multiple);
    module = (mca_spml_base_module_t){
        .spml_add_procs = (void *)succeed,
        .spml_del_procs = (void *)succeed,
        .spml_enable = (void *)succeed,
        .spml_register = register_segment,
        .spml_deregister = deregister_segment,
        .spml_oob_get_mkeys = get_blank_key,
        .spml_ctx_create = create_context,
        .spml_ctx_destroy = destroy_context,
        .spml_put = calls->put,
        .spml_put_nb = calls->put_nb,
        .spml_get = calls->get,
        .spml_get_nb = calls->get_nb,
        .spml_recv = receive_bytes,
        .spml_send = send_bytes,
        .spml_wait = wait_until,
        .spml_wait_nb = calls->quiet,
        .spml_test = test_word,
        .spml_fence = calls->fence,
        .spml_quiet = calls->quiet,
        .spml_rmkey_unpack = (void *)ignore,
        .spml_rmkey_free = (void *)ignore,
        .spml_rmkey_ptr = pointer,
        .spml_memuse_hook = calls->allocated,
        .spml_put_all_nb = calls->put_all_nb,
        .self = &module,
    };
    *priority = PRIORITY;
    return &module;
}

static int finalize_spml(void)
{
    if (calls)
        components.finalize();
    calls = NULL;
    return OSHMEM_SUCCESS;
}

static int start_companion(bool progress_threads, bool threads)
{
    (void)progress_threads, (void)threads;
    return calls ? OSHMEM_SUCCESS : OSHMEM_ERR_NOT_AVAILABLE;
}

static mca_atomic_base_module_t *query_atomic(int *priority)
{
    mca_atomic_base_module_t *module = (void *)opal_obj_new(&HOST(mca_atomic_base_module_t_class));
    if (!module)
        return NULL;
    /* This is the first call after the host has filled in its allocator's slots. */
    mca_memheap_base_module_t *allocator = &HOST(mca_memheap);
    hosts_is_symmetric = allocator->memheap_is_symmetric_addr;
    allocator->memheap_is_symmetric_addr = is_symmetric;
    module->atomic_add = calls->add;
    module->atomic_and = calls->and;
    module->atomic_or = calls->or;
    module->atomic_xor = calls->xor;
    module->atomic_fadd = calls->fetch_add;
    module->atomic_fand = calls->fetch_and;
    module->atomic_for = calls->fetch_or;
    module->atomic_fxor = calls->fetch_xor;
    module->atomic_swap = calls->swap;
    module->atomic_cswap = calls->compare_swap;
    *priority = PRIORITY;
    return module;
}

static int create_segment(map_segment_t *segment, const char *name, size_t len, long hint)
{
    (void)name;
    if (hint)
        return OSHMEM_ERR_NOT_IMPLEMENTED;
    struct rucx_segment heap = {calls->create_heap(len), len};
    *segment = own_heap = described(heap, MAP_SEGMENT_ALLOC_MMAP);
#if !OPAL_ENABLE_DEBUG && !TABLE_GROWS
    /* The host may go on to add as many static segments as its whole table holds. It stays within
     * the table only if it does not count the heap, which `connect_segments` puts back. */
    HOST(mca_memheap_base_map).n_segments--;
#endif
    return OSHMEM_SUCCESS;
}

static void *attach_nothing(map_segment_t *segment, sshmem_mkey_t *key)
{
    (void)segment, (void)key;
    return NULL;
}

static int query_sshmem(mca_base_module_t **found, int *priority, const char *hint)
{
    (void)hint;
    static mca_sshmem_base_module_t module = {
        .module_init = succeed,
        .segment_create = create_segment,
        .segment_attach = attach_nothing,
        .segment_detach = (void *)succeed,
        .unlink = (void *)succeed,
        .module_finalize = succeed,
    };
    *found = calls ? (mca_base_module_t *)&module : NULL;
    *priority = PRIORITY;
    return OSHMEM_SUCCESS;
}

static struct rucx_active_set active_set(const oshmem_group_t *group, const long *sync)
{
    return (struct rucx_active_set){group->proc_vpids, group->proc_count,
                                    sync == *world_sync ? NULL : sync};
}

static int barrier(oshmem_group_t *group, long *sync, int algorithm)
{
    (void)algorithm;
    struct rucx_active_set set = active_set(group, sync);
    calls->barrier(&set);
    return OSHMEM_SUCCESS;
}

static int collect(oshmem_group_t *group, void *target, const void *source, size_t len, long *sync,
                   bool is_fixed, int algorithm)
{
    (void)algorithm;
    struct rucx_active_set set = active_set(group, sync);
    calls->collect(&set, target, source, len, is_fixed);
    return OSHMEM_SUCCESS;
}

static int all_to_all(oshmem_group_t *group, void *target, const void *source,
                      ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count, size_t width,
                      long *sync, int algorithm)
{
    (void)algorithm;
    struct rucx_active_set set = active_set(group, sync);
    calls->all_to_all(&set, target, source, target_stride, source_stride, count, width);
    return OSHMEM_SUCCESS;
}

/* The slots left empty fall to the host's components. */
static mca_scoll_base_module_t *query_scoll(oshmem_group_t *group, int *priority)
{
    (void)group;
    mca_scoll_base_module_t *module = (void *)opal_obj_new(&HOST(mca_scoll_base_module_t_class));
    if (!module)
        return NULL;
    module->scoll_barrier = barrier;
    module->scoll_collect = collect;
    module->scoll_alltoall = all_to_all;
    module->scoll_module_enable = (void *)succeed;
    *priority = PRIORITY;
    return module;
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
        .atomic_query = query_atomic,
    };
    *(mca_sshmem_base_component_t *)given->sshmem = (mca_sshmem_base_component_t){
        .base_version = {MCA_SSHMEM_BASE_VERSION_2_0_0, IDENTITY},
        .runtime_query = query_sshmem,
    };
    *(mca_scoll_base_component_t *)given->scoll = (mca_scoll_base_component_t){
        .scoll_version = {MCA_SCOLL_BASE_VERSION_2_0_0, IDENTITY},
        .scoll_init = start_companion,
        .scoll_query = query_scoll,
    };
}

int rucx_shmem_allgather(const void *own, void *all, int len)
{
    return PMPI_Allgather(own, len, MPI_BYTE, all, len, MPI_BYTE, HOST(oshmem_comm_world));
}

void rucx_shmem_set_heap_size(size_t len)
{
    HOST(oshmem_shmem_info_env).symmetric_heap_size = len;
}

/* With both set, the host's exit handler finalizes nothing. */
void rucx_shmem_disown(void)
{
    if (has_aborted)
        *has_aborted = true;
    if (is_in_global_exit)
        *is_in_global_exit = 1;
}
