/* The entry points of the OpenSHMEM components, and Open MPI's services to them. */
#pragma once

#include <shmem.h>

#include "rucx/reduction.h"

/* What OpenSHMEM 1.5 adds. No call reaches these slots in a series without it. */
#ifndef SHMEM_TEAM_WORLD
typedef void *shmem_team_t;
typedef struct { int num_contexts; } shmem_team_config_t;
#define SHMEM_SIGNAL_SET 1
#define SHMEM_SIGNAL_ADD 2
#define SHMEM_TEAM_NUM_CONTEXTS 1
#endif

typedef shmem_ctx_t rucx_context;
/* Rust has a type of its own for this, in src/sys/handles.rs. */
typedef shmem_team_t rucx_team_handle;
typedef shmem_team_config_t rucx_team_config;

static const int RUCX_SIGNAL_SET = SHMEM_SIGNAL_SET, RUCX_SIGNAL_ADD = SHMEM_SIGNAL_ADD;
static const long RUCX_TEAM_NUM_CONTEXTS = SHMEM_TEAM_NUM_CONTEXTS;
/** The words of the heap that are set aside for the queues of locks. */
static const size_t RUCX_LOCK_NODES = 1 << 16;

/** A range of symmetric memory. The heap comes first, then the program's static data. */
struct rucx_segment {
    rucx_byte *start;
    size_t len;
};

/** The PEs of a collective. Only the shim makes one. */
struct rucx_active_set {
    const uint32_t *members;
    size_t count;
    /* NULL for shmem_barrier_all and shmem_sync_all. */
    const long *sync;
};

/** How many words of a watch must meet their conditions. */
enum __attribute__((packed)) rucx_quantity { RUCX_ALL, RUCX_ANY, RUCX_SOME };

/** A wait or test on an array, as the program has asked for it. */
struct rucx_watch {
    rucx_byte *words;
    size_t count;
    /** Null, or for each word whether to leave it out. */
    const int *status;
    /** One for each word with `is_vector`, and otherwise one for all. */
    const rucx_byte *values;
    /** Only for the quantity "some". */
    size_t *indices;
    int comparison;
    struct rucx_element element;
    enum rucx_quantity quantity;
    bool is_vector, blocks;
};

/** Those that return a code have the signatures of the standard's routines. */
struct rucx_team_calls {
    rucx_team_handle world, shared;
    int (*my_pe)(rucx_team_handle), (*n_pes)(rucx_team_handle);
    int (*get_config)(rucx_team_handle, long mask, rucx_team_config *);
    int (*translate_pe)(rucx_team_handle from, int pe, rucx_team_handle to);
    int (*split_strided)(rucx_team_handle, int start, int stride, int size, const rucx_team_config *, long mask,
                         rucx_team_handle *);
    int (*split_2d)(rucx_team_handle, int width, const rucx_team_config *, long, rucx_team_handle *row,
                    const rucx_team_config *, long, rucx_team_handle *column);
    int (*create_context)(rucx_team_handle, long options, rucx_context *);
    int (*of_context)(rucx_context, rucx_team_handle *);
    int (*destroy)(rucx_team_handle), (*sync)(rucx_team_handle);
    void (*all_to_all)(rucx_team_handle, rucx_byte *target, const rucx_byte *source, ptrdiff_t target_stride,
                       ptrdiff_t source_stride, size_t count, struct rucx_element);
    void (*broadcast)(rucx_team_handle, rucx_byte *target, const rucx_byte *source, size_t count,
                      struct rucx_element, int root);
    void (*collect)(rucx_team_handle, rucx_byte *target, const rucx_byte *source, size_t count,
                    struct rucx_element, bool is_fixed);
    void (*reduce)(rucx_team_handle, rucx_byte *target, const rucx_byte *source, size_t count,
                   struct rucx_element, enum rucx_operation);
};

