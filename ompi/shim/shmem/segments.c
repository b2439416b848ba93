/* Open MPI's table of symmetric memory, and the sshmem module, which makes its first entry. */
#include "shmem/parts.h"

static size_t registered;
static map_segment_t own_heap;
/* The heap, and the first range of static data. */
static struct rucx_segment usual[2];
static mca_memheap_base_is_memheap_addr_fn_t original_is_symmetric;

static map_segment_t described(struct rucx_segment range, segment_type_t type)
{
    return (map_segment_t){
        .super = {range.start, (char *)range.start + range.len},
        .seg_size = range.len,
        .type = type,
    };
}

/* rucx exchanges its own keys. Open MPI's only have to send shmem_ptr on to `pointer`. */
static sshmem_mkey_t blank_key = {.va_base = &blank_key, .u.key = MAP_SEGMENT_SHM_INVALID};

static int get_blank_key(shmem_ctx_t context, int pe, uint32_t segment, sshmem_mkey_t *key)
{
    *key = blank_key;
    return OSHMEM_SUCCESS;
}

/* Open MPI takes every anonymous mapping below the executable's end for static data. With
 * `ulimit -s unlimited` those are dozens, unlike on each PE, and may crowd out the real one. So the
 * table is written anew while Open MPI works on its first entry, and reads its length afresh.
 * `static_data_is_found_with_an_unlimited_stack` shows it, in 4.1 and 5.0. */
static void connect_segments(mca_memheap_map_t *map)
{
    map_segment_t *first = &map->mem_segs[HEAP_SEG_INDEX];
    if (own_heap.super.va_base) {
        own_heap.mkeys_cache = first->mkeys_cache;
        *first = own_heap;
    }
#if WITH_QUIRKS_SEGMENT_OVERFLOW
    int room = sizeof map->mem_segs / sizeof *map->mem_segs;
#else
    /* Open MPI holds a pointer into the table, so it must not grow. It has room for all that Open MPI took for
     * static data, and the real static data is among that. */
    int room = map->capacity;
#endif
    struct rucx_segment all[room];
    all[0] = (struct rucx_segment){first->super.va_base, first->seg_size};
    map->n_segments = 1 + rucx_shmem->find_static_data(all + 1, room - 1);
    for (int at = 1; at < map->n_segments; at++)
        map->mem_segs[at] = described(all[at], MAP_SEGMENT_STATIC);
    memcpy(usual, all, (map->n_segments > 1 ? 2 : 1) * sizeof *all);
    const oshmem_group_t *world = OSHMEM(oshmem_group_all);
    rucx_shmem->connect(all, map->n_segments, world->my_pe, world->proc_count);
}

/* Open MPI asks this before every access. Its own way of answering takes as long as a put. */
static int is_symmetric(const void *address)
{
    const struct rucx_segment *heap = &usual[0], *data = &usual[1];
    bool is_usual = ((uintptr_t)address - (uintptr_t)heap->start < heap->len) |
                    ((uintptr_t)address - (uintptr_t)data->start < data->len);
    return OPAL_LIKELY(is_usual) ? 1 : original_is_symmetric(address);
}

void rucx_segments_answer_first(void)
{
    mca_memheap_base_module_t *allocator = &OSHMEM(mca_memheap);
    original_is_symmetric = allocator->memheap_is_symmetric_addr;
    allocator->memheap_is_symmetric_addr = is_symmetric;
}

static sshmem_mkey_t *register_segment(void *start, size_t len, uint64_t id, int *count)
{
    if (registered++ == 0)
        connect_segments(&OSHMEM(mca_memheap_base_map));
    *count = 1;
    return &blank_key;
}

static int deregister_segment(sshmem_mkey_t *key)
{
    if (--registered == 0)
        rucx_shmem->disconnect();
    return OSHMEM_SUCCESS;
}

static void *pointer(const void *address, sshmem_mkey_t *key, int pe)
{
    return rucx_shmem->pointer(address, pe);
}

void rucx_segments_fill(mca_spml_base_module_t *module)
{
    module->spml_register = register_segment;
    module->spml_deregister = deregister_segment;
    module->spml_oob_get_mkeys = get_blank_key;
    module->spml_rmkey_unpack = (void *)ignore;
    module->spml_rmkey_free = (void *)ignore;
    module->spml_rmkey_ptr = pointer;
}

static int start_module(void)
{
    if (WITH_QUIRKS_HEAP_RESERVATION)
        rucx_shrink_reservation();
    return OSHMEM_SUCCESS;
}

static int create_segment(map_segment_t *segment, const char *name, size_t len, long hint)
{
    if (hint)
        return OSHMEM_ERR_NOT_IMPLEMENTED;
    if (WITH_QUIRKS_HEAP_RESERVATION)
        len = rucx_undo_reservation(len);
    if (WITH_QUIRKS_SEGMENT_OVERFLOW)
        rucx_uncount_heap();
    struct rucx_segment heap = {rucx_shmem->create_heap(len), len};
    *segment = own_heap = described(heap, MAP_SEGMENT_ALLOC_MMAP);
    return OSHMEM_SUCCESS;
}

static void *attach_nothing(map_segment_t *segment, sshmem_mkey_t *key)
{
    return NULL;
}

int rucx_sshmem_query(mca_base_module_t **found, int *priority, const char *hint)
{
    static mca_sshmem_base_module_t module = {
        .module_init = start_module,
        .segment_create = create_segment,
        .segment_attach = attach_nothing,
        .segment_detach = (void *)succeed,
        .unlink = (void *)succeed,
        .module_finalize = succeed,
    };
    *found = rucx_shmem ? (mca_base_module_t *)&module : NULL;
    *priority = RUCX_SHMEM_PRIORITY;
    return OSHMEM_SUCCESS;
}
