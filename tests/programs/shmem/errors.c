/* Mistakes that must end the job. */
#include "mistake.h"

#include <sys/mman.h>

enum { BEYOND_THE_HEAP = 1024 * MIB };

static long local[4096];

static void *large_buffer(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *buffer = mmap(NULL, BEYOND_THE_HEAP, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(buffer != MAP_FAILED);
    return buffer;
}

MISTAKE(put_past_the_heap, shmem_putmem(named(heap), large_buffer(), BEYOND_THE_HEAP, next))
MISTAKE(get_past_the_heap, shmem_getmem_nbi(large_buffer(), named(heap), BEYOND_THE_HEAP, next))
MISTAKE(put_past_static_data,
        shmem_putmem_nbi(named(before_static_end(8)), local, sizeof local, next))
MISTAKE(get_past_own_static_data,
        shmem_getmem(local, named(before_static_end(8)), sizeof local, rank))
MISTAKE(length_that_wraps_around, shmem_putmem(named(heap + 8), local, (size_t)-8, next))
MISTAKE(stride_past_the_heap,
        named(heap + BEYOND_THE_HEAP); shmem_long_iput(heap, local, BEYOND_THE_HEAP, 1, 2, next))
MISTAKE(put_to_the_stack, long word; shmem_long_p(named(&word), 1, next))
MISTAKE(atomic_on_private_memory, shmem_long_atomic_inc(named(malloc(sizeof(long))), next))
MISTAKE(put_to_a_pe_past_the_last, shmem_long_p(heap, 1, named_number(size + 4711)))
MISTAKE(atomic_on_a_negative_pe, shmem_long_atomic_fetch(heap, named_number(-4711)))
MISTAKE(misaligned_wide_atomic, shmem_long_atomic_fetch_inc(named((char *)heap + 60), next))
MISTAKE(misaligned_narrow_atomic, shmem_int_atomic_inc(named((char *)local + 2), next))

static long sync_words[SHMEM_SYNC_SIZE];
MISTAKE(put_to_null, shmem_putmem(NULL, heap, named_number(24), next))
MISTAKE(broadcast_to_null, shmem_broadcast64(NULL, heap, named_number(24) / 8, 0, 0, 0, 1, sync_words))
MISTAKE(reduction_of_null, shmem_long_sum_to_all(heap, NULL, named_number(24) / 8, 0, 0, 1, heap, sync_words))
MISTAKE(lock_in_private_memory, shmem_set_lock(named(calloc(1, sizeof(long)))))

SHMEM_CASES(CASE(put_past_the_heap), CASE(get_past_the_heap), CASE(put_past_static_data),
            CASE(get_past_own_static_data), CASE(length_that_wraps_around),
            CASE(stride_past_the_heap), CASE(put_to_the_stack), CASE(atomic_on_private_memory),
            CASE(put_to_a_pe_past_the_last), CASE(atomic_on_a_negative_pe),
            CASE(misaligned_wide_atomic), CASE(misaligned_narrow_atomic), CASE(put_to_null),
            CASE(broadcast_to_null), CASE(reduction_of_null), CASE(lock_in_private_memory))
