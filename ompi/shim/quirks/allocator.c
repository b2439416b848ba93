/* The rules of OpenSHMEM that Open MPI's allocation routines break, kept from inside them: so they
 * hold however a routine is reached. Open MPI skips its barrier when one of these slots fails.
 *
 * Releases: 4.1 and 5.0.
 * Test: tests/shmem, `allocation_keeps_the_standards_rules` and `transfers_of_nothing_accept_null`. */
#include "shmem/parts.h"

static mca_memheap_base_module_t original;
static void (*barrier_all)(void);
/* The block that this thread has allocated last. */
static _Thread_local struct rucx_segment fresh;
static void *lock_nodes;

static int allocate(size_t len, void **block)
{
    int code = len == 0 ? OSHMEM_ERROR : original.memheap_alloc(len, block);
    if (code == OSHMEM_SUCCESS)
        fresh = (struct rucx_segment){*block, len};
    return code;
}

static int allocate_aligned(size_t alignment, size_t len, void **block)
{
    return len == 0 ? OSHMEM_ERROR : original.memheap_memalign(alignment, len, block);
}

/* Open MPI would move the block at once, when a peer's put to it may still be to come. */
static int reallocate(size_t len, void *old, void **block)
{
    if (!old)
        return allocate(len, block);
    barrier_all();
    if (len > 0)
        return original.memheap_realloc(len, old, block);
    original.memheap_free(old);
    return OSHMEM_ERROR;
}

/* Stands for liboshmem's memset. shmem_calloc clears its block after its barrier, and without another
 * a peer that is done could put into the block before it is cleared. */
static void *fill(void *start, int byte, size_t len)
{
    memset(start, byte, len);
    if (start && start == fresh.start && len == fresh.len) {
        fresh.start = NULL;
        barrier_all();
    }
    return start;
}

/* Open MPI asks this before it looks at the length, and a transfer of nothing may name NULL. The SPML
 * refuses any other. */
static int is_symmetric_or_null(const void *address)
{
    return !address || original.memheap_is_symmetric_addr(address);
}

void rucx_correct_allocator(void)
{
    mca_memheap_base_module_t *allocator = &OSHMEM(mca_memheap);
    original = *allocator;
    barrier_all = dlsym(RTLD_DEFAULT, "pshmem_barrier_all");
    allocator->memheap_alloc = allocate;
    allocator->memheap_memalign = allocate_aligned;
    allocator->memheap_realloc = reallocate;
    allocator->memheap_is_symmetric_addr = is_symmetric_or_null;
    rucx_rebind(RUCX_LIBOSHMEM, "memset", fill);
    original.memheap_private_alloc(RUCX_LOCK_NODES * sizeof(uint32_t), &lock_nodes);
}

uint32_t *rucx_shmem_lock_nodes(void) { return lock_nodes; }