/* The symmetric address comes first in puts and gets alike. The C interface passes no handle. */
typedef int rucx_transfer(rucx_context, rucx_byte *remote, size_t len, rucx_byte *local, int pe);
typedef int rucx_start_transfer(rucx_context, rucx_byte *remote, size_t len, rucx_byte *local, int pe, void **handle);
typedef int rucx_signal(rucx_context, rucx_byte *remote, size_t len, rucx_byte *local, uint64_t *signal,
                        uint64_t value, int operation, int pe);
typedef int rucx_update(rucx_context, rucx_byte *word, uint64_t operand, size_t width, int pe);
typedef int rucx_fetch(rucx_context, rucx_byte *word, rucx_byte *previous, uint64_t operand, size_t width, int pe);
/* Whatever its type says, `previous` has only `width` bytes. */
typedef int rucx_compare_swap(rucx_context, rucx_byte *word, uint64_t *previous, uint64_t expected,
                              uint64_t operand, size_t width, int pe);

struct rucx_shmem_calls {
    rucx_byte *(*create_heap)(size_t len);
    size_t (*find_static_data)(struct rucx_segment *segments, size_t room);
    void (*connect)(const struct rucx_segment *segments, size_t count, int me, int pes);
    void (*disconnect)(void);
    rucx_byte *(*pointer)(const rucx_byte *address, int pe);
    void (*send)(rucx_byte *from, size_t len, int pe), (*receive)(rucx_byte *into, size_t len, int pe);
    void (*wait)(rucx_byte *word, struct rucx_element, int comparison, const rucx_byte *value);
    bool (*test)(rucx_byte *word, struct rucx_element, int comparison, const rucx_byte *value);
    size_t (*watch)(const struct rucx_watch *);
    void (*barrier)(const struct rucx_active_set *);
    void (*broadcast)(const struct rucx_active_set *, rucx_byte *target, const rucx_byte *source, size_t len,
                      int root_pe);
    void (*reduce)(const struct rucx_active_set *, rucx_byte *target, const rucx_byte *source, size_t count,
                   struct rucx_element, enum rucx_operation);
    void (*collect)(const struct rucx_active_set *, rucx_byte *target, const rucx_byte *source, size_t len,
                    bool is_fixed);
    void (*all_to_all)(const struct rucx_active_set *, rucx_byte *target, const rucx_byte *source,
                       ptrdiff_t target_stride, ptrdiff_t source_stride, size_t count, size_t width);
    rucx_context (*default_context)(void);
    int (*create_context)(long options, rucx_context *);
    void (*destroy_context)(rucx_context);
    void (*allocated)(rucx_byte *start, size_t len);
    rucx_transfer *put;
    rucx_start_transfer *put_nb;
    rucx_signal *put_signal, *put_signal_nb;
    rucx_transfer *get;
    rucx_start_transfer *get_nb;
    int (*fence)(rucx_context), (*quiet)(rucx_context);
    int (*put_all_nb)(rucx_byte *target, const rucx_byte *source, size_t len, long *counter);
    rucx_update *add, *and, *or, *xor;
    rucx_fetch *fetch_add, *fetch_and, *fetch_or, *fetch_xor, *swap;
    rucx_compare_swap *compare_swap;
    rucx_fetch *fetch_add_nb, *fetch_and_nb, *fetch_or_nb, *fetch_xor_nb, *swap_nb;
    rucx_compare_swap *compare_swap_nb;
    struct rucx_team_calls teams;
};

struct rucx_shmem_components {
    void *spml, *atomic, *sshmem, *scoll;
    int (*register_params)(void);
    const struct rucx_shmem_calls *(*init)(bool threads);
    void (*finalize)(void);
};

void rucx_shmem_fill(const struct rucx_shmem_components *components, const int version[3]);
void rucx_shmem_become_default(void);
int rucx_shmem_allgather(const rucx_byte *own, rucx_byte *all, int len);
void rucx_shmem_set_heap_size(size_t len);
void rucx_shmem_disown(void);
uint32_t *rucx_shmem_lock_nodes(void);
bool rucx_shmem_has_recursive_locks(void);
rucx_byte *rucx_shmem_pointer(const rucx_byte *address, int pe);
