/* The OpenSHMEM types that cross between the shim and Rust; host/src/shmem.rs mirrors them. */
#ifndef RUCX_SHMEM_SHIM_H
#define RUCX_SHMEM_SHIM_H

#include "shim.h"

/* Symmetric memory: the heap first, then the program's static data. */
struct rucx_segment {
    void *start;
    size_t len;
};

/* The PEs of a collective, in ascending order. */
struct rucx_active_set {
    const uint32_t *members;
    size_t count;
    /* NULL for shmem_barrier_all and shmem_sync_all. */
    const long *sync;
};

struct rucx_shmem_components {
    void *spml, *atomic, *sshmem, *scoll;
    int (*register_params)(void);
    const struct rucx_shmem_calls *(*init)(bool threads);
    void (*finalize)(void);
};

/* The host calls the untyped ones itself. */
struct rucx_shmem_calls {
    void *(*create_heap)(size_t len);
    size_t (*find_static_data)(struct rucx_segment *segments, size_t room);
    void (*connect)(const struct rucx_segment *segments, size_t count, int me, int pes);
    void (*disconnect)(void);
    void *(*pointer)(const void *address, int pe);
    void (*send)(const void *from, size_t len, int pe);
    void (*receive)(void *into, size_t len, int pe);
    void (*wait)(const void *word, size_t width, int comparison, int64_t value);
    bool (*test)(const void *word, size_t width, int comparison, int64_t value);
    void (*barrier)(const struct rucx_active_set *set);
    void (*collect)(const struct rucx_active_set *set, void *target, const void *source, size_t len,
                    bool is_fixed);
    void (*all_to_all)(const struct rucx_active_set *set, void *target, const void *source,
                       ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count, size_t width);
    void *allocated, *put, *put_nb, *get, *get_nb, *fence, *quiet, *put_all_nb;
    void *add, *and, *or, *xor, *fetch_add, *fetch_and, *fetch_or, *fetch_xor, *swap, *compare_swap;
};

#endif
