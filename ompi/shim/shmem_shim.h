/* The OpenSHMEM types that cross between the shim and Rust; ompi/src/shmem.rs mirrors them. */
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

enum { RUCX_SIGNED, RUCX_UNSIGNED, RUCX_REAL, RUCX_LONG_DOUBLE, RUCX_COMPLEX };

/* One of the standard's types. */
struct rucx_element {
    uint8_t kind, width;
};

enum rucx_operation { RUCX_AND, RUCX_OR, RUCX_XOR, RUCX_MAX, RUCX_MIN, RUCX_SUM, RUCX_PRODUCT };

/* The words of the heap that are set aside for the queues of locks. */
enum { RUCX_LOCK_NODES = 1 << 16 };

enum { RUCX_ALL, RUCX_ANY, RUCX_SOME };

/* A wait or test on an array. */
struct rucx_watch {
    void *words;
    size_t count;
    const int *status;
    const void *values;
    size_t *indices;
    int comparison;
    struct rucx_element element;
    uint8_t quantity;
    bool is_vector, blocks;
};

struct rucx_shmem_components {
    void *spml, *atomic, *sshmem, *scoll;
    int (*register_params)(void);
    const struct rucx_shmem_calls *(*init)(bool threads);
    void (*finalize)(void);
};

/* In these two, the host calls the untyped functions itself. */
struct rucx_team_calls {
    /* The handles of the predefined teams. */
    void *world, *shared;
    void *my_pe, *n_pes, *get_config, *translate_pe, *split_strided, *split_2d;
    void *create_context, *of_context, *destroy, *sync;
    void (*all_to_all)(void *team, void *target, const void *source, ptrdiff_t target_stride,
                       ptrdiff_t source_stride, size_t count, struct rucx_element element);
    void (*broadcast)(void *team, void *target, const void *source, size_t count,
                      struct rucx_element element, int root);
    void (*collect)(void *team, void *target, const void *source, size_t count,
                    struct rucx_element element, bool is_fixed);
    void (*reduce)(void *team, void *target, const void *source, size_t count,
                   struct rucx_element element, enum rucx_operation operation);
};

typedef int rucx_fetch(void *context, void *word, void *previous, uint64_t operand, size_t width,
                       int pe);

struct rucx_shmem_calls {
    void *(*create_heap)(size_t len);
    size_t (*find_static_data)(struct rucx_segment *segments, size_t room);
    void (*connect)(const struct rucx_segment *segments, size_t count, int me, int pes);
    void (*disconnect)(void);
    void *(*pointer)(const void *address, int pe);
    void (*send)(const void *from, size_t len, int pe);
    void (*receive)(void *into, size_t len, int pe);
    void (*wait)(const void *word, struct rucx_element element, int comparison, const void *value);
    bool (*test)(const void *word, struct rucx_element element, int comparison, const void *value);
    size_t (*watch)(const struct rucx_watch *watch);
    void (*barrier)(const struct rucx_active_set *set);
    void (*collect)(const struct rucx_active_set *set, void *target, const void *source, size_t len,
                    bool is_fixed);
    void (*all_to_all)(const struct rucx_active_set *set, void *target, const void *source,
                       ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count, size_t width);
    void *(*default_context)(void);
    void *create_context, *destroy_context;
    void *allocated, *put, *put_nb, *put_signal, *put_signal_nb, *get, *get_nb, *fence, *quiet, *put_all_nb;
    void *add, *and, *or, *xor, *fetch_add, *fetch_and, *fetch_or, *fetch_xor, *swap, *compare_swap;
    rucx_fetch *fetch_add_nb, *fetch_and_nb, *fetch_or_nb, *fetch_xor_nb, *swap_nb;
    int (*compare_swap_nb)(void *context, void *word, void *previous, uint64_t expected,
                           uint64_t operand, size_t width, int pe);
    struct rucx_team_calls teams;
};

#endif
