/* The types that cross between the shim and Rust; host/src/ffi.rs mirrors them. They are the
 * same for every Open MPI series, and each series' shim translates to and from them. */
#ifndef RUCX_SHIM_H
#define RUCX_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The room that Rust sets aside for each component struct. */
enum { RUCX_COMPONENT_BYTES = 320 };

struct rucx_class_size {
    const char *name;
    size_t compiled, loaded;
};

struct rucx_component_calls {
    void *open, *register_params, *init, *finalize;
};

struct rucx_pml_calls {
    void *add_procs, *del_procs, *enable, *progress, *add_comm, *del_comm;
    void *irecv_init, *irecv, *recv, *isend_init, *isend, *send;
    void *iprobe, *probe, *improbe, *mprobe, *imrecv, *mrecv;
    void *start, *request_free, *request_cancel, *revoke_comm;
};

/* Each series has its own. */
void rucx_series_start(void *module, const struct rucx_pml_calls *calls, bool threads);
bool rucx_series_reads_communicators(void);

struct rucx_wait_calls {
    void *wait, *wait_any, *wait_all, *wait_some;
};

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

/* What a program passed to a send or receive. */
struct rucx_call {
    void *buffer;
    size_t count;
    struct ompi_datatype_t *datatype;
    struct ompi_communicator_t *comm;
    int32_t peer, tag;
};

struct rucx_outcome {
    size_t bytes;
    int32_t source, tag, error;
    bool cancelled;
};

/* Where `count` elements lie if that is one block; `len` is SIZE_MAX otherwise. */
struct rucx_block {
    ptrdiff_t offset;
    size_t len;
};

enum rucx_step_kind { RUCX_STEP_END, RUCX_STEP_BLOCKS, RUCX_STEP_LOOP, RUCX_STEP_END_LOOP };

/* One entry of a datatype's description. */
struct rucx_step {
    ptrdiff_t offset, stride;
    size_t len, count;
    int32_t kind;
};

#endif
