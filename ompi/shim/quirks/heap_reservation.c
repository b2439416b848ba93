/* Before it asks sshmem for a heap, Open MPI reserves as much private memory at an address that it
 * wants on every PE. That fails for a heap beyond the machine's memory, however little of it is used,
 * and wherever a PE has the address in use. rucx needs no common address, so it has Open MPI reserve
 * the least that it can, and corrects the size before the allocator sees it.
 *
 * Releases: 5.0.
 * Test: tests/shmem, `only_touched_pages_are_committed`. */
#include "shmem/parts.h"

#include <limits.h>
#include <sys/mman.h>

#include "opal/mca/base/mca_base_var.h"
#include "oshmem/info/info.h"

static size_t wanted;
static mca_memheap_base_component_t *allocator;
static mca_memheap_base_component_init_fn_t original_init;

/* Open MPI's storage of a parameter, whose variable it need not export. */
static void *parameter(const char *framework, const char *name)
{
    void *storage = NULL;
    int index = mca_base_var_find("oshmem", framework, "base", name);
    if (index >= 0)
        mca_base_var_get_value(index, &storage, NULL, NULL);
    return storage;
}

void rucx_shrink_reservation(void)
{
    size_t *size = &OSHMEM(oshmem_shmem_info_env).symmetric_heap_size;
    wanted = memheap_align(*size);
    *size = MEMHEAP_BASE_MIN_SIZE;
    /* With this value Open MPI falls back to a fixed address if the PEs cannot agree on one. */
    void **address = parameter("sshmem", "start_address");
    if (address)
        *address = NULL;
}

static int init_allocator(memheap_context_t *heap)
{
    heap->user_size = wanted;
    heap->private_base_addr = (char *)heap->user_base_addr + wanted;
    allocator->memheap_init = original_init;
    return original_init(heap);
}

size_t rucx_undo_reservation(size_t len)
{
    void **reserved = parameter("sshmem", "start_address");
    if (reserved && *reserved)
        munmap(*reserved, len);
    OSHMEM(oshmem_shmem_info_env).symmetric_heap_size = wanted;
    /* Open MPI would warn of segments that `connect_segments` is about to drop. */
    int *tolerated = parameter("memheap", "max_segments");
    if (tolerated)
        *tolerated = INT_MAX;

    /* The selection has left one component in the list. */
    mca_base_component_list_item_t *chosen =
        (void *)opal_list_get_first(&OSHMEM(oshmem_memheap_base_framework).framework_components);
    allocator = (mca_memheap_base_component_t *)chosen->cli_component;
    original_init = allocator->memheap_init;
    allocator->memheap_init = init_allocator;
    return wanted + (len - MEMHEAP_BASE_MIN_SIZE);
}
